"""Filters: nulls, exact comparisons, and errors."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nearish.catalog import Catalog
from nearish.errors import InputError

TIMES = [datetime(2024, 5, 1), datetime(2024, 5, 1, 12), datetime(1960, 1, 1), None]
CATALOG = Catalog.empty().appended(
    4,
    None,
    {
        "n": [1, 2, 3, None],
        "big": [2**53, 2**53 + 1, 2**63 - 1, -(2**63)],
        "real": [2.0**53, -0.0, 0.0, float("inf")],
        "single": np.float32([0.1, 0.2, 2**24, np.nan]),
        "cost": [Decimal("19.99"), Decimal("0.10"), None, None],
        "name": ["a", "B", "é", None],
        "flag": [True, False, None, True],
        "seen": TIMES,
        "sent": [time and time.replace(tzinfo=UTC) for time in TIMES],
        "tick": np.array([0, 1, 2, 1000], "M8[ns]"),
        "day": [time and time.date() for time in TIMES],
        "tags": [["x", "y", "x"], [], None, ["y", None]],
        "sizes": [[0.0, -0.0], [float("nan"), 1.5], [0.0], []],
        "blob": [b"a", None, b"", None],
        "none": [None] * 4,
    },
)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({}, [0, 1, 2, 3]),
        ({"n": 2}, [1]),
        ({"n": 2.0}, [1]),
        ({"n": np.int8(2)}, [1]),
        ({"n": 2.5}, []),
        ({"n": {"$gt": 1, "$lte": 2.5}}, [1]),
        ({"n": {"$ne": 2}}, [0, 2, 3]),
        ({"n": None}, [3]),
        ({"n": {"$ne": None}}, [0, 1, 2]),
        ({"n": {"$in": []}}, []),
        ({"n": {"$in": [3, 1, 1.0, None]}}, [0, 2, 3]),
        ({"n": {"$in": np.arange(2, 100)}}, [1, 2]),
        ({"n": {"$in": pa.array([1])}}, [0]),
        ({"n": {"$nin": {1}}}, [1, 2, 3]),
        ({"n": {"$nin": [1, None]}}, [1, 2]),
        ({"n": {"$not": {"$lt": 3}}}, [2, 3]),
        ({"$not": {"n": {"$lt": 3}}}, [2, 3]),
        ({"$or": [{"n": 1}, {"$and": [{"flag": True}, {"name": None}]}]}, [0, 3]),
        ({"big": 2.0**53}, [0]),
        ({"big": {"$gt": 2.0**53}}, [1, 2]),
        ({"big": {"$gte": 2.0**63}}, []),
        ({"big": {"$lt": 10**400, "$gt": -float("inf")}}, [0, 1, 2, 3]),
        ({"real": 2**53 + 1}, []),
        ({"real": {"$lt": 2**53 + 1}}, [0, 1, 2]),
        ({"real": 0}, [1, 2]),
        ({"single": 0.1}, [0]),
        ({"single": {"$lte": 0.2}}, [0, 1]),
        ({"single": {"$gt": 0.1, "$lt": 1e300}}, [1, 2]),
        ({"single": 2**24 + 1}, []),
        ({"single": None}, [3]),
        ({"cost": 19.99}, [0]),
        ({"cost": {"$lt": 1}}, [1]),
        ({"name": {"$gte": "a"}}, [0, 2]),
        ({"name": "b"}, []),
        ({"flag": False}, [1]),
        ({"flag": {"$ne": True}}, [1, 2]),
        ({"seen": "2024-05-01"}, [0]),
        ({"seen": {"$gt": date(2024, 5, 1)}}, [1]),
        ({"seen": {"$lt": "2024-05-01T00:00:00.000000001"}}, [0, 2]),
        ({"seen": {"$in": [TIMES[2], np.datetime64("2024-05-01T12")]}}, [1, 2]),
        ({"sent": "2024-05-01T14:00+02:00"}, [1]),
        ({"sent": {"$lt": datetime(1970, 1, 1, tzinfo=UTC)}}, [2]),
        ({"tick": pd.Timestamp(1)}, [1]),
        ({"tick": {"$gt": np.datetime64(1, "ns"), "$lt": datetime.max}}, [2, 3]),
        ({"day": "2024-05-01"}, [0, 1]),
        ({"day": {"$gte": TIMES[1]}}, []),
        ({"tags": {"$contains": "x"}}, [0]),
        ({"tags": {"$contains": "y"}, "n": 1}, [0]),
        ({"tags": {"$not": {"$contains": "y"}}}, [1, 2]),
        ({"tags": None}, [2]),
        ({"sizes": {"$contains": 0}}, [0, 2]),
        ({"sizes": {"$contains": 1.5}}, [1]),
        ({"blob": None}, [1, 3]),
        ({"none": {"$lt": 3}}, []),
        ({"none": {"$contains": "x"}}, []),
        ({"none": {"$ne": "x"}}, [0, 1, 2, 3]),
    ],
)
def test_matching_rows(where, rows):
    assert CATALOG.matching(where).tolist() == rows


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("n = 1", "a filter is a dict"),
        ([], "a filter is a dict"),
        ({"colour": 1}, "unknown attribute 'colour'; the index has .*'name'"),
        ({"$or": [{"n": {"$gt": 0}}, {"colour": 1}]}, "unknown attribute"),
        ({"id": 1}, "use among"),
        ({"$xor": []}, r"'\$xor'"),
        ({"n": {"$regex": 1}}, r"unknown operator '\$regex'"),
        ({"n": {}}, "an empty one"),
        ({"$not": {}}, "an empty one"),
        ({"$and": []}, "one or more"),
        ({"$or": {"n": 1}}, "takes a list"),
        ({"n": "1"}, "holds numbers.*give a number"),
        ({"n": True}, "give a number"),
        ({"n": [1, 2]}, "with a list"),
        ({"n": {"$lt": None}}, "give a number"),
        ({"n": float("nan")}, "compare with None"),
        ({"n": {"$in": [1, "2"]}}, "give a number"),
        ({"name": {"$in": "abc"}}, "take a list"),
        ({"name": 1}, "give a string"),
        ({"name": {"$contains": "a"}}, "is for lists"),
        ({"flag": 1}, "True or False"),
        ({"tags": "x"}, r"use \$contains"),
        ({"tags": {"$contains": 1}}, "give a string"),
        ({"seen": "yesterday"}, "ISO 8601"),
        ({"seen": 1714521600}, "ISO 8601"),
        ({"seen": pd.NaT}, "ISO 8601"),
        ({"seen": "2024-05-01T00:00Z"}, "leave out the time zone"),
        ({"sent": "2024-05-01"}, "give a time zone"),
        ({"blob": b"a"}, "only with None"),
    ],
)
def test_a_wrong_filter_is_an_error(where, message):
    with pytest.raises(InputError, match=message):
        CATALOG.matching(where)


def test_filters_past_the_limits_are_refused():
    endless = {}
    endless["$not"] = endless
    with pytest.raises(InputError, match="nested more than 32"):
        CATALOG.matching(endless)
    doubling = {"n": 1}
    for _ in range(30):
        doubling = {"$or": [doubling, doubling]}
    with pytest.raises(InputError, match="more than 10,000 conditions"):
        CATALOG.matching(doubling)
