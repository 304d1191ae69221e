"""Scanning byte tiles: 16 rows × 4 dimensions to a vector, so one byte product advances 16 rows and none is summed
across lanes. The exact scan, the inverted lists and k-means all run on it.
"""

from nearish.kernels.bytes import LEVELS, ROUNDING, ZERO, quantise
from nearish.kernels.lists import RUN, Lists, place_residual, subtract
from nearish.kernels.query import UNUSABLE, Query, Request, as_query
from nearish.kernels.scratch import MAX_LISTS, Scratch
from nearish.kernels.shortlist import begin_all, finish_all, offer_all
from nearish.kernels.space import Space
from nearish.kernels.stored import Stored
from nearish.simd import portable as v
from nearish.simd.emit import Ints
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.native import dot8
from nearish.simd.pointers import F32, I32, I64, as_i32, as_u8
from nearish.simd.portable import f32

GROUP = 4  # queries scored against a tile at once: what AVX2's registers hold
COSTS = MAX_LISTS + 48  # floats from one query's costs to the next's
CACHED = 192 << 10  # bytes of tiles that stay in the second-level cache while a batch passes over them
AHEAD = 1024  # bytes that a lone query prefetches by


@routine
def store_tile(lists: Lists, s: Scratch, residual: F32, square: float, slot: int) -> None:
    lists.steps[slot] = quantise(residual, lists.size, LEVELS, ZERO, s.codes)[0]
    lists.lengths[slot] = v.sqrt(square)
    tile, words = as_i32(lists.codes + (slot & ~15) * lists.size) + (slot & 15), as_i32(s.codes)
    for i in range(lists.size >> 2):
        tile[16 * i] = words[i]


@kernel
def encode_tiles(
    lists: Lists, stored: Stored, space: Space, s: Scratch, rows: I32, homes: I32, slots: I32, count: int
) -> None:
    for i in range(count):
        store_tile(lists, s, s.point, place_residual(lists, stored, space, s, rows[i], homes[i], slots[i]), slots[i])


@kernel
def encode_centroids(lists: Lists, s: Scratch, points: F32, width: int, count: int) -> None:
    for i in range(count):
        store_tile(lists, s, points + i * width, 0, i)


@routine
def aim(lists: Lists, q: Query, s: Scratch, home: int, width: int, sigmas: float) -> None:
    """Round a query's residual from a centroid, and allow for `sigmas` deviations of the rounding on both sides.

    √dim deviations are the most that rounding can do, by Cauchy–Schwarz.
    """
    size = lists.size
    q.base = subtract(q.point, lists.centroids + home * width, size, s.other)
    step, total = quantise(s.other, size, LEVELS, 0, q.codes)
    q.unit, q.offset = f32(-2) * step, f32(ZERO * total)
    spread = f32(2) * sigmas * ROUNDING
    if sigmas >= v.sqrt(size):
        errors = v.splat(0)
        for i in range(0, size, 16):
            x = v.load(s.other + i)
            x -= v.to_floats(v.rounded(x * (f32(1) / step))) * step
            errors = v.fma(x, x, errors)
        q.blur = f32(2.001) * v.sqrt(v.total(errors))
        q.doubt = v.sqrt(size) * (v.sqrt(q.base) + q.blur)
    else:
        q.doubt, q.blur = spread * f32(0.75) * v.sqrt(q.base), spread * f32(0.75) * step  # the errors are independent


@inline
def _lower(lists: Lists, q: Query, slot: int, sums: Ints, out: F32) -> None:
    scaled = v.fma(v.to_floats(sums), v.splat(q.unit), v.splat(-q.offset * q.unit - q.doubt))
    rest = v.fma(v.load(lists.lengths + slot), v.splat(-q.blur), v.load(lists.biases + slot) + q.base)
    v.store(out, v.fma(scaled, v.load(lists.steps + slot), rest))


