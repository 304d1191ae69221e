"""What every search shares: taking a query in, its shortlist of candidates, and the exact answer that comes out.

A structure offers rows with a lower bound on their cost. The shortlist scores the most promising ones exactly, and
drops those whose bound is over the k-th exact cost. So a structure decides what is looked at, never what is returned.
"""

from collections.abc import Callable
from typing import Any

from nearish.kernels.pools import (
    FAR,
    Pool,
    keep_smallest,
    key_row,
    key_value,
    push,
    sort_heap,
    split,
    threshold,
    to_key,
)
from nearish.kernels.scratch import Scratch
from nearish.kernels.space import Space, centre, multiply
from nearish.kernels.stored import (
    COSINE,
    DOT,
    LARGEST,
    Stored,
    distance,
    dot,
    fetch_row,
    rescale,
    score,
    usable,
)
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, U8, Struct, as_f32, as_i32, as_i64, caster
from nearish.simd.portable import f32

# A search reports these for each query.
VERDICT, WORK, SCORED, REACH, NORM, REPORT = range(6)
# Verdicts: the answer stands; the query is harder than most; it needs a scan; it is not a usable vector.
SETTLED, HARD, UNSETTLED, UNUSABLE = range(4)


class Request(Struct):
    stored: Stored
    space: Space
    k: int
    effort: float  # in the structure's own terms
    rank: int  # a walk measures its slack from the cost of this rank, at least k
    sigmas: float  # standard deviations of an estimate's error that a lower bound allows for
    room: int  # on the shortlist; more saves exact scores in long scans, and costs memory in batches
    stride: int  # from one query of a batch to the next in the arena
    budget: int  # the work after which a scan is cheaper
    visible: int  # later rows of the structure belong to later snapshots
    allowed: I32  # a bit for each row, or null for all
    horizon: int  # the k that `effort` was measured for
    share: float  # the least share of nearby rows that must be allowed for `effort` to be enough
    tail: I32  # rows outside the structure, which are all scored
    tail_size: int
    absent: bool  # search as if the rows left out had never been there
    hard_reach: float  # limits on a query's REACH and NORM, from those that were measured
    strange_reach: float
    strange_norm: float


class Query(Pool, mutable=True):
    """One search in progress. The pool is its shortlist."""

    limit: int  # the size at which the shortlist is next worked down
    bound: float  # the cost that a candidate must not exceed
    best: I64  # a heap of exact scores and rows
    found: int
    vector: F32
    point: F32
    norm: float  # |point|²
    shrink: float  # under dot, 1 / |vector|; else 1
    gain: float  # cost = gain × score + shift
    shift: float
    without: I32
    without_size: int
    offered: int
    admitted: int
    work: int
    scored: int
    gave_up: bool
    # The point as a structure's codes need it, and what turns their raw sums into costs.
    codes: U8
    unit: float
    offset: float
    base: float
    doubt: float
    blur: float


as_query: Callable[[Any], Query] = caster(Query)
QUERY_HEADER = 256


def query_bytes(width: int, k: int, room: int, codes: int) -> int:
    """The size of a `Query` with its buffers. An odd number of cache lines spreads a batch over the cache's sets."""
    return (QUERY_HEADER + codes + 64 + 8 * width + 8 * (room + 64) + 8 * (k + 64) + 63) // 64 * 64 | 64


@routine
def lay_out(at: U8, stride: int, width: int, k: int, room: int) -> Query:
    """A new query in `stride` bytes. Its codes follow its fields, and its other buffers come last."""
    q = as_query(at)
    q.codes = at + QUERY_HEADER
    q.vector = as_f32(at + (stride - 8 * width - 8 * (room + 64) - 8 * (k + 64) & ~63))
    q.point = q.vector + width
    q.values = q.point + width
    q.rows = as_i32(q.values + room + 64)
    q.best = as_i64(q.rows + room + 64)
    q.size = q.found = q.without_size = q.offered = q.admitted = q.work = q.scored = 0
    q.limit, q.bound, q.gave_up = v.imin(256 + 2 * k, room), FAR, False
    return q


@routine
def place_query(r: Request, q: Query, s: Scratch) -> None:
    """From a query's vector, work out its point and how its scores become costs."""
    stored, space, vector, dim = r.stored, r.space, q.vector, r.stored.dim
    shrink = f32(1)
    if stored.metric == COSINE:
        rescale(vector, dim, f32(1) / v.sqrt(dot(vector, vector, dim)))
    elif stored.metric == DOT:
        shrink = f32(1) / v.fmax(v.sqrt(dot(vector, vector, dim)), f32(1e-18))
    centred = s.work if space.query_matrix else q.point
    centre(vector, shrink, space.query_mean, space.query_scale, dim, space.width, centred)
    if space.query_matrix:
        multiply(space.query_matrix, centred, dim, q.point, space.width)
    q.norm = dot(q.point, q.point, space.width)
    q.shrink, q.gain, q.shift = shrink, space.gain, f32(0)
    if stored.metric == DOT:
        q.gain = f32(2) * space.item_scale * space.query_scale * shrink
        q.shift = q.norm + q.gain * dot(vector, space.item_mean, dim)


@routine
def begin(r: Request, s: Scratch, at: U8, given: F32, offsets: I64, without: I32, i: int) -> bool:
    """Set up at `at` the search for the i-th of the given vectors. False if it is not usable.

    Unless `offsets` is null, it leaves out the rows without[offsets[i]:offsets[i + 1]], which ascend.
    """
    stored, space = r.stored, r.space
    dim, given = stored.dim, given + i * stored.dim
    if not usable(given, dim, stored.metric, f32(LARGEST)):
        return False
    q = lay_out(at, r.stride, space.width, r.k, r.room)
    if offsets:
        q.without, q.without_size = without + offsets[i], offsets[i + 1] - offsets[i]
    vector = q.vector
    v.store(vector + ((dim - 1) & ~15), v.splat(0))
    for j in range(0, dim & ~15, 16):
        v.store(vector + j, v.load(given + j))
    for j in range(dim & ~15, dim):
        vector[j] = given[j]
    place_query(r, q, s)
    return True


