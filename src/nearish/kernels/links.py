"""Choosing a graph's edges: the one prune, and the reverse edges that follow from it."""

from nearish.kernels.bytes import FOOTER, ROUNDING, SQUARE, STEP, ZERO, Codes, code_at, footer, product
from nearish.kernels.pools import FAR, Pool, keep_smallest, key_row, key_value, push, sort_heap, to_key
from nearish.kernels.query import mark, marked
from nearish.kernels.scratch import Scratch
from nearish.kernels.stored import COSINE, EUCLIDEAN, Stored, decode_directed, fetch, score
from nearish.simd import portable as v
from nearish.simd.jit import inline, kernel, routine
from nearish.simd.native import dot4
from nearish.simd.pointers import I32, U8, Struct, as_f32
from nearish.simd.portable import f32

AHEAD = 4  # codes on their way from memory
DOUBT = f32(5)  # standard deviations within which bytes do not decide an exact comparison


class Edges(Struct):
    """`degree` targets for each node, with −1 in empty slots. `places`, unless null, says which list is a row's."""

    targets: I32
    stride: int
    degree: int
    places: I32


@inline
def targets_of(e: Edges, row: int) -> I32:
    return e.targets + e.stride * (e.places[row] if e.places else row)


class Pruner(Struct):
    """Gaps are squared distances between points, so `alpha` is on squares."""

    stored: Stored
    codes: Codes  # its data is null where bytes are too coarse to be of use
    exact: bool  # whether the stored vectors decide what the bytes leave in doubt
    gain: float  # gap = gain × score
    pool: int  # the nearest candidates that are considered
    alpha: float
    loosest: float  # while there is room, alpha is raised up to this
    anchor_bytes: int


def anchor_bytes(code_size: int, width: int) -> int:
    return 64 + code_size + 4 * width


