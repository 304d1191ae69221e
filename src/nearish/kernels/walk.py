"""The fast graph's search: a walk that takes the best candidates in rounds, with several records in flight from memory.

It stops when no node is estimated within a slack of the k-th best, so easy queries stop early and strange ones go on
(Al-Jazzazi et al., Distance Adaptive Beam Search).
"""

from nearish.kernels.bytes import aim, cost, cost_error, project_point
from nearish.kernels.nibbles import sign_tables
from nearish.kernels.nodes import hide, offer_nodes, pose
from nearish.kernels.pools import FAR, push_lanes, rough_log2, split, threshold
from nearish.kernels.query import UNUSABLE, Query, Request, as_query, begin, lay_out, mark, marked, passes
from nearish.kernels.records import Graph, block_at, estimate, record_at, targets_at
from nearish.kernels.scratch import POOL, Scratch
from nearish.kernels.shortlist import finish
from nearish.kernels.space import multiply
from nearish.kernels.stored import DOT, fetch, fetch_row, score
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, as_f32
from nearish.simd.portable import f32

IN_FLIGHT = 3  # records on their way from memory; a core cannot wait for more
TAPER = f32(0.03)  # slack lost each time a walk doubles in length: the longest walks gain least from going on
UNBOUNDED = f32(1e37)


@inline
def rank(top: F32, k: int, value: float) -> float:
    """Insert into the sorted least values, and return the k-th."""
    before = v.splat(-FAR)
    for i in range(0, k, 16):
        here = v.load(top + i)
        v.store(top + i, v.minimum(here, v.maximum(v.shifted(before, here), v.splat(value))))
        before = here
    return top[k - 1]


@routine
def enter(g: Graph, r: Request, q: Query, s: Scratch) -> float:
    """Fill the query's tables, and the hot pool with the best root of each lane. Returns the tables' step."""
    if g.axes:
        multiply(g.axes, q.point, r.stored.dim, s.point, g.bits)
    else:
        project_point(g.projection, q.point, s, s.point)
    unit = sign_tables(s.point, g.bits, s.tables)
    best, best_rows = v.splat(FAR), v.splat_int(0)
    for i in range(0, g.root_count, 32):
        low, high = estimate(g, s.tables, unit, g.root_blocks + (i >> 5) * g.block, q.norm, g.root_blocks)
        best_rows, best = v.select(low < best, v.load_ints(g.roots + i), best_rows), v.minimum(best, low)
        best_rows, best = v.select(high < best, v.load_ints(g.roots + i + 16), best_rows), v.minimum(best, high)
    s.hot.size = push_lanes(s.hot.rows, s.hot.values, 0, best < UNBOUNDED, best_rows, best)
    for i in range(0, r.rank, 16):
        v.store(s.top + i, v.splat(UNBOUNDED))
    return unit


@routine
def local_tables(g: Graph, s: Scratch, origin: F32) -> float:
    for i in range(0, g.bits, 16):
        v.store(s.other + i, v.load(s.point + i) - v.load(origin + i))
    return sign_tables(s.other, g.bits, s.tables)


@inline
def walk_bound(g: Graph, r: Request, kth: float, hops: int) -> float:
    """The estimate past which a node is not worth expanding. Costs under dot have no zero to take a share of."""
    slack = r.effort - TAPER * rough_log2(f32(hops + 32) / f32(64))
    return v.fmin(UNBOUNDED, kth + slack * (g.typical_cost if r.stored.metric == DOT else v.fmax(kth, 0)))


