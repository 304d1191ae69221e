"""Ids: what is accepted, and the map between them and rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearish.catalog import Catalog
from nearish.errors import InputError


def holding(ids):
    return Catalog.empty().appended(len(ids), ids)


def all_ids(catalog):
    return catalog.ids_of(np.arange(catalog.rows)).tolist()


@pytest.mark.parametrize("ids", [[3, -1, 2**62, -(2**63), 2**63 - 1], ["b", "", "007", "é\n\"'", "a\0b"]])
@pytest.mark.parametrize(
    "container",
    [list, tuple, iter, np.array, pd.Series, pd.Index, pl.Series, pa.array, lambda x: pa.chunked_array([x])],
)
def test_ids_come_back_as_given(ids, container):
    catalog = Catalog.restore(*Catalog.empty().appended(5, container(ids)).state())
    assert all_ids(catalog) == ids
    assert {type(each) for each in all_ids(catalog)} == {type(ids[0])}
    assert catalog.rows_of(ids[::-1]).tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(("lone", "ids"), [(7, [7]), (np.uint8(7), [7]), (np.array(7), [7]), ("ab", ["ab"])])
def test_a_lone_value_is_one_id(lone, ids):
    assert Catalog.empty().coerce_ids(lone).tolist() == ids


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (None, "row 0 is null"),
        (True, "row 0 is the bool"),
        (b"ab", "row 0 is the bytes"),
        ([1, True], "row 1 is the bool"),
        ([1, 2.0], "row 1 is the float"),
        ([1, "2"], "row 1 .* all integers or all strings"),
        (["a", None], "row 1 is null"),
        (["a", "\ud800"], "row 1 .* not valid Unicode"),
        ([1, 2**63], "row 1 does not fit"),
        ([np.int8(1), np.uint64(2**63)], "row 1 does not fit"),
        ([[1, 2]], "row 0 is the list"),
        (np.array([1, 2**63], np.uint64), "row 1 does not fit"),
        (np.array([1.0]), "row 0 is the float"),
        (np.array([True]), "row 0 is the bool"),
        (np.array([1], "M8[ns]"), "row 0 is the datetime64"),
        (np.ma.array([1, 2], mask=[False, True]), "row 1 is null"),
        (np.zeros((2, 2), int), "flat"),
        (pa.array([1, None]), "row 1 is null"),
        (pd.Series([1, None], dtype="Int64"), "row 1"),
    ],
)
def test_unusable_ids_are_refused(ids, message):
    with pytest.raises(InputError, match=message):
        Catalog.empty().coerce_ids(ids)


def test_the_first_id_fixes_the_type_for_good():
    nothing = np.array([], np.int64)
    for first, other in [(["a"], 1), ([0], "a"), ([-5], "a")]:
        emptied = Catalog.restore(*holding(first).removed(np.array([0])).taken(nothing).state())
        assert emptied.rows_of([]).tolist() == []
        with pytest.raises(InputError, match="this index's ids are"):
            emptied.rows_of(other)
    assert Catalog.empty().appended(0, []).rows_of("a").tolist() == [-1]


@pytest.mark.parametrize("name", [int, str])
def test_an_id_that_exists_or_is_given_twice_is_refused(name):
    catalog = holding([name(0), name(1)])
    with pytest.raises(InputError, match="row 1 exists"):
        catalog.appended(2, [name(5), name(1)])
    with pytest.raises(InputError, match="twice, in rows 0 and 2"):
        catalog.appended(3, [name(5), name(6), name(5)])
    with pytest.raises(InputError, match="twice"):
        catalog.appended(2, [name(1), name(1)], replacing=np.array([1, 1]))
    with pytest.raises(InputError, match="twice"):
        catalog.updated(np.array([1, 1]), {"a": [1, 2]})
    with pytest.raises(InputError, match="1 ids for 2 vectors"):
        catalog.appended(2, [name(5)])


def test_default_ids_are_never_reused():
    catalog = Catalog.empty().appended(3).removed(np.array([2])).taken(np.array([0, 1]))
    catalog = Catalog.restore(*catalog.state()).appended(1).appended(1, [10]).appended(1, [-4]).appended(1)
    assert all_ids(catalog) == [0, 1, 3, 10, -4, 11]


def test_default_ids_need_integers_and_room():
    with pytest.raises(InputError, match="pass ids"):
        holding(["a"]).appended(1)
    full = holding([2**63 - 2]).appended(1)
    assert all_ids(full.appended(0))[-1] == 2**63 - 1
    with pytest.raises(InputError, match="no default ids left"):
        full.appended(1)


def test_ids_that_are_row_numbers_are_not_stored():
    _, arrays = Catalog.empty().appended(1000).appended(2, [1000, 1001]).state()
    assert sum(array.nbytes for array in arrays.values()) == 0


def test_the_users_array_is_not_kept():
    ids = np.array([5, 6])
    catalog = holding([1]).appended(2, ids)
    ids[:] = 0
    assert catalog.rows_of([5, 6, 0]).tolist() == [1, 2, -1]
