"""The nearest few among a small group of points, from all of their products. It is rough, and only finds candidates.

A group is rounded about its own centre, so the bytes resolve it at any scale, and to so few steps that a product fits
in 16 bits. The points searched among lie in tiles (see `kernels.tiles`).
"""

from nearish.kernels.bytes import LEVELS, ZERO
from nearish.kernels.pools import FAR
from nearish.kernels.scratch import Scratch
from nearish.kernels.stored import fetch
from nearish.simd import portable as v
from nearish.simd.emit import Ints
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.native import dot4_short, short_totals
from nearish.simd.pointers import F32, I32, I64, U8, Struct, as_f32, as_i32, as_u8
from nearish.simd.portable import f32

MOST = 2048  # points to search among: a key's lowest bits say which
LENGTH = f32(168)  # of a rounded point, in steps
STEP, OFFSET, SQUARE = range(3)  # floats after a rounded point
ENDING = 16


class Cloud(Struct):
    points: F32
    stride: int
    width: int  # a multiple of 16


def arena_bytes(width: int) -> int:
    return (MOST + 16) * (2 * width + ENDING + 8)


@inline
def _point(c: Cloud, row: int) -> F32:
    return c.points + row * c.stride


@routine
def _round(c: Cloud, s: Scratch, row: int, coming: int, out: U8) -> None:
    """A point less the centre in `s.other`, as signed bytes."""
    point, later, squares, peaks = _point(c, row), as_u8(_point(c, coming)), v.splat(1e-36), v.splat(1e-18)
    for i in range(0, c.width, 16):
        v.prefetch(later + 4 * i)
        x = v.load(point + i) - v.load(s.other + i)
        v.store(s.work + i, x)
        squares, peaks = v.fma(x, x, squares), v.maximum(peaks, v.magnitude(x))
    square, sums = v.total(squares), v.splat_int(0)
    step = v.fmax(v.sqrt(square) * (f32(1) / LENGTH), v.greatest(peaks) * f32(1 / LEVELS))
    for i in range(0, c.width, 16):
        code = v.rounded(v.load(s.work + i) * (f32(1) / step))
        v.store_bytes(out + i, code)
        sums += code
    ending = as_f32(out + c.width)
    ending[STEP], ending[OFFSET], ending[SQUARE] = step, ZERO * v.total_int(sums), square


@routine
def _lay_out(c: Cloud, s: Scratch, rows: I32, count: int) -> None:
    """Fill the arena with the points' tiles, their steps and their squares, and then their rounded forms."""
    for i in range(0, c.width, 16):
        sums = v.splat(0)
        for j in range(v.imin(count, 16)):
            sums += v.load(_point(c, rows[j]) + i)
        v.store(s.other + i, sums * (f32(1) / f32(v.imin(count, 16))))
    steps = as_f32(s.arena + MOST * c.width)
    v.store(steps + ((count - 1) & ~15), v.splat(0))
    v.store(steps + (MOST + ((count - 1) & ~15)), v.splat(FAR))
    for j in range(count):
        code, tile = _code(c, s, j), as_i32(s.arena + (j & ~15) * c.width) + (j & 15)
        _round(c, s, rows[j], rows[v.imin(j + 3, count - 1)], code)
        for i in range(c.width >> 2):
            tile[16 * i] = ((as_i32(code)[i] & 0x7F7F7F7F) + ZERO * 0x01010101) & 0x7F7F7F7F
        steps[j], steps[MOST + j] = as_f32(code + c.width)[STEP], as_f32(code + c.width)[SQUARE]


@inline
def _code(c: Cloud, s: Scratch, place: int) -> U8:
    return s.arena + MOST * (c.width + 8) + place * (c.width + ENDING)


@inline
def _store_costs(c: Cloud, steps: F32, code: U8, sums: Ints, out: F32) -> None:
    ending = as_f32(code + c.width)
    products = v.to_floats(short_totals(sums, int(ending[OFFSET])))
    squares = v.load(steps + MOST) + ending[SQUARE]
    v.store(out, v.fma(products * v.load(steps), v.splat(f32(-2) * ending[STEP]), squares))


