import numpy as np
import pytest

import nearish

LISTS_A = {0: [1, 2], 1: [0, 2, 3], 2: [1, 3], 3: [2, 4], 4: [3], 5: [4]}
LISTS_B = {0: [2, 1], 1: [3, 2], 2: [1, 3], 3: [4, 5], 4: [3, 5], 5: [4]}


def _on_a_line(lists, places, start, ids=range(6), order=range(6), **settings):
    rows = [
        {"source": ids[source], "target": ids[target], "rank": rank}
        for source, targets in lists.items()
        for rank, target in enumerate(targets, 1)
    ]
    vectors = np.array([[places[node]] for node in order], np.float32)
    return nearish.from_edges(
        rows, vectors, metric="euclidean", ids=[ids[node] for node in order], start=ids[start], **settings
    )


@pytest.fixture(scope="session")
def line():
    """Two graphs of six points on a line, small enough to work out on paper. b has its rows backwards, and 2 moved."""

    def make(lists_a=LISTS_A, lists_b=LISTS_B, starts=(0, 1), **settings):
        a = _on_a_line(lists_a, [0, 10, 20, 30, 40, 50], starts[0], **settings)
        return a, _on_a_line(lists_b, [0, 10, 22, 30, 40, 50], starts[1], order=range(5, -1, -1), **settings)

    return make


@pytest.fixture(scope="session")
def cloud():
    """Vectors, their ids and queries."""
    rng = np.random.default_rng(0)
    ids = np.array([f"item-{number}" for number in rng.permutation(400)], object)
    return rng.normal(size=(400, 48)).astype(np.float32), ids, rng.normal(size=(12, 48)).astype(np.float32)


@pytest.fixture(scope="session")
def built(cloud):
    def make(rows=slice(None), kind="vamana", **settings):
        vectors, ids, _ = cloud
        options = {"degree": 10, "beam": 12, "pool": 12} if kind == "vamana" else {}
        return nearish.build(vectors[rows], metric="cosine", ids=ids[rows], kind=kind, **options | settings)

    return make
