"""What the contract tests share: the settings to try, one catalog of items, and checks against the scan.

Kinds come from `nearish.KINDS`, so a new one is tested as soon as it is registered.
"""

import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import oracle
import pytest
from oracle import METRICS, PRECISIONS

import nearish

KINDS = [*nearish.KINDS, "auto"]

COUNT = 5000
VECTORS = oracle.clustered(COUNT)
QUERIES = oracle.clustered(200, seed=1)
ROWS = np.arange(COUNT)
IDS = ROWS * 7 + 100  # unlike the row numbers, so that a mix-up shows
ATTRIBUTES = {
    "lot": np.random.default_rng(0).permutation(COUNT) % 1000,
    "side": VECTORS[:, 0].argsort().argsort(),  # a rank along one axis: a range of it keeps one side of the data
    "brand": np.array(["acme", "zed", None], object)[ROWS % 3],
    "tags": [["new", "sale"][: row % 3] for row in ROWS // 3],
}


class Setup(NamedTuple):
    kind: str
    metric: str
    precision: str

    def build(self, vectors, **arguments):
        return nearish.build(vectors, **self._asdict(), **arguments)

    def empty(self, dim=32, **arguments):
        return nearish.Index(dim, **self._asdict(), **arguments)


def over(setups):
    return pytest.mark.parametrize("setup", list(setups), ids="-".join)


# Every kind with every metric and with every precision, and every metric with every precision.
PAIRS = [Setup(kind, METRICS[m], PRECISIONS[(k + m) % 3]) for k, kind in enumerate(KINDS) for m in range(3)]

every_pair = over(PAIRS)
every_metric = over(setup._replace(precision="float32") for setup in PAIRS)
every_kind = over(setup for setup in PAIRS if setup.precision == "float32")


def every_kind_with(metric, precision="float32"):
    return over(Setup(kind, metric, precision) for kind in KINDS)


@cache
def shared(setup):
    """An index of the catalog, built once. Tests must not change it."""
    return setup.build(VECTORS, ids=IDS, attributes=ATTRIBUTES)


def private(setup):
    """A copy of the shared index, to change."""
    return pickle.loads(pickle.dumps(shared(setup)))


def all_ids(index):
    return np.array(index.items()["id"].to_pylist())


class Truth:
    """The float64 distances from some queries to everything that an index holds, as it stores it."""

    def __init__(self, index, queries):
        self.ids = np.sort(all_ids(index))
        self.table = oracle.distances(index.get(self.ids), queries, index.info()["metric"])
        self.noise = 1e-5 * np.abs(self.table).mean(axis=1) + 1e-7  # what float32 arithmetic may add to a distance

    def rows(self, ids):
        rows = self.ids.searchsorted(ids)
        assert (self.ids.take(rows, mode="clip") == ids).all(), f"an id that is not in the index is among {ids}"
        return rows

    def check(self, hits, k=10, recall=0.95, allowed=True):
        """The hits are min(k, allowed) distinct allowed items, in order, at their true distances and recall.

        `allowed` is a mask over the items in the order of their ids, shared or for each query.
        """
        found = [self.rows(ids) for ids in hits.ids]
        queries, distances = np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(hits.distances)
        assert (np.diff(distances)[np.diff(queries) == 0] >= 0).all()
        true = self.table[queries, np.concatenate(found)]
        np.testing.assert_array_less(np.abs(distances - true), 1e-4 * np.abs(true) + self.noise[queries])
        oracle.assert_recall(found, np.where(allowed, self.table, np.inf), k, recall)


def assert_promise(index, queries, k=10, recall=0.95):
    Truth(index, queries).check(index.search(queries, k, recall=recall), k, recall)


def assert_same(hits, expected):
    np.testing.assert_array_equal(hits.ids, expected.ids)
    np.testing.assert_array_equal(hits.distances, expected.distances)


def contents(index):
    """Everything that a failed write must leave as it was."""
    ids = all_ids(index)
    return len(index), index.items().to_pydict(), index.get(ids).tobytes(), index.search(QUERIES[:5]).ids.tolist()
