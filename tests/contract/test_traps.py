"""Data on which approximate searches are known to go wrong."""

import numpy as np
import oracle
import pytest
from contract.shop import (
    COUNT,
    QUERIES,
    VECTORS,
    Truth,
    assert_promise,
    every_kind,
    every_kind_with,
    every_metric,
    every_pair,
)


@every_pair
def test_half_of_the_rows_are_copies_of_one(setup):
    vectors = VECTORS.copy()
    vectors[::2] = vectors[0]
    index = setup.build(vectors)
    assert_promise(index, vectors[0] + 0.3 * oracle.gaussian(100))
    assert_promise(index, QUERIES)
    assert_promise(index, vectors[0] + 0.3 * oracle.gaussian(20), k=200)


@every_kind
def test_all_rows_are_the_same(setup):
    assert_promise(setup.build(np.tile(VECTORS[0], (1000, 1))), QUERIES[:20])


@every_pair
def test_a_few_rows_lie_far_out(setup):
    vectors, far = VECTORS.copy(), np.arange(17, COUNT, 500)
    vectors[far] = 100 * oracle.gaussian(len(far))
    index = setup.build(vectors)
    assert index.search(vectors[far]).ids[:, 0].tolist() == far.tolist()
    assert_promise(index, QUERIES)


@every_metric
def test_tight_clusters_arrive_one_after_another(setup):
    centres = 50 * oracle.gaussian(8)
    index = setup.empty()
    for seed, centre in enumerate(centres, 1):
        index.add(centre + oracle.gaussian(COUNT // 8, seed=seed))
    for centre in centres:
        assert_promise(index, centre + oracle.gaussian(60, seed=99))


@every_metric
def test_neighbours_are_far_closer_to_each_other_than_to_the_mean(setup):
    index = setup.build(oracle.clustered(spread=0.007))
    for recall in (0.95, 0.99):
        assert_promise(index, oracle.clustered(200, seed=1, spread=0.007), recall=recall)


@every_kind_with("dot")
def test_norms_spread_over_two_orders_of_magnitude(setup):
    norms = 10 ** np.random.default_rng(0).uniform(-1, 1, (COUNT, 1))
    assert_promise(setup.build(VECTORS * norms), QUERIES)


@every_kind_with("euclidean")
def test_a_large_offset_changes_no_neighbour(setup):
    vectors, queries = VECTORS + 10_000, QUERIES + 10_000
    index = setup.build(vectors)
    without_offset = oracle.distances(vectors - 10_000, queries - 10_000, "euclidean")
    oracle.assert_recall(index.search(queries).ids, without_offset)
    oracle.assert_recall(index.search(queries, exact=True).ids, without_offset, promised=1)
    assert_promise(index, queries)
    own = index.search(vectors[:200]).distances
    assert (own >= 0).all() and np.median(own[:, 0]) == 0


@every_pair
def test_as_many_rows_arrive_from_another_distribution(setup):
    def other(count, seed):
        return 3 * oracle.clustered(count, seed=seed, world=1, spread=0.3) + 4

    index = setup.build(VECTORS[:2500])
    for batch in np.split(other(2500, seed=0), 5):
        index.add(batch)
    assert_promise(index, QUERIES)
    assert_promise(index, other(200, seed=1))


@every_kind
@pytest.mark.parametrize("dim", [1, 2, 3, 63, 65, 100, 4096])
def test_any_dimension(setup, dim):
    index = setup.build(oracle.clustered(300 if dim == 4096 else 1500, dim))
    assert_promise(index, oracle.clustered(100, dim, seed=1))


@every_pair
def test_constant_columns(setup):
    vectors = VECTORS[:1500].copy()
    vectors[:, :8], vectors[:, 8:16] = 0, 3
    assert_promise(setup.build(vectors), QUERIES)


@every_pair
def test_there_is_no_least_size(setup):
    for count in (1, 2, 17, 100):
        index = setup.build(VECTORS[:count])
        Truth(index, QUERIES).check(index.search(QUERIES))