@inline
def first_at_least(values: I32, size: int, wanted: int) -> int:
    low = 0
    while size > 0:
        half = size >> 1
        if values[low + half] < wanted:
            low, size = low + half + 1, size - half - 1
        else:
            size = half
    return low


@inline
def marked(bits: I32, row: int) -> int:
    return bits[row >> 5] >> (row & 31) & 1


@inline
def mark(bits: I32, row: int) -> None:
    bits[row >> 5] |= 1 << (row & 31)


@routine
def left_out(q: Query, row: int) -> bool:
    at = first_at_least(q.without, q.without_size, row)
    return at < q.without_size and q.without[at] == row


@inline
def passes(r: Request, q: Query, row: int) -> bool:
    """Whether a row of the structure may be returned."""
    if not 0 <= row < r.visible or (r.allowed and not marked(r.allowed, row)):
        return False
    return q.without_size == 0 or not left_out(q, row)


@routine
def score_rows(r: Request, q: Query, rows: I32, count: int) -> None:
    """Score rows exactly, and tighten the bound."""
    stored, ahead = r.stored, 2 + 4096 // r.stored.stride
    for i in range(-ahead, count):
        if i + ahead < count:
            fetch_row(stored, rows[i + ahead])
        if i >= 0:
            key = to_key(score(stored, stored.metric, q.vector, rows[i]), rows[i])
            if (q.found < r.k or key < q.best[0]) and (q.without_size == 0 or not left_out(q, rows[i])):
                q.found = keep_smallest(q.best, q.found, r.k, key)
    q.scored += count
    if q.found == r.k:
        cost = q.gain * key_value(q.best[0])
        q.bound = cost + q.shift + f32(2e-6) * (abs(cost) + abs(q.shift) + q.norm)  # float32 rounding


@routine
def settle(r: Request, q: Query, s: Scratch, keep: int) -> None:
    """Score the most promising candidates, then more and more of them, until at most `keep` can still matter."""
    take = r.k + 2
    while True:
        s.chosen.size = 0
        split(q, threshold(q.values, q.size, take, take + take // 2), q.bound, s.chosen, True)
        score_rows(r, q, s.chosen.rows, s.chosen.size)
        split(q, -FAR, q.bound, s.chosen, True)
        if q.size <= keep:
            q.limit = v.imin(r.room, 2 * q.size + 256 + 2 * r.k)
            return
        take += take // 2 + 4


@inline
def offer(r: Request, q: Query, s: Scratch, row: int, lower: float) -> bool:
    """Shortlist a row that is not yet on it. False if it may not be returned."""
    q.offered += 1
    if not passes(r, q, row):
        return False
    q.admitted += 1
    push(q, row, lower)
    if q.size >= q.limit:
        settle(r, q, s, r.room * 3 // 4)
    return True


@routine
def offer_all(r: Request, q: Query, s: Scratch, rows: I32, lowers: F32, count: int) -> None:
    q.work += count
    v.store(lowers + count, v.splat(FAR))
    v.store(lowers + count + 16, v.splat(FAR))
    for i in range(0, count, 32):
        mask = (v.load(lowers + i) < q.bound) | (v.load(lowers + i + 16) < q.bound) << 16
        while mask:
            at = i + v.lowest_bit(mask)
            mask &= mask - 1
            offer(r, q, s, rows[at], lowers[at])


@routine
def finish(r: Request, q: Query, s: Scratch, i: int, rows: I64, distances: F32, reports: F32) -> int:
    """Write the i-th answer, which ends in row −1 if it is short, and its report. Returns the verdict."""
    k = r.k
    if q.size and not q.gave_up:
        settle(r, q, s, 0)
    if r.tail_size:
        score_rows(r, q, r.tail, r.tail_size)
    found = q.found
    sort_heap(q.best, found)
    for rank in range(k):
        rows[i * k + rank] = key_row(q.best[rank]) if rank < found else -1
        distances[i * k + rank] = distance(r.stored, key_value(q.best[rank])) if rank < found else FAR
    reach = FAR
    if found == k:
        reach = distances[i * k + k - 1] * q.shrink
    verdict = HARD if reach > r.hard_reach else SETTLED
    if q.gave_up or reach >= r.strange_reach or q.norm > r.strange_norm or q.admitted < r.share * f32(q.offered):
        verdict = UNSETTLED
    if reports:
        report = reports + i * REPORT
        report[VERDICT], report[WORK], report[SCORED] = verdict, q.work, q.scored
        report[REACH], report[NORM] = reach, q.norm
    return verdict


@kernel
def search_tail(
    _: Stored,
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
    """Search the tail alone. Every search kernel has these parameters, and returns the worst verdict."""
    for i in range(count):
        if not begin(r, s, s.arena, given, offsets, without, i):
            return UNUSABLE
        finish(r, as_query(s.arena), s, i, rows, distances, reports)
    return SETTLED


@kernel
def measure_rows(r: Request, s: Scratch, given: F32, rows: I32, count: int, out: F32) -> None:
    """The distance from one usable vector to each of the rows."""
    begin(r, s, s.arena, given, as_i64(v.null()), rows, 0)
    stored, vector = r.stored, as_query(s.arena).vector
    for i in range(count):
        fetch_row(stored, rows[v.imin(i + 4, count - 1)])
        out[i] = distance(stored, score(stored, stored.metric, vector, rows[i]))
