import numpy as np
import pytest

import nearish

COUNT = 300


@pytest.fixture
def vectors():
    return np.random.default_rng(0).standard_normal((COUNT, 8), np.float32)


@pytest.fixture
def queries():
    return np.random.default_rng(1).standard_normal((4, 8), np.float32)


@pytest.fixture
def shop(vectors):
    """Item n has the id "sku-n", the price n and the aisle n % 3."""
    numbers = np.arange(COUNT)
    attributes = {"price": numbers, "aisle": numbers % 3}
    ids = [f"sku-{n}" for n in numbers]
    return nearish.build(vectors, metric="euclidean", kind="exact", ids=ids, attributes=attributes)
