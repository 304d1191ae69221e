"""Attributes: the forms they come in, and the casts that are made or refused."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearish
from nearish.catalog import Catalog, coerce_attributes, pack_change, unpack_change
from nearish.errors import DamagedFileError, InputError

NOON = datetime(2024, 5, 1, 12)
COLUMNS = {
    "count": [1, 2**62, -3],
    "price": [1.5, None, -2.0],
    "brand": ["acme", None, ""],
    "sale": [True, False, None],
    "seen": [NOON, None, NOON],
    "sent": [None, NOON.replace(tzinfo=UTC), None],
    "day": [NOON.date(), None, date(1900, 1, 1)],
    "cost": [Decimal("19.99"), None, Decimal("0.10")],
    "tags": [["a", "b"], [], None],
    "grid": [[[1], [2, 3]], None, []],
    "blob": [b"\xff", None, b""],
    "none": [None, None, None],
}


def records(columns):
    return [{name: values[row] for name, values in columns.items() if values[row] is not None} for row in range(3)]


def stored(catalog):
    return catalog.table(np.arange(catalog.rows)).drop_columns("id").to_pydict()


def added(*batches):
    catalog = Catalog.empty()
    for values in batches:
        catalog = catalog.appended(len(values), None, {"a": values})
    return catalog


def chunks(columns):
    return pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]])


@pytest.mark.parametrize("form", [dict, records, pa.table, pa.record_batch, chunks, pd.DataFrame, pl.DataFrame])
def test_every_form_survives_the_log_and_a_file(form):
    ids, attributes = unpack_change(pack_change(np.array(["x", "y", "z"], object), coerce_attributes(form(COLUMNS), 3)))
    catalog = Catalog.restore(*Catalog.empty().appended(3, ids, attributes).state())
    assert {"none": [None] * 3} | stored(catalog) == COLUMNS
    assert catalog.table(np.array([2, 0, 2]))["id"].to_pylist() == ["z", "x", "z"]
    assert catalog.table(np.array([], np.int64)).num_rows == 0


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([1.5, np.nan]), [1.5, None]),
        (pa.array([1.5, np.nan]), [1.5, None]),
        (np.arange(4, dtype=">i2")[::2], [0, 2]),
        (np.array([1, 2**64 - 1], np.uint64), [1, 2**64 - 1]),
        (np.array([0.5, 1], np.float16), [0.5, 1]),
        (np.array(["a", "bc"]), ["a", "bc"]),
        (np.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (np.zeros((2, 0)), [[], []]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.array(["2024-05-01T12", "NaT"], "M8[h]"), [NOON, None]),
        ([np.datetime64("2024-05-01T12:00"), None], [NOON, None]),
        ([pd.Timestamp(1), pd.NaT], [pd.Timestamp(1), None]),
        (["a", float("nan"), pd.NA], ["a", None, None]),
        ([("a",), {"b"}, np.array(["c"]), np.array([])], [["a"], ["b"], ["c"], []]),
        ([{"x": 1}, None], [{"x": 1}, None]),
        (range(2), [0, 1]),
        (pd.Series(["a", None], dtype="category", index=[7, 3]), ["a", None]),
        (pd.Categorical(["a", None]), ["a", None]),
        (pd.Series([2**62 + 1, None], dtype="Int64"), [2**62 + 1, None]),
        (pd.array([2**62 + 1, None], dtype="Int64"), [2**62 + 1, None]),
        (pd.Index([3, 4]), [3, 4]),
        (pl.Series(["a", None], dtype=pl.Categorical), ["a", None]),
        (pl.Series([[1, 2], None], dtype=pl.Array(pl.Int8, 2)), [[1, 2], None]),
        (pl.Series([["a"], None], dtype=pl.List(pl.Categorical)), [["a"], None]),
        (pl.Series([{"x": "a"}, None]), [{"x": "a"}, None]),
        (pa.array([["a"], None, ["b", "c"]])[1:], [None, ["b", "c"]]),
    ],
)
def test_columns_of_other_libraries(values, expected):
    assert stored(added(values, values)) == {"a": expected * 2}


def test_a_single_value_stands_for_every_item():
    catalog = Catalog.empty().appended(2, None, {"brand": "acme", "price": np.float32(3), "note": None})
    assert stored(catalog) == {"brand": ["acme"] * 2, "price": [3, 3], "note": [None] * 2}


@pytest.mark.parametrize("wrap", [np.asarray, pa.array, lambda values: pd.Series(values, copy=False)])
def test_the_users_memory_is_not_kept(wrap):
    values = np.array([1, 2])
    catalog = added(wrap(values))
    values[:] = 0
    assert stored(catalog) == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([1], [2.0, None]),
        ([1.5], [2, 2**60]),
        (np.array([1], np.int8), [2**40]),
        ([None], ["a"]),
        (["a"], [None]),
        ([float("nan")], ["a"]),
        ([[], None], [["a"]]),
        ([[]], [None]),
        ([["a"]], [[], None]),
        ([[1.5]], [None, [1, 2], []]),
        ([Decimal("1.50")], [100, Decimal("12345.5")]),
        (np.array([NOON], "M8[s]"), [NOON.replace(microsecond=1)]),
        ([NOON.replace(tzinfo=UTC)], [datetime.fromisoformat("2024-05-01T12:00+02:00")]),
    ],
)
def test_later_values_are_cast_when_nothing_is_lost(first, later):
    assert stored(added(first, later))["a"][len(first) :] == later


def test_a_float32_column_takes_a_float_that_it_prints_back():
    assert stored(added(np.float32([1]), [19.99]))["a"] == [1, np.float32(19.99)]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([1], [1.0, 2.5, 3.5]),
        ([1], [1.0, float("inf")]),
        ([1], np.array([1, 2**63], np.uint64)),
        ([1.5], [1, 2**53 + 1]),
        (np.float32([1]), [0.5, 0.1234567891]),
        (np.float32([1]), [0.5, 1e300]),
        ([1], [None, "1"]),
        ([1], [None, True]),
        (["a"], [None, 1]),
        (["a"], [None, ["a"]]),
        ([[]], [None, "a"]),
        ([[1]], [[1], [2, 2.5]]),
        ([Decimal("1.5")], [Decimal("1.50"), Decimal("1.55")]),
        ([NOON], [None, NOON.replace(tzinfo=UTC)]),
        ([NOON], [pd.Timestamp(0), pd.Timestamp(1)]),
        ([NOON.date()], [None, NOON]),
    ],
)
def test_a_lossy_cast_is_refused_by_row(first, later):
    with pytest.raises(InputError, match=r"'a' .* in row 1"):
        added(first, later)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"a": [1, "x"]}, "1 in row 0 with 'x' in row 1"),
        ({"a": [1.5, True]}, "mixes"),
        ({"a": ["x", b"x"]}, "mixes"),
        ({"a": [NOON.date(), NOON]}, "mixes"),
        ({"a": [NOON, NOON.replace(tzinfo=UTC)]}, "mixes"),
        ([{}, {"a": [1, "x"]}], "in row 1 with 'x' in row 1"),
        ({"a": [0.5, 2**53 + 1]}, "'a' cannot be stored"),
        ({"a": [1, 2**64]}, "beyond 64 bits"),
        ({"a": [object(), None]}, "'a' cannot be stored"),
        ({"a": ["\ud800", None]}, "'a' cannot be stored"),
        ({"a": [1]}, "1 values for 2 items"),
        ({"a": {1, 2}}, "is a set"),
        ({"$a": [1, 2]}, "rename"),
        ({1: [1, 2]}, "rename"),
        ({"id": [5, 6]}, "pass it as ids"),
        (pa.table([[1, 2], [3, 4]], names=["a", "a"]), "two attributes"),
        ([{"a": 1}], "for 1 items"),
        ([{"a": 1}, 5], "row 1"),
        ([dict.fromkeys(map(str, range(5000))), {}], "at most 4096"),
        ("text", "must be a dict of columns"),
    ],
)
def test_unusable_attributes_are_refused(attributes, message):
    with pytest.raises(InputError, match=message):
        Catalog.empty().appended(2, None, attributes)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InputError, match="nested"):
        added([loop])


def test_an_id_column_that_repeats_the_ids_is_dropped():
    frame = pd.DataFrame({"id": ["x", "y"], "a": [1, 2]})
    assert Catalog.empty().appended(2, frame["id"], frame).names == ("a",)


def test_a_key_left_out_keeps_its_value_and_none_clears_it():
    catalog = Catalog.empty().appended(3, None, {"a": [1, 2, 3], "b": ["x", "y", "z"]})
    _, change = unpack_change(pack_change(None, coerce_attributes([{"a": None}, {"b": "w", "c": True}], 2)))
    rows = np.array([2, 0])
    expected = {"id": [2, 0], "a": [None, 1], "b": ["z", "w"], "c": [None, True]}
    for changed in catalog.updated(rows, change), catalog.appended(2, [2, 0], change, replacing=rows):
        assert changed.table(changed.rows_of([2, 0])).to_pydict() == expected


@pytest.mark.parametrize(
    ("facts", "arrays"),
    [
        ({"rows": 3}, {}),
        ({"next_id": "7"}, {}),
        ({"attributes": None}, {}),
        ({}, {"removed": np.array([2])}),
        ({}, {"ids": np.frombuffer(b'["a"', np.uint8)}),
        ({}, {"ids": np.frombuffer(b"[1,2]", np.uint8)}),
        ({}, {"attributes": np.zeros(64, np.uint8)}),
        ({}, {"attributes": added([1, 2, 3]).state()[1]["attributes"]}),
    ],
)
def test_an_inconsistent_state_is_damage(facts, arrays):
    meta, sound = Catalog.empty().appended(2, ["x", "y"], {"a": [1, 2]}).state()
    with pytest.raises(DamagedFileError, match="damaged"):
        stored(Catalog.restore(meta | facts, sound | arrays))


def test_dicts_come_back_and_have_limits():
    values = [{"a": 1, "b": {"c": ["x"]}}, None, {"a": None, "b": None}]
    index = nearish.build(np.eye(3), metric="dot", attributes={"d": values})
    assert index.items()["d"].to_pylist() == values
    endless = {}
    endless["again"] = endless
    for wrong, cause in (endless, "nested more than"), (dict.fromkeys(map(str, range(300)), 1), "300 keys"):
        with pytest.raises(nearish.InputError, match=cause):
            index.add([1, 2, 3], attributes=[{"e": wrong}])


def test_the_limit_on_sparse_dicts_is_for_the_whole_call():
    def columns(value):
        return {name: [value] for name in "abc"}

    wide = dict.fromkeys(map(str, range(256)), True)
    catalog = Catalog.empty().appended(1, None, columns([wide, *[{}] * 40_000]))
    with pytest.raises(InputError, match=r"'c'.*50,001 dicts.*beside 25,600,512"):
        catalog.appended(1, None, columns([wide, *[{}] * 50_000]))
    for narrow in {"0": True}, None:  # they would get the keys that their columns have
        with pytest.raises(InputError, match=r"'c'.*38,400,000 places"):
            catalog.appended(1, None, columns([narrow] * 50_000))
        assert catalog.appended(1, None, columns([narrow] * 40_000)).rows == 2


def test_the_limits_on_dicts_are_for_the_whole_column():
    def stored(values):
        return nearish.build(np.ones((len(values), 1)), metric="dot", attributes={"d": values}).items()["d"].to_pylist()

    values = [{f"k{row % 16}": [{f"k{row // 16}": row}]} for row in range(16 * 16)]
    with pytest.raises(nearish.InputError, match=r"'d'.*272 keys"):
        stored(values)
    inner = dict.fromkeys(f"k{number}" for number in range(15))
    assert stored(values[:240])[35] == inner | {"k15": None, "k3": [inner | {"k2": 35}]}
    with pytest.raises(nearish.InputError, match="only 250 values"):
        stored([[dict.fromkeys(map(str, range(250)), 1), *[{}] * 140_000]])
    with pytest.raises(nearish.InputError, match="1 in row 1 with 'x' in row 3"):
        stored([None, {"a": {"b": 1}}, {}, {"a": {"b": "x"}}])