@routine
def _costs_of_four(c: Cloud, s: Scratch, codes: U8, start: int, count: int) -> None:
    """Write in `s.floats`, `MOST` apart, the squared distances from four rounded points to those from `start` on."""
    size, at, steps, out = c.width + ENDING, s.arena + start * c.width, as_f32(s.arena + MOST * c.width), s.floats
    wa, wb, wc, wd = as_i32(codes), as_i32(codes + size), as_i32(codes + 2 * size), as_i32(codes + 3 * size)
    for i in range(start, count, 16):
        a = b = d = e = v.splat_int(0)
        for j in range(c.width >> 2):
            x = v.load_ints(at)
            a, b = dot4_short(a, x, v.splat_int(wa[j])), dot4_short(b, x, v.splat_int(wb[j]))
            d, e = dot4_short(d, x, v.splat_int(wc[j])), dot4_short(e, x, v.splat_int(wd[j]))
            at += 64
        _store_costs(c, steps + i, codes, a, out + i)
        _store_costs(c, steps + i, codes + size, b, out + (MOST + i))
        _store_costs(c, steps + i, codes + 2 * size, d, out + (2 * MOST + i))
        _store_costs(c, steps + i, codes + 3 * size, e, out + (3 * MOST + i))


@inline
def _least(costs: F32, start: int, count: int, known: F32, wanted: int, names: I32, out: I32) -> None:
    """The names of about the `wanted` least of the costs and of 32 `known` keys, with −1 for none.

    Only the two least of each lane are in the running.
    """
    first, second = v.minimum(v.load(known), v.load(known + 16)), v.maximum(v.load(known), v.load(known + 16))
    for i in range(start, count, 16):
        keys = v.tagged(v.load(costs + i), MOST - 1, v.lanes() + i)
        first, second = v.minimum(first, keys), v.minimum(second, v.maximum(first, keys))
    for i in range(wanted):
        key = v.least(first)
        taken, place = first <= key, v.float_bits(key) & (MOST - 1)
        first, second = v.select(taken, second, first), v.select(taken, v.splat(FAR), second)
        out[i] = (names[place] if names else place) if key < f32(1e38) else -1


@inline
def _fill_far(keys: F32, count: int) -> None:
    for i in range(0, count, 16):
        v.store(keys + i, v.splat(FAR))


@kernel
def nearest_leaders(
    c: Cloud, s: Scratch, leaders: I32, size: int, rows: I32, count: int, wanted: int, out: I32
) -> None:
    """For each row, the places among the leaders of its `wanted` nearest."""
    _lay_out(c, s, leaders, size)
    _fill_far(s.top, 32)
    for first in range(0, count, 4):
        for i in range(first, v.imin(first + 4, count)):
            _round(c, s, rows[i], rows[v.imin(i + 4, count - 1)], _code(c, s, i - first))
        _costs_of_four(c, s, _code(c, s, 0), 0, size)
        for i in range(first, v.imin(first + 4, count)):
            _least(s.floats + (i - first) * MOST, 0, size, s.top, wanted, as_i32(v.null()), out + i * wanted)


@kernel
def join_leaves(c: Cloud, s: Scratch, rows: I32, slots: I64, ends: I64, leaves: int, wanted: int, out: I32) -> None:
    """For each row of each leaf, write the `wanted` nearest others of that leaf in the row's slot of `out`.

    A pair is measured once, by the earlier of the two. It leaves its key for the later in one of 32 rows of `mirror`.
    """
    mirror = s.floats + 4 * MOST
    for leaf in range(leaves):
        start = ends[leaf - 1] if leaf else 0
        count = ends[leaf] - start
        stride = (count + 15) & ~15 | 16
        _lay_out(c, s, rows + start, count)
        _fill_far(mirror, 32 * stride)
        for i in range(count):
            costs, tile, keys = s.floats + (i & 3) * MOST, i & ~15, mirror + (i & 31) * stride
            fetch(as_u8(out + slots[start + v.imin(i + 4, count - 1)] * wanted), 4 * wanted)
            if i & 3 == 0:
                _costs_of_four(c, s, _code(c, s, i), tile, count)
                for ahead in range(4):
                    for j in range(32):
                        s.top[32 * ahead + j] = mirror[j * stride + i + ahead]
            for j in range(tile + 16, count, 16):
                v.store(keys + j, v.minimum(v.load(keys + j), v.tagged(v.load(costs + j), MOST - 1, v.splat_int(i))))
            costs[i] = FAR
            _least(costs, tile, count, s.top + 32 * (i & 3), wanted, rows + start, out + slots[start + i] * wanted)