@routine
def _costs_of_one(lists: Lists, start: int, count: int, q: Query, out: F32) -> None:
    size, words = lists.size, as_i32(q.codes)
    at = lists.codes + start * size
    for i in range(0, count, 16):
        v.prefetch(as_u8(lists.biases + start + i + 64))
        v.prefetch(as_u8(lists.steps + start + i + 64))
        v.prefetch(as_u8(lists.lengths + start + i + 64))
        sums = v.splat_int(0)
        for j in range(0, size >> 2, 2):
            v.prefetch(at + AHEAD)
            v.prefetch(at + AHEAD + 64)
            sums = dot8(sums, v.load_ints(at), v.splat_int(words[j]), v.load_ints(at + 64), v.splat_int(words[j + 1]))
            at += 128
        _lower(lists, q, start + i, sums, out + i)


@routine
def _costs_of_four(lists: Lists, start: int, count: int, qa: Query, qb: Query, qc: Query, qd: Query, out: F32) -> None:
    size, wa, wb, wc, wd = lists.size, as_i32(qa.codes), as_i32(qb.codes), as_i32(qc.codes), as_i32(qd.codes)
    at = lists.codes + start * size
    for i in range(0, count, 16):
        a = b = c = d = v.splat_int(0)
        for j in range(0, size >> 2, 2):
            x, y = v.load_ints(at), v.load_ints(at + 64)
            a = dot8(a, x, v.splat_int(wa[j]), y, v.splat_int(wa[j + 1]))
            b = dot8(b, x, v.splat_int(wb[j]), y, v.splat_int(wb[j + 1]))
            c = dot8(c, x, v.splat_int(wc[j]), y, v.splat_int(wc[j + 1]))
            d = dot8(d, x, v.splat_int(wd[j]), y, v.splat_int(wd[j + 1]))
            at += 128
        _lower(lists, qa, start + i, a, out + i)
        _lower(lists, qb, start + i, b, out + COSTS + i)
        _lower(lists, qc, start + i, c, out + 2 * COSTS + i)
        _lower(lists, qd, start + i, d, out + 3 * COSTS + i)


@inline
def member(s: Scratch, stride: int, group: I32, i: int) -> Query:
    return as_query(s.arena + stride * group[i])


@routine
def group_costs(lists: Lists, start: int, count: int, s: Scratch, stride: int, group: I32, size: int) -> None:
    """Lower bounds for `count` slots in `s.floats`, for each of the one to four queries numbered in `group`."""
    if size > 2:
        qa, qb, qc = member(s, stride, group, 0), member(s, stride, group, 1), member(s, stride, group, 2)
        _costs_of_four(lists, start, count, qa, qb, qc, member(s, stride, group, size - 1), s.floats)
    else:
        for i in range(size):
            _costs_of_one(lists, start, count, member(s, stride, group, i), s.floats + i * COSTS)


@routine
def scan(lists: Lists, start: int, stop: int, r: Request, s: Scratch, group: I32, size: int) -> None:
    for first in range(start, stop, RUN):
        count = v.imin(RUN, stop - first)
        group_costs(lists, first, count, s, r.stride, group, size)
        for i in range(size):
            offer_all(r, member(s, r.stride, group, i), s, lists.rows + first, s.floats + i * COSTS, count)


@inline
def consecutive(s: Scratch, first: int) -> I32:
    for i in range(GROUP):
        s.trail.rows[i] = first + i
    return s.trail.rows


@kernel
def search_tiles(
    lists: Lists,
    r: Request,
    s: Scratch,
    given: F32,
    count: int,
    offsets: I64,
    without: I32,
    rows: I64,
    distances: F32,
    reports: F32,
) -> int:
    """Scan one list whole, a cacheful at a time."""
    if not begin_all(r, s, given, count, offsets, without):
        return UNUSABLE
    for i in range(count):
        aim(lists, as_query(s.arena + i * r.stride), s, 0, 0, r.sigmas)
    stop, run = lists.starts[0] + lists.sizes[0], (CACHED // lists.size + 15) & ~15
    for start in range(lists.starts[0], stop, run):
        for first in range(0, count, GROUP):
            scan(lists, start, v.imin(stop, start + run), r, s, consecutive(s, first), v.imin(GROUP, count - first))
    return finish_all(r, s, count, rows, distances, reports)
