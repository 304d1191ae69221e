"""Hash tables keyed by short signatures, probed within a Hamming radius of the query's key."""

from nearish.kernels.planes import Hyperplanes
from nearish.kernels.query import UNUSABLE, Query, Request, as_query, begin, mark, marked, passes
from nearish.kernels.scratch import POOL, Scratch
from nearish.kernels.shortlist import finish, score_rows
from nearish.kernels.signs import sides
from nearish.kernels.space import Space, place_item
from nearish.kernels.stored import DOT, EUCLIDEAN, Stored, dot
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, Struct
from nearish.simd.portable import f32


class Buckets(Struct):
    """Hyperplanes through the origin see angles alone, so points get one more coordinate.

    Under Euclidean distance it is 1, which offsets the hyperplanes. Under dot it brings every item to the same length
    and is 0 for queries (Neyshabur and Srebro, Simple-LSH).
    """

    planes: Hyperplanes  # `bits` for each table
    tilts: F32  # their entries for that coordinate
    longest: float  # the greatest squared length of an item
    bits: int
    tables: int
    heads: I32  # by table and key: 1 + the latest row
    nexts: I32  # by row and table: 1 + the row before it


@inline
def _key(b: Buckets, distances: F32, extra: float, table: int) -> int:
    key = 0
    for i in range(table * b.bits, (table + 1) * b.bits):
        key = 2 * key + (distances[i] + extra * b.tilts[i] > 0)
    return key


@kernel
def insert_keys(b: Buckets, stored: Stored, space: Space, s: Scratch, start: int, stop: int) -> None:
    for row in range(start, stop):
        place_item(stored, space, row, s.work, s.point)
        extra = f32(stored.metric == EUCLIDEAN)
        if stored.metric == DOT:
            extra = v.sqrt(v.fmax(b.longest - dot(s.point, s.point, space.width), 0))
        sides(b.planes, s, s.point, space.width, s.other)
        for table in range(b.tables):
            bucket = table << b.bits | _key(b, s.other, extra, table)
            b.nexts[row * b.tables + table], b.heads[bucket] = b.heads[bucket], row + 1


@routine
def _collect(b: Buckets, r: Request, q: Query, s: Scratch) -> int:
    """List the distinct rows of the probed buckets in the hot pool, and mark them. Returns how many."""
    found, size, extra = s.hot.rows, 0, f32(r.stored.metric == EUCLIDEAN)
    sides(b.planes, s, q.point, r.space.width, s.other)
    for table in range(b.tables):
        key = _key(b, s.other, extra, table)
        for radius in range(v.imin(int(r.effort), b.bits) + 1):
            flips = (1 << radius) - 1
            while flips < 1 << b.bits:
                q.work += 1
                if q.work + size > v.imin(r.budget, 16 * POOL):
                    q.gave_up = True
                    return size
                row = b.heads[table << b.bits | key ^ flips] - 1
                while row >= 0:
                    found[size] = row
                    size += 1 - marked(s.visited, row)
                    mark(s.visited, row)
                    if size == POOL:
                        q.gave_up = True
                        return size
                    row = b.nexts[row * b.tables + table] - 1
                if radius == 0:
                    break
                carried = flips + (flips & -flips)  # the next number with as many bits set (Gosper)
                flips = carried | (flips ^ carried) >> 2 + v.lowest_bit(flips)
    return size


@kernel
def search_buckets(
    b: Buckets,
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
    worst, q, found = 0, as_query(s.arena), s.hot.rows
    for i in range(count):
        if not begin(r, s, s.arena, given, offsets, without, i):
            return UNUSABLE
        size, passing = _collect(b, r, q, s), 0
        q.work += size
        for j in range(size):
            s.visited[found[j] >> 5], found[passing] = 0, found[j]
            passing += passes(r, q, found[passing])
        if not q.gave_up:
            score_rows(r, q, s, found, passing)
        q.gave_up |= passing < r.share * f32(size)
        worst = v.imax(worst, finish(r, q, s, i, rows, distances, reports))
    return worst