@routine
def _anchor(p: Pruner, row: int, at: U8) -> None:
    """Prepare a row to be measured from: its sum, step and square, its signed bytes, and its values."""
    c, head = p.codes, as_f32(at)
    if c.data:
        code, sums = code_at(c, row), v.splat_int(0)
        for i in range(0, c.size, 64):
            # Adding 192 to a byte under 128 subtracts 64; the top bit is flipped apart so that nothing carries.
            signed = v.flip_top_bits(v.load_ints(code + i) + 0x40404040)
            signed = v.select(0xFFFF if i + 64 < c.size else 0xFFFF >> FOOTER // 4, signed, v.splat_int(0))
            v.store(at + 64 + i, signed)
            sums = dot4(sums, v.splat_int(0x01010101), signed)
        head[0], head[1], head[2] = ZERO * v.total_int(sums), footer(c, code)[STEP], footer(c, code)[SQUARE]
    if p.exact:
        decode_directed(p.stored, row, as_f32(at + 64 + c.size))


@inline
def _gap(p: Pruner, anchor: U8, row: int, versus: float, coming: int) -> float:
    """The gap from an anchor to a row: exact, if need be, when it is close to `versus` or that is negative.

    It prefetches the code of the row `coming`.
    """
    c, head = p.codes, as_f32(anchor)
    if c.data:
        code = code_at(c, row)
        step, square = footer(c, code)[STEP], footer(c, code)[SQUARE]
        both = f32(product(code, anchor + 64, c.size, code_at(c, coming))) - head[0]
        gap = head[2] + square - f32(2) * head[1] * step * both
        if not p.exact:
            return v.fmax(gap, f32(1e-12))
        error = f32(2) * DOUBT * ROUNDING * v.sqrt(step * step * head[2] + head[1] * head[1] * square)
        if versus >= 0 and abs(gap - versus) > error:
            return v.fmax(gap, 0)
    metric = COSINE if p.stored.metric == COSINE else EUCLIDEAN
    return p.gain * score(p.stored, metric, as_f32(anchor + 64 + c.size), row)


@inline
def gap_between(p: Pruner, s: Scratch, source: int, target: int, new_source: bool) -> float:
    """The gap between two rows. The arena remembers the source from one call to the next."""
    if new_source:
        _anchor(p, source, s.arena)
    return _gap(p, s.arena, target, -1, target)


@routine
def rank_candidates(p: Pruner, s: Scratch, node: int, candidates: Pool) -> int:
    """Sort the nearest `p.pool` candidates into `s.keys`, and count them. They may repeat, or be negative for none."""
    rows, keys, visited, size, count = candidates.rows, s.keys, s.visited, 0, 0
    mark(visited, node)
    for i in range(candidates.size):
        row = rows[size] = rows[i] if rows[i] >= 0 else node
        size += 1 - marked(visited, row)
        mark(visited, row)
    visited[node >> 5] = 0
    for i in range(v.imin(size, AHEAD) if p.codes.data else 0):
        fetch(code_at(p.codes, rows[i]), p.codes.size)
    _anchor(p, node, s.arena)
    for i in range(size):
        visited[rows[i] >> 5] = 0
        key = to_key(_gap(p, s.arena, rows[i], -1, rows[v.imin(i + AHEAD, size - 1)]), rows[i])
        if count < p.pool or key < keys[0]:
            count = keep_smallest(keys, count, p.pool, key)
    sort_heap(keys, count)
    return count


@routine
def prune(p: Pruner, s: Scratch, node: int, candidates: Pool, out: I32, degree: int) -> None:
    """RobustPrune (Subramanya et al., DiskANN): keep the nearest candidate U, and drop each V with
    alpha · d(U, V) ≤ d(node, V). Each is checked only until one that was kept drops it.
    """
    keys, count = s.keys, rank_candidates(p, s, node, candidates)
    closest, checked, kept_at = s.cold.values, s.cold.rows, s.chosen.rows  # closest: the least gap from a kept one
    for i in range(count):
        closest[i], checked[i] = FAR, 0
    kept, alpha = 0, p.alpha
    while kept < v.imin(degree, count) and alpha <= p.loosest:
        for i in range(count):
            row, limit, gap, j = key_row(keys[i]), key_value(keys[i]) / alpha, closest[i], checked[i]
            while gap > limit and j < kept:
                if kept_at[j] < i:
                    gap = v.fmin(gap, _gap(p, s.arena + j * p.anchor_bytes, row, limit, row))
                j += 1
            closest[i], checked[i] = gap, j
            if gap > limit:
                _anchor(p, row, s.arena + kept * p.anchor_bytes)
                out[kept], kept_at[kept], closest[i] = row, i, -1
                kept += 1
                if kept == degree:
                    break
        alpha *= f32(1.15)
    for i in range(kept, degree):
        out[i] = -1


@kernel
def choose(
    p: Pruner, e: Edges, s: Scratch, nodes: I32, count: int, candidates: I32, width: int, out: I32, degree: int
) -> None:
    """Prune each node's `width` candidates, with the edges that it has, to `degree` in `out`."""
    for i in range(count):
        pool, own = s.hot, targets_of(e, nodes[i])
        pool.size = 0
        for j in range(width + e.degree):
            push(pool, candidates[i * width + j] if j < width else own[j - width], 0)
        prune(p, s, nodes[i], pool, out + i * e.degree, degree)


@kernel
def reverse(nodes: I32, count: int, chosen: I32, degree: int, rank: int, slots: I32, out: I32, width: int) -> None:
    """Add each node to row slots[target] − 1 of `out`, for its choice of this rank, as far as the row has room.

    The last place in a row is −1 less the nodes in it.
    """
    for i in range(count):
        target = chosen[i * degree + rank]
        if target >= 0:
            row = out + (slots[target] - 1) * width
            filled = -row[width - 1] - 1
            if filled < width - 1:
                row[filled] = nodes[i]
                row[width - 1] -= 1


@kernel
def accept(p: Pruner, e: Edges, s: Scratch, nodes: I32, count: int, offers: I32, width: int, out: I32) -> None:
    """Write in `out` each node's edges with the new ones offered to it, pruned if they are too many."""
    for i in range(count):
        pool, own, listed = s.hot, targets_of(e, nodes[i]), out + i * e.degree
        pool.size = 0
        for j in range(e.degree + width):
            row = own[j] if j < e.degree else offers[i * width + j - e.degree]
            if row >= 0 and not marked(s.visited, row):
                mark(s.visited, row)
                push(pool, row, 0)
        for j in range(pool.size):
            s.visited[pool.rows[j] >> 5] = 0
        if pool.size > e.degree:
            prune(p, s, nodes[i], pool, listed, e.degree)
        else:
            for j in range(e.degree):
                listed[j] = pool.rows[j] if j < pool.size else -1
