from functools import cache

import numpy as np
import pytest
from oracle import gaussian

import nearish

COUNT, DIM = 2100, 24


@pytest.fixture(scope="session")
def items():
    return gaussian(COUNT, DIM)


@pytest.fixture(scope="session")
def queries():
    return gaussian(30, DIM, seed=1)


@pytest.fixture(scope="session")
def built(items):
    """Shared, so never changed. Row n has the id n and the attribute parity n % 2."""

    @cache
    def build(kind, **options):
        attributes = {"parity": np.arange(COUNT) % 2}
        return nearish.build(items, metric="euclidean", kind=kind, attributes=attributes, **options)

    return build


@pytest.fixture
def street():
    """Places on a line. From a, one road goes on to d, which has no list, and a longer one to e and then f.

    Nothing leads to g, and only g leads to h.
    """
    places = {"a": 0, "b": 4, "c": 6, "d": 8, "e": -3, "f": 10, "g": 20, "h": 21}
    pairs = ["ab", "ae", "bc", "ba", "cd", "ef", "fe", "gh"]
    edges = {"source": [pair[0] for pair in pairs], "target": [pair[1] for pair in pairs]}
    vectors = np.array(list(places.values()), np.float32)[:, None]
    return nearish.from_edges(edges, vectors, metric="euclidean", ids=list(places), start="a")
