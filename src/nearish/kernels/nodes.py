"""What the searches of all graphs share: nodes that stand for several identical rows, and answers from a trail."""

from nearish.kernels.bytes import Codes, code_at, cost_error
from nearish.kernels.pools import Pool
from nearish.kernels.query import Query, Request, first_at_least, mark, place_query
from nearish.kernels.scratch import Scratch
from nearish.kernels.shortlist import offer
from nearish.kernels.space import place_item
from nearish.kernels.stored import decode, dot, rescale
from nearish.simd import portable as v
from nearish.simd.jit import inline, routine
from nearish.simd.pointers import I32, Struct
from nearish.simd.portable import f32


class Twins(Struct):
    """Rows that are copies of a node, ordered by node. A graph holds identical vectors once."""

    nodes: I32
    rows: I32
    size: int


@routine
def offer_nodes(r: Request, q: Query, s: Scratch, c: Codes, twins: Twins, nodes: Pool, cutoff: float) -> None:
    """Shortlist the nodes whose cost may be under `cutoff`, each with as many of its twins as could be returned."""
    rows, costs, size = nodes.rows, nodes.values, nodes.size
    for start in range(0, size, 16):
        mask = (v.load(costs + start) <= cutoff) & v.first_lanes(size - start)
        while mask:
            i = start + v.lowest_bit(mask)
            mask &= mask - 1
            node, lower = rows[i], costs[i]
            if c.data:
                lower -= r.sigmas * cost_error(c, q, code_at(c, node))
            taken = 0 + offer(r, q, s, node, lower)
            at = first_at_least(twins.nodes, twins.size, node)
            while at < twins.size and twins.nodes[at] == node and taken < r.k:
                taken += offer(r, q, s, twins.rows[at], lower)
                at += 1


@inline
def hide(r: Request, q: Query, s: Scratch, hidden: bool) -> None:
    """Mark the rows that a search treats as absent as visited, or clear those marks."""
    if r.absent:
        for i in range(q.without_size):
            if q.without[i] < r.visible:
                if hidden:
                    mark(s.visited, q.without[i])
                else:
                    s.visited[q.without[i] >> 5] = 0


@routine
def pose(r: Request, q: Query, s: Scratch, row: int) -> None:
    """Make a row the query that finds its own edges.

    Where queries are unlike the items, it is the typical query that points in the row's direction.
    """
    stored, space = r.stored, r.space
    if space.item_matrix:
        place_item(stored, space, row, s.work, q.point)
        rescale(q.point, space.width, f32(1) / v.sqrt(v.fmax(dot(q.point, q.point, space.width), f32(1e-30))))
        q.norm = f32(1)
    else:
        decode(stored, row, q.vector)
        place_query(r, q, s)
