"""Kernels against a few lines of NumPy each."""

import numpy as np
import pytest

from nearish.codecs.space import byte_projection, fit_space, padded, place
from nearish.codecs.store import Store
from nearish.engine.plans import Plan
from nearish.jobs import Job
from nearish.kernels import bytes as byte_kernels
from nearish.kernels import links, pools, tiles
from nearish.kernels.lists import Lists
from nearish.kernels.planes import Hyperplanes
from nearish.kernels.query import Request, as_query, begin
from nearish.kernels.scratch import Scratch, scratch
from nearish.kernels.signs import sides
from nearish.kinds.exact import Exact
from nearish.kinds.linking import pruner
from nearish.kinds.signatures import orthogonal_planes
from nearish.memory import allocate, round_up
from nearish.simd import portable as v
from nearish.simd.jit import kernel
from nearish.simd.pointers import F32, I64, as_i32, as_i64


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def stored(vectors, metric):
    return Store.empty(vectors.shape[1], metric, "float32").appended(vectors, Job(1))


@kernel
def _threshold(values: F32, size: int, least: int, most: int) -> float:
    return pools.threshold(values, size, least, most)


@pytest.mark.parametrize("size", [11, 16, 100, 5000])
def test_threshold_splits_off_the_smallest(rng, size):
    values = rng.standard_cauchy(size).astype(np.float32)
    assert (values <= _threshold(padded(values, size + 32), size, 7, 7)).sum() == 7
    assert 3 <= (values <= _threshold(padded(values, size + 32), size, 3, 9)).sum() <= 9
    ties = np.sign(values)
    assert _threshold(padded(ties, size + 32), size, 1, 1) < 1


@kernel
def _smallest(values: F32, count: int, k: int, heap: I64, out: F32) -> None:
    size = 0
    for i in range(count):
        size = pools.keep_smallest(heap, size, k, pools.to_key(values[i], i))
    pools.sort_heap(heap, size)
    for i in range(size):
        out[i], heap[i] = pools.key_value(heap[i]), pools.key_row(heap[i])


@pytest.mark.parametrize("k", [1, 2, 32, 33, 400])
def test_the_heap_sorts_by_value_then_row(rng, k):
    values, heap, out = rng.integers(-90, 90, 400).astype(np.float32), np.zeros(k + 64, np.int64), np.zeros(k, "f")
    _smallest(values, len(values), k, heap, out)
    np.testing.assert_array_equal(heap[:k], np.argsort(values, kind="stable")[:k])
    np.testing.assert_array_equal(out, np.sort(values)[:k])


@kernel
def _project(p: byte_kernels.Projection, s: Scratch, point: F32, out: F32) -> None:
    byte_kernels.project_point(p, point, s, out)


def test_projecting_in_bytes(rng):
    matrix, point, out = rng.normal(size=(203, 100)), rng.normal(size=203), np.empty(128, np.float32)
    _project(byte_projection(matrix), scratch(), padded(point, 256), out)
    assert np.linalg.norm(out[:100] - point @ matrix) < 0.03 * np.linalg.norm(point @ matrix)


@kernel
def _rotate(h: Hyperplanes, s: Scratch, point: F32, width: int, out: F32) -> None:
    sides(h, s, point, width, out)


def test_the_fast_rotation_is_orthogonal_and_mixes(rng):
    planes, matrix = orthogonal_planes(192, 192, rng), np.empty((192, 192), np.float32)
    for row, axis in zip(matrix, np.eye(192, dtype=np.float32), strict=True):
        _rotate(planes, scratch(), axis, 192, row)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(192), atol=1e-5)
    assert np.abs(matrix).max() < 0.4


@kernel
def _lower_bounds(lists: Lists, r: Request, s: Scratch, query: F32) -> None:
    begin(r, s, s.arena, query, as_i64(v.null()), as_i32(v.null()), 0)
    tiles.aim(lists, as_query(s.arena), s, 0, 0, r.sigmas)
    tiles.group_costs(lists, 0, lists.sizes[0], s, 0, tiles.consecutive(s, 0), 1)


@pytest.mark.parametrize("dim", [1, 5, 48, 130])
def test_the_exact_scans_bounds_hold_for_every_row(rng, dim):
    vectors = rng.standard_t(2, (501, dim)).astype(np.float32)
    store = stored(vectors, "euclidean")
    exact = Exact.of(store, np.arange(500), Job(1))
    plan = Plan.of(exact, store, 1, exact.knobs(0, 1, 0))
    memory = scratch(0, plan.arena)
    _lower_bounds(exact.struct, plan.request, memory, vectors[500])
    points = place(store, exact.space, np.arange(501))[0].astype(np.float64)
    costs = ((points[:500] - points[500]) ** 2).sum(axis=1)
    assert (memory.floats[:500] <= costs * (1 + 1e-6)).all()
    assert np.median(memory.floats[:500] / costs) > 0.6


def robust_prune(distances, node, candidates, alpha, degree):
    left, kept = sorted(set(candidates) - {node}, key=lambda row: distances[node, row]), []
    while left and len(kept) < degree:
        kept.append(left.pop(0))
        left = [row for row in left if alpha * distances[kept[-1], row] > distances[node, row]]
    return kept


@pytest.mark.parametrize("alpha", [1.0, 1.2])
def test_the_prune_is_the_published_rule(rng, alpha):
    vectors = rng.normal(size=(300, 12)).astype(np.float32)
    store, size = stored(vectors, "cosine"), round_up(12 + byte_kernels.FOOTER, 64)
    space = fit_space(store, np.arange(300), None, whiten=False)
    codes = byte_kernels.Codes(data=allocate((300, size), np.uint8), stride=size, size=size, dim=12)
    memory = scratch(300, 1 << 18)
    byte_kernels.encode_codes(codes, store.struct, space, memory, 0, 300)
    rule = pruner(store, space, codes, exact=True, pool=500, alpha=alpha, loosest=alpha)
    edges = links.Edges(targets=np.full((300, 24), -1, np.int32), stride=24, degree=24)
    nodes, candidates = np.arange(50, dtype=np.int32), rng.integers(0, 300, (50, 150), np.int32)
    chosen = np.empty((50, 24), np.int32)
    links.choose(rule, edges, memory, nodes, 50, candidates, 150, chosen, 24)
    unit = vectors.astype(np.float64) / np.linalg.norm(vectors, axis=1, keepdims=True)
    for node in nodes:
        expected = robust_prune(1 - unit @ unit.T, node, candidates[node], alpha, 24)
        assert chosen[node][chosen[node] >= 0].tolist() == expected
