"""The classic beam search, under HNSW and Vamana: expand the nearest unexpanded of the best nodes seen."""

from nearish.kernels.bytes import Codes, aim, code_at, cost, cost_error
from nearish.kernels.links import Edges, targets_of
from nearish.kernels.nodes import Twins, hide, offer_nodes, pose
from nearish.kernels.pools import FAR, push
from nearish.kernels.query import UNUSABLE, Query, Request, as_query, begin, lay_out, mark, marked, passes
from nearish.kernels.scratch import POOL, Scratch
from nearish.kernels.shortlist import finish
from nearish.kernels.stored import fetch, fetch_row, score
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, I64, Struct, as_u8
from nearish.simd.portable import f32

MAX_BEAM = 1 << 14
EXPANDED = -(1 << 31)  # the sign bit of a row in the beam
RUNNERS_UP = 4  # kept beyond the beam, since bytes may have put them on the wrong side of its end
BOUND = 1  # the lowest bit of a cost in the beam says that it is only a lower bound
AHEAD = 2048  # bytes of codes on their way from memory
TIGHT = f32(0.06)
DOUBT = f32(4)  # standard deviations by which bytes must rule a node out before an exact walk skips it


class Layers(Struct):
    """Graphs over fewer and fewer of the same nodes. `edges + n` is layer n."""

    edges: Edges
    count: int
    start: int
    codes: Codes
    twins: Twins
    exact: bool  # walk by exact distances; bytes only put off the nodes that cannot be next


@inline
def _insert(rows: I32, costs: F32, size: int, row: int, value: float) -> int:
    """Insert into a sorted beam, which has FAR after its end and a vector of room before it. Returns the place."""
    at = size - 15
    while True:
        here, before = v.load(costs + at), v.load(costs + (at - 1))
        later, moved = v.splat(value) < here, v.splat(value) < before
        v.store(costs + at, v.minimum(here, v.maximum(before, v.splat(value))))
        entering = v.select(moved, v.load_ints(rows + (at - 1)), v.splat_int(row))
        v.store(rows + at, v.select(later, entering, v.load_ints(rows + at)))
        if moved != 0xFFFF:
            return at + v.lowest_bit(later)
        at -= 16


@inline
def _exact_cost(r: Request, q: Query, row: int) -> float:
    q.scored += 1
    return v.bits_float(v.float_bits(q.gain * score(r.stored, r.stored.metric, q.vector, row) + q.shift) & ~BOUND)


@inline
def _resolve(r: Request, q: Query, rows: I32, costs: F32, at: int, size: int) -> None:
    """Replace a lower bound in the beam by the exact cost, and move its node back to where that belongs."""
    row = rows[at]
    if at + 1 < size and rows[at + 1] >= 0 and v.float_bits(costs[at + 1]) & BOUND:
        fetch_row(r.stored, rows[at + 1])
    value = v.fmax(_exact_cost(r, q, row), v.bits_float(v.float_bits(costs[at]) & ~BOUND))
    while at + 1 < size and costs[at + 1] < value:
        rows[at], costs[at] = rows[at + 1], costs[at + 1]
        at += 1
    rows[at], costs[at] = row, value


@inline
def _estimate(g: Layers, r: Request, q: Query, s: Scratch, seen: I32, count: int, worst: float) -> int:
    """List in `s.chosen` the nodes that may cost under `worst`. Returns how many."""
    c, entering, ahead = g.codes, 0, 1 + AHEAD // g.codes.size
    for i in range(v.imin(ahead, count)):
        fetch(code_at(c, seen[i]), c.size)
    for i in range(count):
        code = code_at(c, seen[i])
        value = cost(c, q, code, code_at(c, seen[v.imin(i + ahead, count - 1)]))
        if g.exact:
            margin = DOUBT * cost_error(c, q, code)
            value = v.bits_float(v.float_bits(value - margin) | BOUND)
            if margin > TIGHT * abs(value) and value < worst:  # so loose a bound would crowd better nodes out
                value = _exact_cost(r, q, seen[i])
        s.chosen.rows[entering], s.chosen.values[entering] = seen[i], value
        entering += value < worst
    return entering


@inline
def _next_open(rows: I32, first: int, stop: int) -> int:
    """The place of the first node from `first` on that has not been expanded, or `stop`."""
    while first < stop and rows[first] < 0:
        first += 1
    return first


