"""Signatures: the side of each of many random hyperplanes that a point lies on.

Summing the query's own coordinates by a row's signs estimates their product without bias and with a known deviation,
whatever the query (Gao and Long, RaBitQ). So a scan of signatures keeps a recall without having been measured.
"""

from nearish.kernels.blocks import OTHER_RUN, lower_bounds, lower_bounds_of_two
from nearish.kernels.bytes import ROUNDING, project_point
from nearish.kernels.lists import RUN, Lists, code_start, place_residual
from nearish.kernels.nibbles import BLOCK, MIDDLE, block_sums, sign_tables, store_table
from nearish.kernels.planes import Hyperplanes, Signatures
from nearish.kernels.pools import FAR
from nearish.kernels.query import UNUSABLE, Query, Request, as_query
from nearish.kernels.scratch import Scratch
from nearish.kernels.shortlist import begin_all, finish_all, offer_all
from nearish.kernels.space import Space
from nearish.kernels.stored import Stored
from nearish.simd import portable as v
from nearish.simd import system
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, U8
from nearish.simd.portable import f32

RESIDENT_RUNS = 32  # that a scan of a mapped file keeps in memory
ROUNDS = 3  # each mixes a coordinate with 63 others


@routine
def sides(h: Hyperplanes, s: Scratch, point: F32, width: int, out: F32) -> None:
    """The point's signed distance from each hyperplane, then zeros up to a multiple of 32."""
    if h.width:
        for i in range(0, h.width, 16):
            v.store(out + i, v.load(point + i) if i < width else v.splat(0))
        mixed = s.work
        for first in range(0, ROUNDS * h.width, h.width):
            for i in range(h.width):
                mixed[i] = out[h.shuffles[first + i]]
            for i in range(0, h.width, 64):
                x, flips = mixed + i, h.flips + first + i
                a, b = v.hadamard(v.load(x) * v.load(flips)), v.hadamard(v.load(x + 16) * v.load(flips + 16))
                c = v.hadamard(v.load(x + 32) * v.load(flips + 32))
                d = v.hadamard(v.load(x + 48) * v.load(flips + 48))
                v.store(out + i, (a + b) + (c + d))
                v.store(out + i + 16, (a - b) + (c - d))
                v.store(out + i + 32, (a + b) - (c + d))
                v.store(out + i + 48, (a - b) - (c - d))
    else:
        project_point(h.gaussian, point, s, out)
    for i in range(h.bits, (h.bits + 31) & ~31):
        out[i] = 0


@kernel
def encode_signs(
    index: Signatures, stored: Stored, space: Space, s: Scratch, rows: I32, homes: I32, slots: I32, count: int
) -> None:
    lists = index.lists
    for i in range(count):
        square = place_residual(lists, stored, space, s, rows[i], homes[i], slots[i])
        sides(index.planes, s, s.point, space.width, s.other)
        code, spread = code_start(lists, slots[i]), v.splat(0)
        for j in range(0, lists.size, 2):
            x = v.load(s.other + 8 * j)
            up, spread = v.splat(0) < x, spread + v.magnitude(x)
            code[BLOCK * j], code[BLOCK * j + BLOCK] = up & 255, up >> 8
        lists.steps[slots[i]] = square / v.fmax(v.total(spread), f32(1e-30))


@inline
def _disagreement_tables(x: F32, bits: int, tables: U8) -> None:
    """Tables whose sum is the number of bits that differ from the signs of x: a population count by look-up."""
    for nibble in range(bits >> 2):
        counts = v.splat_int(MIDDLE)
        for bit in range(4):
            is_set = 0xFFFF // ((1 << (1 << bit)) + 1) << (1 << bit)  # the entries that have this bit
            counts += v.select(~is_set if x[4 * nibble + bit] > 0 else is_set, v.splat_int(1), v.splat_int(0))
        store_table(tables, nibble, counts)


@inline
def _keep_agreeing(lists: Lists, tables: U8, start: int, count: int, most: float, lowers: F32) -> int:
    """Strike the rows that disagree in more than `most` bits, and count the others."""
    kept = 0
    for i in range(0, count, BLOCK):
        low, high = block_sums(tables, lists.codes + (start + i) * lists.size, lists.size, tables)
        v.store(lowers + i, v.select(low <= most, v.load(lowers + i), v.splat(FAR)))
        v.store(lowers + i + 16, v.select(high <= most, v.load(lowers + i + 16), v.splat(FAR)))
        kept += v.popcount(((low <= most) | (high <= most) << 16) & ((1 << v.imin(BLOCK, count - i)) - 1))
    return kept


@routine
def _aim(index: Signatures, r: Request, q: Query, s: Scratch, sigmas: float, most: float) -> None:
    """Fill a query's tables: those that estimate, and after them those that count disagreements."""
    planes, bits = index.planes, 8 * index.lists.size
    sides(planes, s, q.point, r.space.width, s.point)
    step = sign_tables(s.point, bits, q.codes)
    variance = planes.noise * planes.noise * q.norm + step * step * ROUNDING * ROUNDING * f32(bits >> 2)
    q.unit, q.base, q.doubt = f32(-2) * step, q.norm, f32(2) * sigmas * v.sqrt(variance)
    if most < planes.bits:
        _disagreement_tables(s.point, bits, q.codes + 4 * bits)


@routine
def _offer_run(
    index: Signatures, r: Request, q: Query, s: Scratch, most: float, start: int, count: int, lowers: F32
) -> None:
    lists = index.lists
    if most < index.planes.bits:  # only the candidates count as work
        q.work += _keep_agreeing(lists, q.codes + 32 * lists.size, start, count, most, lowers) - count
    offer_all(r, q, s, lists.rows + start, lowers, count)


@routine
def _scan(index: Signatures, r: Request, s: Scratch, count: int, sigmas: float, most: float) -> None:
    """For the queries in the arena. The candidates are the rows that disagree with one in `most` bits at most."""
    lists, others = index.lists, s.floats + OTHER_RUN
    for i in range(count):
        _aim(index, r, as_query(s.arena + i * r.stride), s, sigmas, most)
    for start in range(0, lists.sizes[0], RUN):  # a run stays in cache while the queries pass over it in pairs
        size = v.imin(RUN, lists.sizes[0] - start)
        for i in range(0, count, 2):
            q, partner = as_query(s.arena + i * r.stride), as_query(s.arena + (i + 1) * r.stride)
            if i + 1 < count:
                lower_bounds_of_two(lists, q, partner, start, size, s.floats, others)
                _offer_run(index, r, partner, s, most, start, size, others)
            else:
                lower_bounds(lists, q, start, size, s.floats)
            _offer_run(index, r, q, s, most, start, size, s.floats)
        if index.mapping and (start // RUN % RESIDENT_RUNS == RESIDENT_RUNS - 1 or size < RUN):
            system.unmap(index.mapping, index.mapping_size)


@inline
def scan_recent(r: Request, s: Scratch, count: int) -> None:
    if r.recent_size:
        _scan(r.recent, r, s, count, r.recent_sigmas, FAR)


@kernel
def search_signs(
    index: Signatures,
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
    if not begin_all(r, s, given, count, offsets, without):
        return UNUSABLE
    _scan(index, r, s, count, r.sigmas, r.effort)
    scan_recent(r, s, count)
    return finish_all(r, s, count, rows, distances, reports)
