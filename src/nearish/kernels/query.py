"""A search's request and its state: taking a query in, and which rows it may return."""

from collections.abc import Callable
from typing import Any

from nearish.kernels.planes import Signatures
from nearish.kernels.pools import FAR, Pool
from nearish.kernels.scratch import Scratch
from nearish.kernels.space import Space, centre, multiply
from nearish.kernels.stored import (
    COSINE,
    DOT,
    LARGEST,
    Stored,
    dot,
    rescale,
    usable,
)
from nearish.simd import portable as v
from nearish.simd.jit import inline, routine
from nearish.simd.pointers import F32, I32, I64, U8, Struct, as_f32, as_i32, as_i64, caster
from nearish.simd.portable import f32

# A search reports these for each query.
VERDICT, WORK, SCORED, REACH, NORM, REPORT = range(6)
# Verdicts: the answer stands; the query is harder than most; it needs a scan; it is not a usable vector, or
# met a damaged page.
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
    recent: Signatures  # rows that came after a structure that takes no more
    recent_size: int
    recent_sigmas: float
    farthest: float  # unless 0, how far a query goes on probing lists (see `inverted.plan_visits`)
    scored_rows: I32  # null, or a log (see `note`) of the rows that the shortlist scores
    probed_lists: I32  # and one of the lists that are probed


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
    damaged: bool  # a row could not be read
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
    q.limit, q.bound, q.gave_up, q.damaged = v.imin(256 + 2 * k, room), FAR, False, False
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
def note(log: I32, value: int) -> None:
    """Append to a log, whose first entry is its length. Only a search that is being explained has any."""
    if log:
        log[0] += 1
        log[log[0]] = value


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
