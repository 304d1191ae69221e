"""The fast graph on disk: a walk whose records in flight are reads, and the merging of graphs that were built apart.

A record is a stored row, with the edges of `kernels.records` after its vector. So one read scores a node exactly and
estimates its neighbours, and nothing is read twice (as in AiSAQ, Tatsuno et al.).
"""

from nearish.kernels.nibbles import BLOCK, position
from nearish.kernels.nodes import hide
from nearish.kernels.pages import submit
from nearish.kernels.pools import FAR, push_lanes, split
from nearish.kernels.query import UNUSABLE, Query, Request, as_query, begin, first_at_least, mark, marked, passes
from nearish.kernels.records import NO_EDGE, SIGNS, Graph, block_at, estimate, record_at, targets_at
from nearish.kernels.scratch import POOL, Scratch
from nearish.kernels.shortlist import consider, finish, tighten
from nearish.kernels.signs import scan_recent
from nearish.kernels.stored import ask_row, score_at, take_row
from nearish.kernels.walk import UNBOUNDED, enter, local_tables, rank, walk_bound
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, as_f32, as_i32

IN_FLIGHT = 4  # more shortens the wait, and reads more nodes that turn out not to matter


@inline
def _pick(rows: I32, values: F32, size: int, previous: int) -> tuple[int, float]:
    """Strike every copy of the previous pick from a pool, and find the next."""
    v.store(values + size, v.splat(FAR))
    best, best_rows = v.splat(FAR), v.splat_int(0)
    for i in range(0, size, 16):
        some_rows = v.load_ints(rows + i)
        some = v.select(v.equal(some_rows, v.splat_int(previous)), v.splat(FAR), v.load(values + i))
        v.store(values + i, some)
        best_rows, best = v.select(some < best, some_rows, best_rows), v.minimum(best, some)
    value = v.least(best)
    return v.lane(best_rows, v.lowest_bit(best <= value)), value


@inline
def _consider_node(g: Graph, r: Request, q: Query, node: int, scored: float) -> None:
    """Offer a node as an answer, and as many of its twins as could be returned."""
    at, row, taken = first_at_least(g.twins.nodes, g.twins.size, node), node, 0
    while True:
        q.offered += 1
        if passes(r, q, row):
            consider(r, q, row, scored)
            taken += 1
        if taken == r.k or at == g.twins.size or g.twins.nodes[at] != node:
            break
        row, at = g.twins.rows[at], at + 1
    q.admitted += taken


@routine
def _walk(g: Graph, r: Request, q: Query, s: Scratch) -> None:
    unit, stored, io, hot, visited = enter(g, r, q, s), r.stored, s.reader, s.hot, s.visited
    trail, costs, scores = s.trail.rows, s.trail.values, s.cold.values
    kth, bound, picked, done, node, limit = UNBOUNDED, UNBOUNDED, 0, 0, -1, 256
    while True:
        while picked - done < v.imin(IN_FLIGHT, 1 + done // 2) and not q.gave_up:
            best, guess = _pick(hot.rows, hot.values, hot.size, node)
            if guess >= bound:
                break
            node = best
            if 0 <= node < g.count and not marked(visited, node):
                ask_row(stored, io, picked, node, stored.pitch)
                mark(visited, node)
                trail[picked] = node
                picked += 1
                q.gave_up = picked >= v.imin(r.budget, POOL) or hot.size + IN_FLIGHT * g.degree > POOL
        submit(io)
        if done == picked:
            break
        record = take_row(stored, io, done, trail[done])
        done += 1
        if not record:
            q.gave_up = q.damaged = True
            continue
        scores[done - 1] = score_at(stored, stored.metric, q.vector, record, record)
        costs[done - 1] = own = q.gain * scores[done - 1] + q.shift
        if own < kth and passes(r, q, trail[done - 1]):
            kth = rank(s.top, r.rank, own)
        bound = walk_bound(g, r, kth, done)
        if g.axes:
            unit = local_tables(g, s, as_f32(record + (g.own - 4 * g.bits)))
        for slot in range(0, g.degree, BLOCK):
            block, targets = block_at(g, record, slot), targets_at(g, record) + slot
            low, high = estimate(g, s.tables, unit, block, own, block)
            hot.size = push_lanes(hot.rows, hot.values, hot.size, low < bound, v.load_ints(targets), low)
            hot.size = push_lanes(hot.rows, hot.values, hot.size, high < bound, v.load_ints(targets + 16), high)
        if hot.size > limit:
            split(hot, -FAR, bound, s.chosen, True)
            limit = hot.size + hot.size // 2 + 256
    for i in range(done):
        visited[trail[i] >> 5] = 0
        if costs[i] <= s.top[r.k - 1] and not q.gave_up:
            _consider_node(g, r, q, trail[i], scores[i])
    tighten(r, q)
    s.trail.size = q.work = done


@kernel
def search_disk(
    g: Graph,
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
    worst, q = 0, as_query(s.arena)
    for i in range(count):
        if not begin(r, s, s.arena, given, offsets, without, i):
            return UNUSABLE
        hide(r, q, s, True)
        _walk(g, r, q, s)
        hide(r, q, s, False)
        scan_recent(r, s, 1)
        worst = v.imax(worst, finish(r, q, s, i, rows, distances, reports))
    return worst


@inline
def _slot_of(targets: I32, degree: int, target: int) -> int:
    for slot in range(0, degree, 16):
        mask = v.equal(v.load_ints(targets + slot), v.splat_int(target))
        if mask:
            return slot + v.lowest_bit(mask)
    return -1


@kernel
def merge_edges(parts: Graph, whole: Graph, count: int) -> None:
    """Give record i of `whole` the edges of records 2i and 2i + 1 of `parts`: those in both, then the others in turn.

    An edge's code depends on its two ends alone, so it moves without a look at any vector.
    """
    for i in range(count):
        record, size = record_at(whole, i), 0
        kept = targets_at(whole, record)
        for slot in range(whole.degree):
            kept[slot], as_i32(block_at(whole, record, slot))[slot & 31] = -1, NO_EDGE
        for turn in range(4 * parts.degree):
            source, slot = record_at(parts, 2 * i + (turn & 1)), (turn >> 1) % parts.degree
            target, others = (
                targets_at(parts, source)[slot],
                targets_at(parts, record_at(parts, 2 * i + 1 - (turn & 1))),
            )
            due = turn >= 2 * parts.degree or _slot_of(others, parts.degree, target) >= 0
            if target >= 0 and size < whole.degree and due and _slot_of(kept, whole.degree, target) < 0:
                old, new = block_at(parts, source, slot), block_at(whole, record, size)
                kept[size], as_i32(new)[size & 31] = target, as_i32(old)[slot & 31]
                old, new = old + (SIGNS + position(slot)), new + (SIGNS + position(size))
                for j in range(0, 4 * parts.bits, BLOCK):
                    new[j] = old[j]
                size += 1
