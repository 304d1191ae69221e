"""The fast graph's records. One contiguous read scores a node and estimates all of its neighbours.

After SymphonyQG (Gou et al., 2025). A record holds the node's code, its edges' targets, and then for each
block of 32 edges their factors (an offset and a slope, in bfloat16) and a sign bit for each projected dimension.

Where neighbours lie too close together for bytes, the graph is *fine*: a record starts with the node's projection in
floats, its cost comes from the stored vector, and estimates are made relative to the node, so they hold at any scale.
"""

from nearish.kernels.bytes import BIAS, SQUARE, STEP, Codes, footer, project
from nearish.kernels.links import Pruner, gap_between
from nearish.kernels.nibbles import BLOCK, block_sums, store_signs
from nearish.kernels.nodes import Twins
from nearish.kernels.planes import Projection
from nearish.kernels.scratch import Scratch
from nearish.kernels.space import Space, multiply, place_item
from nearish.kernels.stored import Stored, fetch
from nearish.simd import portable as v
from nearish.simd.emit import Floats
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.pointers import F32, I32, U8, Struct, as_f32, as_i32, as_u8
from nearish.simd.portable import f32

SIGNS = 4 * BLOCK  # where they start in a block
NO_EDGE = 0x7F00  # factors that put an empty slot beyond every bound


class Graph(Struct):
    records: U8
    count: int
    stride: int
    own: int  # bytes before the targets
    degree: int
    bits: int
    block: int  # bytes in a block
    codes: Codes  # its data is null in a fine graph
    projection: Projection
    axes: I32  # the projection of a fine graph
    roots: I32  # where walks start: the targets of edges from the origin
    root_blocks: U8
    root_count: int  # a multiple of 32
    twins: Twins
    typical_cost: float  # what slack is a share of under dot


@inline
def record_at(g: Graph, row: int) -> U8:
    return g.records + row * g.stride


@inline
def targets_at(g: Graph, record: U8) -> I32:
    return as_i32(record + g.own)


@inline
def block_at(g: Graph, record: U8, slot: int) -> U8:
    return record + g.own + 4 * g.degree + (slot >> 5) * g.block


@inline
def estimate(g: Graph, tables: U8, unit: float, block: U8, source_cost: float, coming: U8) -> tuple[Floats, Floats]:
    """The costs of a block's targets, from the cost of their source and the query's sign tables."""
    low, high = block_sums(tables, block + SIGNS, g.bits >> 3, coming + SIGNS)
    first, second = v.load_ints(block), v.load_ints(block + 64)
    return (
        v.fma(low * unit, v.high_half(first), v.low_half(first) + source_cost),
        v.fma(high * unit, v.high_half(second), v.low_half(second) + source_cost),
    )


@inline
def _bfloat16(x: float) -> int:
    return (v.float_bits(x) + 0x8000) >> 16 & 0xFFFF


@routine
def _encode_edge(
    g: Graph, block: U8, slot: int, source: F32, target: F32, gap: float, climb: float, local: bool
) -> None:
    """The estimate is exact for a query at either end of the edge. `climb` is the cost's rise beyond the gap."""
    spread, lean = v.splat(0), v.splat(0)
    for i in range(0, g.bits, 16):
        origin = v.load(source + i)
        edge = v.load(target + i) - origin
        up = v.splat(0) < edge
        spread, lean = spread + v.magnitude(edge), lean + v.select(up, origin, v.splat(0) - origin)
        store_signs(block + SIGNS, slot, i, up)
    slope = _bfloat16(f32(-2) * gap / v.fmax(v.total(spread), v.sqrt(gap) + f32(1e-30)))
    offset = gap + climb - (f32(0) if local else v.bits_float(slope << 16) * v.total(lean))
    as_i32(block)[slot] = slope << 16 | _bfloat16(offset)


@routine
def _projected(g: Graph, cache: F32, row: int, out: F32) -> F32:
    record = record_at(g, row)
    if g.axes:
        return as_f32(record)
    if cache:
        return cache + row * g.bits
    project(g.projection, record, footer(g.codes, record)[STEP], out)
    return out


@inline
def _lift(g: Graph, row: int) -> float:
    """What a node's cost has beyond its squared distance from the query: nothing, except under dot."""
    if g.axes:
        return f32(0)
    ending = footer(g.codes, record_at(g, row))
    return ending[BIAS] - ending[SQUARE]


@kernel
def project_nodes(g: Graph, stored: Stored, space: Space, s: Scratch, start: int, stop: int, cache: F32) -> None:
    """Write the nodes' projections: in their records if the graph is fine, or else in `cache`."""
    for row in range(start, stop):
        if g.axes:
            place_item(stored, space, row, s.work, s.point)
            multiply(g.axes, s.point, stored.dim, as_f32(record_at(g, row)), g.bits)
        else:
            _projected(g, as_f32(v.null()), row, cache + row * g.bits)


@kernel
def write_edges(g: Graph, p: Pruner, s: Scratch, nodes: I32, count: int, targets: I32, cache: F32) -> None:
    """Give each node these targets. An edge that it has already keeps its slot and its code."""
    added, free, degree = s.hot.rows, s.cold.rows, g.degree
    for i in range(count):
        node, wanted, adding, freed = nodes[i], targets + i * degree, 0, 0
        record = record_at(g, node)
        present = targets_at(g, record)
        for slot in range(degree):
            old, new, stays, known = present[slot], wanted[slot], 0, 0
            for j in range(0, degree, 16):
                stays |= v.equal(v.load_ints(wanted + j), v.splat_int(old))
                known |= v.equal(v.load_ints(present + j), v.splat_int(new))
            free[freed], added[adding] = slot, new
            freed += (old < 0) | (stays == 0)
            if new >= 0 and known == 0:
                adding += 1
                fetch(record_at(g, new), g.own)
                if cache:
                    fetch(as_u8(cache + new * g.bits), 4 * g.bits)
        source = _projected(g, cache, node, s.point) if adding else s.point
        for j in range(freed):
            block, slot = block_at(g, record, free[j]), free[j] & 31
            if j < adding:
                gap, climb = gap_between(p, s, node, added[j], j == 0), _lift(g, added[j]) - _lift(g, node)
                _encode_edge(g, block, slot, source, _projected(g, cache, added[j], s.other), gap, climb, bool(g.axes))
                present[free[j]] = added[j]
            else:
                as_i32(block)[slot], present[free[j]] = NO_EDGE, -1


@kernel
def write_roots(g: Graph, stored: Stored, space: Space, s: Scratch) -> None:
    for i in range(0, g.bits, 16):
        v.store(s.floats + i, v.splat(0))
    for i in range(g.root_count):
        block, row = g.root_blocks + (i >> 5) * g.block, g.roots[i]
        lift = _lift(g, row)
        gap = place_item(stored, space, row, s.work, s.point) if g.axes else footer(g.codes, record_at(g, row))[SQUARE]
        _encode_edge(g, block, i & 31, s.floats, _projected(g, as_f32(v.null()), row, s.other), gap, lift, False)
