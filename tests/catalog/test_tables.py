"""Reading some columns within a limit on their size, and writing dicts to a column of dicts."""

import numpy as np
import pyarrow as pa
import pytest

from nearish import InputError
from nearish.catalog import Catalog

LONG = "x" * 10_000


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("a", LONG),
        (b"a", LONG.encode()),
        (["a"], ["a", LONG]),
        ([1], [1] * 1250),
        ([[None]], [[None] * 1250]),
        ({"a": ["a"]}, {"a": [LONG]}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_table_is_measured_by_the_rows_and_columns_asked_for(small, large):
    values = pa.array([large, small, large, None, small])[1:]
    catalog = Catalog.empty().appended(4, None, {"value": values, "number": 1}).appended(1)
    catalog = catalog.updated(np.array([3]), {"value": [large]})
    assert len(catalog.table(np.array([0, 2, 4] * 10), max_bytes=3000)) == 30
    for row in (1, 3):
        rows = np.full(100, row)
        assert catalog.table(rows, max_bytes=1_010_000)["value"].to_pylist() == [large] * 100
        assert catalog.table(rows, ["number"], 3000).column_names == ["id", "number"]
        with pytest.raises(InputError, match="the limit is 1,000,000"):
            catalog.table(rows, max_bytes=1_000_000)


def test_a_dict_may_leave_out_keys_but_loses_nothing():
    catalog = Catalog.empty().appended(1, None, [{"size": {"width": 1.5, "unit": "cm"}}])
    table = catalog.appended(2, None, [{"size": {"width": 2}}, {"size": None}]).table(np.array([1, 2]))
    assert table["size"].to_pylist() == [{"width": 2.0, "unit": None}, None]
    for size in ({"width": "wide"}, {"width": 2**53 + 1}, {"depth": 1}):
        with pytest.raises(InputError, match="in row 1"):
            catalog.appended(2, None, [{}, {"size": size}])
