"""What a call must not do: touch every row, or load Arrow without need. Memory stands in for time."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from nearish.catalog import Catalog

COUNT = 100_000


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def large():
    rows = np.arange(COUNT)
    attributes = {"tenant": rows % 1000, "price": rows / 7, "tags": (rows % 999)[:, None]}
    return Catalog.empty().appended(COUNT, rows * 3, attributes)


@pytest.mark.parametrize(
    "where",
    [
        {"tenant": 7},
        {"tenant": {"$in": [7, 8]}},
        {"tags": {"$contains": 7}},
        {"price": {"$gt": 5}, "tenant": 7, "tags": {"$not": {"$contains": 3}}},
        {"$or": [{"tenant": 7}, {"price": {"$lt": 5}}]},
    ],
    ids=repr,
)
def test_a_narrow_filter_makes_no_pass_over_all_rows_even_after_writes(large, where):
    large.matching(where)
    written = large.appended(1, None, {"tenant": 7}).updated(np.array([7]), {"tenant": 9, "tags": [[1]], "price": 0})
    assert peak_bytes(lambda: written.matching(where)) < COUNT / 2


def test_one_row_writes_copy_no_column(large):
    catalog = large.appended(1, [-1])

    def writes():
        upserted = catalog.appended(1, [3], {"tenant": 1}, replacing=catalog.rows_of(3))
        upserted.appended(1, [-2], [{"price": 2.5}]).updated(np.array([5]), {"tenant": 2}).removed(np.array([9]))

    assert peak_bytes(writes) < COUNT / 2


def test_ids_need_no_arrow_and_filters_no_pandas():
    script = """
import pickle, sys
import numpy as np
from nearish.catalog import Catalog
catalog = Catalog.restore(*pickle.load(sys.stdin.buffer)).appended(1, "z").removed(np.array([0]))
assert catalog.ids_of(catalog.rows_of(["z", "y"])).tolist() == ["z", "y"]
assert "pyarrow" not in sys.modules
assert catalog.matching({"a": 2, "b": {"$contains": "t"}}).tolist() == [1]
assert "pandas" not in sys.modules
"""
    state = Catalog.empty().appended(2, ["x", "y"], [{"a": 1}, {"a": 2, "b": ["t"]}]).state()
    assert subprocess.run([sys.executable, "-c", script], input=pickle.dumps(state)).returncode == 0
