"""Rows kept in lists, each as the code of its residual from the list's centroid.

Whatever the code, a row's cost is |query − centroid|² + bias − 2 × step × (a sum over its code).
"""

from nearish.kernels.nibbles import position
from nearish.kernels.scratch import Scratch
from nearish.kernels.space import Space, place_item
from nearish.kernels.stored import DOT, Stored, dot, fetch
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, U8, Struct, as_u8
from nearish.simd.portable import f32

REMOTE = f32(1e30)
RUN = 2048  # rows whose costs are worked out before any is offered


class Lists(Struct):
    """Each list is a run of slots that starts on a multiple of 32. The other arrays are by slot."""

    count: int
    starts: I32
    sizes: I32
    centroids: F32  # a point for each list
    rows: I32
    biases: F32
    steps: F32
    lengths: F32  # of the residuals; byte tiles alone need them
    codes: U8
    size: int  # bytes in a row's code


@inline
def subtract(x: F32, y: F32, count: int, out: F32) -> float:
    """out = x − y. Returns its squared length."""
    sums = v.splat(0)
    for i in range(0, count, 16):
        gap = v.load(x + i) - v.load(y + i)
        v.store(out + i, gap)
        sums = v.fma(gap, gap, sums)
    return v.total(sums)


@routine
def fetch_list(lists: Lists, home: int, width: int) -> None:
    """Prefetch what the scan of a list starts with."""
    start = lists.starts[home]
    fetch(as_u8(lists.centroids + home * width), 4 * width)
    fetch(lists.codes + start * lists.size, 1024)
    fetch(as_u8(lists.biases + start), 256)
    fetch(as_u8(lists.steps + start), 256)
    if lists.lengths:
        fetch(as_u8(lists.lengths + start), 256)


@routine
def place_residual(lists: Lists, stored: Stored, space: Space, s: Scratch, row: int, home: int, slot: int) -> float:
    """Write a row's number and bias in its slot, and its residual in `s.point`. Returns its squared length."""
    bias = place_item(stored, space, row, s.work, s.point)
    lift = bias - dot(s.point, s.point, space.width) if stored.metric == DOT else f32(0)
    square = subtract(s.point, lists.centroids + home * space.width, space.width, s.point)
    if not square + abs(lift) < REMOTE:  # its arithmetic would overflow, so it is a candidate for every query
        for i in range(0, space.width, 16):
            v.store(s.point + i, v.splat(0))
        square, lift = f32(0), -REMOTE
    lists.rows[slot], lists.biases[slot] = row, lift + square
    return square


@kernel
def gather_codes(source: Lists, slots: I32, target: Lists, start: int, stop: int) -> None:
    """Copy 4-bit codes from the given slots to consecutive ones."""
    for slot in range(start, stop):
        old = slots[slot]
        target.rows[slot], target.biases[slot], target.steps[slot] = (
            source.rows[old],
            source.biases[old],
            source.steps[old],
        )
        here, there = code_start(source, old), code_start(target, slot)
        for i in range(0, 32 * source.size, 32):
            there[i] = here[i]


@inline
def code_start(lists: Lists, slot: int) -> U8:
    """The first byte of a code in a block of 4-bit codes. The next is 32 bytes on."""
    return lists.codes + (slot & ~31) * lists.size + position(slot)
