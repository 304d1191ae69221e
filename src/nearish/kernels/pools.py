"""Picking the smallest values: unsorted pools worked a vector at a time, and a heap for final answers."""

from nearish.simd import portable as v
from nearish.simd.emit import Floats, Ints
from nearish.simd.jit import inline, routine
from nearish.simd.native import store_selected
from nearish.simd.pointers import F32, I32, I64, Struct
from nearish.simd.portable import f32

FAR = f32(3e38)  # beyond every real cost


class Pool(Struct, mutable=True):
    """Rows with a value each, in no order. Its arrays have 32 lanes to spare."""

    rows: I32
    values: F32
    size: int


@inline
def push(pool: Pool, row: int, value: float) -> None:
    pool.rows[pool.size], pool.values[pool.size] = row, value
    pool.size += 1


@inline
def push_lanes(rows: I32, values: F32, size: int, mask: int, new_rows: Ints, new_values: Floats) -> int:
    store_selected(rows + size, mask, new_rows)
    store_selected(values + size, mask, new_values)
    return size + v.popcount(mask)


@inline
def cheapest(costs: F32, count: int) -> int:
    """The place of the least of the costs."""
    v.store(costs + count, v.splat(FAR))
    best, places = v.splat(FAR), v.splat_int(0)
    for i in range(0, count, 16):
        some = v.load(costs + i)
        places, best = v.select(some < best, v.splat_int(i), places), v.minimum(best, some)
    at = v.lowest_bit(best <= v.least(best)) & 15
    return v.lane(places, at) + at


@inline
def count_under(values: F32, size: int, limit: float) -> int:
    """How many of the values are at or under a limit. They must have FAR after them."""
    count = 0
    for i in range(0, size, 16):
        count += v.popcount(v.load(values + i) <= limit)
    return count


@routine
def threshold(values: F32, size: int, least: int, most: int) -> float:
    """A value with between `least` and `most` of the values at or under it; more if ties leave no such value."""
    if size <= most:
        return FAR
    v.store(values + size, v.splat(values[0]))
    lows = highs = v.splat(values[0])
    for i in range(0, size, 16):
        lows, highs = v.minimum(lows, v.load(values + i)), v.maximum(highs, v.load(values + i))
    low, high = v.least(lows), v.greatest(highs)
    v.store(values + size, v.splat(FAR))
    for _ in range(64):
        middle = low * f32(0.5) + high * f32(0.5)
        if not low < middle < high:
            break
        count = count_under(values, size, middle)
        if count < least:
            low = middle
        else:
            high = middle
            if count <= most:
                break
    return high


@routine
def split(pool: Pool, low: float, high: float, taker: Pool, take_low: bool) -> None:
    """Drop the values over `high`, and move to `taker` those up to `low` or, unless `take_low`, those over it."""
    rows, values, size, kept = pool.rows, pool.values, pool.size, 0
    taken_rows, taken_values, taken = taker.rows, taker.values, taker.size
    for i in range(0, size, 16):
        some_rows, some_values = v.load_ints(rows + i), v.load(values + i)
        wanted = (some_values <= high) & v.first_lanes(size - i)
        moved = wanted & ((some_values <= low) ^ (0 if take_low else 0xFFFF))
        taken = push_lanes(taken_rows, taken_values, taken, moved, some_rows, some_values)
        kept = push_lanes(rows, values, kept, wanted ^ moved, some_rows, some_values)
    pool.size, taker.size = kept, taken


@inline
def rough_log2(x: float) -> float:
    """Within 0.09."""
    return f32(v.float_bits(x)) * f32(2.0**-23) - f32(127)


@inline
def to_key(value: float, row: int) -> int:
    """One integer that sorts by value, then by row."""
    bits = v.float_bits(value)
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row


@inline
def key_row(key: int) -> int:
    return key & 0xFFFFFFFF


@inline
def key_value(key: int) -> float:
    return v.bits_float(key >> 32 ^ (key >> 63 & 0x7FFFFFFF))


@inline
def _sink(heap: I64, size: int, key: int) -> None:
    """Replace the largest key of a max-heap."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heap[v.imin(child + 1, size - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[at], at = heap[child], child
    heap[at] = key


@routine
def keep_smallest(heap: I64, size: int, capacity: int, key: int) -> int:
    """Offer a key to a max-heap of the `capacity` smallest. Returns its new size."""
    if size == capacity:
        if key < heap[0]:
            _sink(heap, size, key)
        return size
    at = size
    while at > 0 and heap[(at - 1) >> 1] < key:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = key
    return size + 1


@routine
def sort_heap(heap: I64, size: int) -> None:
    if size <= 32:  # counting the smaller keys has no branch to mispredict; it needs `size` spare keys
        for i in range(size):
            heap[size + i] = heap[i]
        for i in range(size):
            key, rank = heap[size + i], 0
            for j in range(size):
                rank += (heap[size + j] < key) | ((heap[size + j] == key) & (j < i))
            heap[rank] = key
        return
    for end in range(size - 1, 0, -1):
        largest = heap[0]
        _sink(heap, end, heap[end])
        heap[end] = largest