@routine
def beam_search(g: Layers, e: Edges, r: Request, q: Query, s: Scratch, start: int, beam: int, keep: int) -> int:
    """Leave the `keep` best nodes in order in the cold pool, and those expanded in the trail. Returns the best.

    An exact walk puts lower bounds in the beam, and scores a node only when it comes up to be expanded.
    """
    visited, seen, rows, costs = s.visited, s.hot.rows, s.cold.rows + 32, s.cold.values + 32
    v.store(costs + -32, v.splat(-FAR))
    v.store(costs + -16, v.splat(-FAR))
    mark(visited, start)
    seen[0], s.trail.size = start, 0
    size, cursor, first, count, worst = 0, 0, 0, 1, FAR
    while True:
        coming = _next_open(rows, cursor, size)
        if g.exact:  # the next candidates' rows arrive while the neighbours are estimated
            for at in range(coming, v.imin(size, coming + 1 + AHEAD // 2 // r.stored.stride)):
                if rows[at] >= 0 and v.float_bits(costs[at]) & BOUND:
                    fetch_row(r.stored, rows[at])
        for i in range(_estimate(g, r, q, s, seen + first, count - first, worst)):
            row, value = s.chosen.rows[i], s.chosen.values[i]
            if value < worst:
                costs[size] = FAR
                at = _insert(rows, costs, size, row, value)
                cursor, size = v.imin(cursor, at), v.imin(size + 1, keep)
                worst = costs[size - 1] if size == keep else FAR
                if at <= coming + 2:
                    fetch(as_u8(targets_of(e, row)), 4 * e.degree)
        while cursor < v.imin(size, beam):
            if rows[cursor] < 0:
                cursor += 1
            elif g.exact and v.float_bits(costs[cursor]) & BOUND:
                fetch_row(r.stored, rows[cursor])
                fetch(as_u8(targets_of(e, rows[cursor])), 4 * e.degree)
                _resolve(r, q, rows, costs, cursor, size)
            else:
                break
        if cursor >= v.imin(size, beam):
            break
        if count > v.imin(r.budget, POOL - e.degree):
            q.gave_up = True
            break
        push(s.trail, rows[cursor], costs[cursor])
        targets, first = targets_of(e, rows[cursor]), count
        rows[cursor] |= EXPANDED
        coming = _next_open(rows, cursor, size)
        if coming < size:
            fetch(as_u8(targets_of(e, rows[coming])), 4 * e.degree)
        for i in range(e.degree):
            target = targets[i]
            if target < 0:
                break
            if target < r.visible:  # later snapshots add edges to later rows
                seen[count] = target
                count += 1 - marked(visited, target)
                mark(visited, target)
    for i in range(count):
        visited[seen[i] >> 5] = 0
    for i in range(size):
        s.cold.rows[i], s.cold.values[i] = rows[i] & ~EXPANDED, costs[i]
    s.cold.size = size
    q.work += count
    return s.cold.rows[0] if size else start


@routine
def _search_layer(g: Layers, r: Request, q: Query, s: Scratch, layer: int, keep: int) -> None:
    aim(g.codes, q)
    node = g.start
    for at in range(g.count - 1, layer - 1, -1):
        hide(r, q, s, True)
        wide = at == layer
        node = beam_search(g, g.edges + at, r, q, s, node, int(r.effort) if wide else 1, keep if wide else 1)
    hide(r, q, s, False)


@kernel
def search_layers(
    g: Layers,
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
    worst, q, found = 0, as_query(s.arena), s.cold
    for i in range(count):
        if not begin(r, s, s.arena, given, offsets, without, i):
            return UNUSABLE
        _search_layer(g, r, q, s, 0, int(r.effort) * (1 + g.exact) + RUNNERS_UP)
        cutoff, passing = FAR, 0
        for rank in range(v.imin(found.size, r.horizon) if r.allowed else found.size):
            passing += passes(r, q, found.rows[rank])
            if passing == r.k:
                error = cost_error(g.codes, q, code_at(g.codes, found.rows[rank]))
                cutoff = found.values[rank] + (f32(0) if g.exact else f32(1.5) * r.sigmas * error)
                break
        q.gave_up |= bool(r.allowed) and passing < r.k  # the beam was measured no farther than the horizon
        if not q.gave_up:
            offer_nodes(r, q, s, g.codes, g.twins, found, cutoff)
        worst = v.imax(worst, finish(r, q, s, i, rows, distances, reports))
    return worst


@kernel
def explore_layers(g: Layers, r: Request, s: Scratch, layer: int, nodes: I32, count: int, out: I32, width: int) -> None:
    """Search a layer for each node. List the r.k nearest, then the nodes expanded on the way, then −1."""
    for i in range(count):
        q = lay_out(s.arena, r.stride, r.space.width, 1, 0)
        pose(r, q, s, nodes[i])
        _search_layer(g, r, q, s, layer, r.k)
        for j in range(width):
            step = j - s.cold.size
            out[i * width + j] = s.cold.rows[j] if step < 0 else s.trail.rows[step] if step < s.trail.size else -1
