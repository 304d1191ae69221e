import numpy as np
import pytest

from nearish.lab import truth
from nearish.lab.truth import Truth, nearest

FORMULAS = {
    "euclidean": lambda x, q: np.linalg.norm(x - q),
    "cosine": lambda x, q: 1 - x @ q / np.linalg.norm(x) / np.linalg.norm(q),
    "dot": lambda x, q: -x @ q,
}


@pytest.mark.parametrize("metric", FORMULAS)
@pytest.mark.parametrize("k", [1, 7, 200])
def test_the_blocked_scan_agrees_with_the_formula(monkeypatch, metric, k):
    monkeypatch.setattr(truth, "BLOCK_VALUES", 100)
    rng = np.random.default_rng(0)
    vectors, queries = rng.normal(size=(103, 5)), rng.normal(size=(9, 5))
    table = np.array([[FORMULAS[metric](x, q) for x in vectors] for q in queries])
    np.testing.assert_array_equal(nearest(vectors, queries, metric, k), table.argsort(axis=1)[:, :k])
    np.testing.assert_allclose(truth.distances(vectors[:9], queries, metric), table.diagonal())


@pytest.mark.parametrize(
    ("found", "recall"), [([1, 0], 1), ([0, 2], 1), ([0, 3], 0.5), ([0, 0], 0.5), ([-1, 1], 0.5), ([3, 99], 0)]
)
def test_ties_are_hits_but_padding_and_repeats_are_not(found, recall):
    vectors = np.array([[1.0], [2.0], [-2.0], [3.0]])
    judged = Truth(vectors, np.zeros((1, 1)), "euclidean", np.array([[0, 1]]))
    assert judged.recall([found]) == recall


def test_each_query_is_judged_by_its_own_neighbours():
    judged = Truth.scan(np.array([[0.0], [10.0]]), np.array([[1.0], [9.0], [8.0]]), "euclidean", 1)
    assert judged.recalls([[1], [0], [1]]).tolist() == [0, 0, 1]