@routine
def _advance(g: Graph, r: Request, s: Scratch, bound: float, picked: int, done: int) -> int:
    """Move a round of the best candidates to the trail, and return its new length.

    The order of expansion matters less the longer a walk is. So rounds grow, and the pool is read only a few times.
    """
    pool, chosen, trail, visited = s.hot, s.chosen, s.trail.rows, s.visited
    least, chosen.size = 1 + done // 3 + pool.size // 256 + v.imin(done, r.k // 16 * 8), 0
    split(pool, threshold(pool.values, pool.size, least, 2 * least + 1), bound, chosen, True)
    nodes, first = chosen.rows, picked
    for i in range(chosen.size):
        node = trail[picked] = nodes[i]
        if 0 <= node < r.visible:  # a writer may be emptying the slot, and later snapshots add edges to later rows
            picked += 1 - marked(visited, node)
            mark(visited, node)
    for i in range(first, picked):  # their pages are looked up together, and before the rest is asked for
        v.prefetch(record_at(g, trail[i]))
    return picked


@routine
def walk(g: Graph, r: Request, q: Query, s: Scratch) -> float:
    """Expand nodes into the trail. Returns the cost under which they may be among the k nearest."""
    unit, k, visited, fine = enter(g, r, q, s), r.rank, s.visited, bool(g.axes)
    rows, values, size, trail, costs = s.hot.rows, s.hot.values, s.hot.size, s.trail.rows, s.trail.values
    if not fine:
        aim(g.codes, q)
    kth, bound, error = UNBOUNDED, UNBOUNDED, f32(0)
    picked, fetched, done = 0, 0, 0
    while True:
        while size and picked - done < v.imin(IN_FLIGHT, 1 + done // 2):
            s.hot.size = size
            picked = _advance(g, r, s, bound, picked, done)
            size = s.hot.size
        if done == picked:
            break
        if done >= r.budget or size + picked > POOL:
            q.gave_up = True
            break

        source, ahead = trail[done], v.imin(picked, done + IN_FLIGHT)
        record = coming = record_at(g, source)
        while fetched < ahead:  # the last of these is prefetched piece by piece, as this record is read
            coming = record_at(g, trail[fetched])
            if fine:
                fetch_row(r.stored, trail[fetched])
            fetched += 1
            if fetched < ahead or fetched == done + 1:
                fetch(coming, g.stride)
        if fine:
            fetch(coming, g.own)
            own = q.gain * score(r.stored, r.stored.metric, q.vector, source)
            unit = local_tables(g, s, as_f32(record))
        else:
            own = cost(g.codes, q, record, coming)
        costs[done] = own
        done += 1
        if own < kth and passes(r, q, source):
            kth = rank(s.top, k, own)
            if not fine:
                error = cost_error(g.codes, q, record)
        bound = walk_bound(g, r, kth, done) + error

        for slot in range(0, g.degree, 32):
            fetch(coming + g.own + 4 * slot, 128)
            fetch(block_at(g, coming, slot), 128)
            low, high = estimate(g, s.tables, unit, block_at(g, record, slot), own, block_at(g, coming, slot))
            targets = targets_at(g, record) + slot
            size = push_lanes(rows, values, size, low < bound, v.load_ints(targets), low)
            size = push_lanes(rows, values, size, high < bound, v.load_ints(targets + 16), high)
    for i in range(picked):
        visited[trail[i] >> 5] = 0
    s.trail.size = q.work = done
    return s.top[r.k - 1] + f32(1.5) * r.sigmas * error


@kernel
def search_graph(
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
        cutoff = walk(g, r, q, s)
        hide(r, q, s, False)
        if not q.gave_up:
            offer_nodes(r, q, s, g.codes, g.twins, s.trail, cutoff)
        worst = v.imax(worst, finish(r, q, s, i, rows, distances, reports))
    return worst


@kernel
def explore_graph(g: Graph, r: Request, s: Scratch, nodes: I32, count: int, out: I32, width: int) -> None:
    """Walk towards each node, and list up to `width` of the nodes expanded, with −1 after them."""
    for i in range(count):
        q = lay_out(s.arena, r.stride, r.space.width, 1, 0)
        pose(r, q, s, nodes[i])
        walk(g, r, q, s)
        for j in range(width):
            out[i * width + j] = s.trail.rows[j] if j < s.trail.size else -1
