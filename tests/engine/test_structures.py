"""What single kinds promise beyond the contract: their options, and the data that they are built to cope with."""

import numpy as np
import oracle
import pytest
from contract.shop import QUERIES, VECTORS, assert_promise

import nearish


@pytest.mark.parametrize(("clusters", "spread"), [(20, 0.1), (1000, 0.01)])
def test_a_walk_finds_its_way_among_clusters_that_lie_far_apart(clusters, spread):
    vectors, queries = (oracle.clustered(n, 64, seed=n, clusters=clusters, spread=spread) for n in (6000, 200))
    found = nearish.build(vectors, metric="euclidean", kind="graph").search(queries, 3, effort=60).ids  # with no scan
    assert oracle.recalls(found, oracle.distances(vectors, queries, "euclidean"), 3).mean() > 0.95


@pytest.mark.parametrize("kind", ["graph", "diskann"])
def test_a_degree_is_rounded_up_to_whole_blocks(kind):
    index = nearish.build(VECTORS[:1500], metric="euclidean", kind=kind, degree=48)
    assert index.info()["options"]["degree"] == 64
    assert 32 < np.bincount(index.edges()["source"]).max() <= 64
    assert_promise(index, QUERIES)


def test_pq_has_one_list():
    assert_promise(nearish.build(VECTORS[:1500], metric="euclidean", kind="pq", lists=1), QUERIES)
    with pytest.raises(nearish.InputError, match="lists"):
        nearish.build(VECTORS, metric="euclidean", kind="pq", lists=2)


@pytest.mark.parametrize("kind", ["ivf", "ivfpq"])
def test_lists_that_are_trained_on_popular_items_serve_all_queries(kind):
    def tower(count, seed):
        return oracle.clustered(count, seed=seed, world=1, clusters=5) + 1

    items = VECTORS * np.random.default_rng(0).lognormal(0, 0.5, (len(VECTORS), 1))
    assert len(np.unique(oracle.scan(items, tower(200, 1), "dot")[0])) < len(items) / 10
    index = nearish.build(items, metric="dot", kind=kind, queries=tower(1500, 0))
    for k, recall in (1, 0.95), (10, 0.99), (100, 0.95):
        assert_promise(index, tower(200, 1), k, recall)
    assert_promise(index, -tower(200, 2))
    allowed = np.linalg.norm(items, axis=1) < 5  # none of them is popular
    found = index.search(tower(200, 1), among=np.flatnonzero(allowed)).ids
    oracle.assert_recall(found, np.where(allowed, oracle.distances(items, tower(200, 1), "dot"), np.inf))
