"""From a structure's candidates to the exact answer.

A structure offers rows with a lower bound on their cost. The shortlist scores the most promising ones exactly, and
drops those whose bound is over the k-th exact cost. So a structure decides what is looked at, never what is returned.
"""

from nearish.kernels.pages import DEPTH, Reader, submit
from nearish.kernels.pools import (
    FAR,
    keep_smallest,
    key_row,
    key_value,
    push,
    push_lanes,
    sort_heap,
    split,
    threshold,
    to_key,
)
from nearish.kernels.query import (
    HARD,
    NORM,
    REACH,
    REPORT,
    SCORED,
    SETTLED,
    UNSETTLED,
    UNUSABLE,
    VERDICT,
    WORK,
    Query,
    Request,
    as_query,
    begin,
    left_out,
    note,
    passes,
)
from nearish.kernels.scratch import Scratch
from nearish.kernels.stored import Stored, approach, ask_row, distance, fetch_row, row_at, score, score_at, take_row
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, as_i64
from nearish.simd.portable import f32


@inline
def consider(r: Request, q: Query, row: int, scored: float) -> None:
    key = to_key(scored, row)
    if (q.found < r.k or key < q.best[0]) and (q.without_size == 0 or not left_out(q, row)):
        q.found = keep_smallest(q.best, q.found, r.k, key)


@inline
def tighten(r: Request, q: Query) -> None:
    if q.found == r.k:
        cost = q.gain * key_value(q.best[0])
        q.bound = cost + q.shift + f32(2e-6) * (abs(cost) + abs(q.shift) + q.norm)  # float32 rounding


@routine
def _score_from_disk(r: Request, q: Query, io: Reader, rows: I32, count: int) -> None:
    stored = r.stored
    for first in range(0, count, DEPTH):
        for i in range(first, v.imin(count, first + DEPTH)):
            ask_row(stored, io, i, rows[i], stored.stride)
        submit(io)
        for i in range(first, v.imin(count, first + DEPTH)):
            at = take_row(stored, io, i, rows[i])
            if at:
                consider(r, q, rows[i], score_at(stored, stored.metric, q.vector, at, at))
            else:
                q.damaged = True


@routine
def score_rows(r: Request, q: Query, s: Scratch, rows: I32, count: int) -> None:
    """Score rows exactly, and tighten the bound."""
    stored, ahead = r.stored, 1 + 1536 // r.stored.stride
    if stored.base:
        for i in range(v.imin(count, ahead + 2)):
            approach(row_at(stored, rows[i]), stored.stride)
        for i in range(v.imin(count, ahead)):
            fetch_row(stored, rows[i])
        for i in range(count):
            approach(row_at(stored, rows[v.imin(i + ahead + 2, count - 1)]), stored.stride)
            at, coming = row_at(stored, rows[i]), row_at(stored, rows[v.imin(i + ahead, count - 1)])
            consider(r, q, rows[i], score_at(stored, stored.metric, q.vector, at, coming))
    else:
        _score_from_disk(r, q, s.reader, rows, count)
    for i in range(count if r.scored_rows else 0):
        note(r.scored_rows, rows[i])
    q.scored += count
    tighten(r, q)


@routine
def settle(r: Request, q: Query, s: Scratch, keep: int) -> None:
    """Score the most promising candidates, then more and more of them, until at most `keep` can still matter."""
    take = r.k + 2
    while True:
        s.chosen.size = 0
        split(q, threshold(q.values, q.size, take, take + take // 2), q.bound, s.chosen, True)
        score_rows(r, q, s, s.chosen.rows, s.chosen.size)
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
    unfiltered = not bool(r.allowed) and q.without_size == 0
    v.store(lowers + count, v.splat(FAR))
    v.store(lowers + count + 16, v.splat(FAR))
    for i in range(0, count, 32):
        mask = (v.load(lowers + i) < q.bound) | (v.load(lowers + i + 16) < q.bound) << 16
        if mask and unfiltered:
            for half in range(i, i + 32, 16):
                some = v.load_ints(rows + half)
                sound = (some < r.visible) & (v.splat_int(-1) < some)
                q.size = push_lanes(q.rows, q.values, q.size, mask >> half - i & sound, some, v.load(lowers + half))
            if q.size >= q.limit:
                settle(r, q, s, r.room * 3 // 4)
            continue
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
        score_rows(r, q, s, r.tail, r.tail_size)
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
    if q.damaged:
        verdict = UNUSABLE
    if reports:
        report = reports + i * REPORT
        report[VERDICT], report[WORK], report[SCORED] = verdict, q.work, q.scored
        report[REACH], report[NORM] = reach, q.norm
    return verdict


@routine
def begin_all(r: Request, s: Scratch, given: F32, count: int, offsets: I64, without: I32) -> bool:
    for i in range(count):  # noqa: SIM110 (Numba has no generators)
        if not begin(r, s, s.arena + i * r.stride, given, offsets, without, i):
            return False
    return True


@routine
def finish_all(r: Request, s: Scratch, count: int, rows: I64, distances: F32, reports: F32) -> int:
    worst = 0
    for i in range(count):
        worst = v.imax(worst, finish(r, as_query(s.arena + i * r.stride), s, i, rows, distances, reports))
    return worst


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
        if finish(r, as_query(s.arena), s, i, rows, distances, reports) == UNUSABLE:
            return UNUSABLE
    return SETTLED


@kernel
def measure_rows(r: Request, s: Scratch, given: F32, rows: I32, count: int, out: F32) -> None:
    """The distance from one usable vector to each of the rows."""
    begin(r, s, s.arena, given, as_i64(v.null()), rows, 0)
    stored, vector = r.stored, as_query(s.arena).vector
    for i in range(count):
        fetch_row(stored, rows[v.imin(i + 4, count - 1)])
        out[i] = distance(stored, score(stored, stored.metric, vector, rows[i]))
