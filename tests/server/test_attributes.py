"""Attributes of every type go out and come back, and their size is bounded both ways."""

import datetime
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from server.shop import DIM, VECTOR, VECTORS, ask, b64, refused

import nearish

DAY, NOON = datetime.date(2024, 1, 5), datetime.datetime(2024, 1, 5, 12, 0, 0, 250)
TYPED = pa.table(
    {
        "day": [DAY, datetime.date(1, 1, 1), None],
        "naive": [NOON, datetime.datetime(1969, 1, 1), None],
        "zoned": pa.array([1, 1_720_000_000_000_000, None], pa.timestamp("us", "Europe/Oslo")),
        "fine": pa.array([1, -1_000_000_007, None], pa.timestamp("ns")),
        "fine zoned": pa.array([[1, None], [], None], pa.list_(pa.timestamp("ns", "+05:30"))),
        "time": pa.array([0, 86_399, None], pa.time32("s")),
        "fine time": pa.array([1, 10**13, None], pa.time64("ns")),
        "span": pa.array([-1500, 10**9, None], pa.duration("ms")),
        "fine span": pa.array([-1, 10**15 + 1, None], pa.duration("ns")),
        "price": pa.array([Decimal("1234567890123456789012345678901234.56"), Decimal("-0.10"), None]),
        "blob": [b"\xff\x00", b"", None],
        "digest": pa.array([b"\xff\x00", b"ab", None], pa.binary(2)),
        "key": pa.array([uuid.UUID(int=7).bytes, bytes(16), None], pa.uuid()),
        "days": [[DAY, None], [DAY, DAY], None],
        "offer": pa.array(
            [{"until": [DAY], "share": 0.1, "note": None}, {"until": None, "share": None, "note": None}, None],
            pa.struct({"until": pa.list_(pa.date32()), "share": pa.float32(), "note": pa.string()}),
        ),
        "label": ["2024-01-05", "", None],
    }
)


@pytest.fixture(scope="module")
def typed(start, tmp_path_factory):
    """Bodies of 1 MB, and so answers of 4."""
    path = tmp_path_factory.mktemp("typed") / "typed.nearish"
    nearish.build(VECTORS[:3], metric="euclidean", kind="exact", ids=list("abc"), attributes=TYPED, path=path).close()
    with start(path, "--write", "--max-body", "1") as client:
        client.path = path
        yield client


@pytest.mark.parametrize("ids", ["abc", "a", "b", "c"])
@pytest.mark.parametrize("as_columns", [False, True])
def test_what_get_gives_upsert_takes(typed, ids, as_columns):
    got = ask(typed, "/get", ids=list(ids))
    if as_columns:
        got["attributes"] = {name: [each[name] for each in got["attributes"]] for name in TYPED.column_names}
    copies = [f"{id} of {ids} {as_columns}" for id in ids]
    assert ask(typed, "/upsert", **got | {"ids": copies}) == {"upserted": len(ids)}
    with nearish.open(typed.path) as index:
        assert index.items(copies).drop_columns("id").equals(index.items(list(ids)).drop_columns("id"))


def test_a_lone_text_is_read_for_every_item(typed):
    ask(typed, "/upsert", ids=["d", "e"], vectors=[VECTOR] * 2, attributes={"day": "2030-02-03", "price": 3})
    got = ask(typed, "/get", ids=["d", "e"], attributes=["day", "price"])
    assert got["attributes"] == [{"day": "2030-02-03", "price": "3.00"}] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("day", "2024-02-30"),
        ("day", "2024-01-05T12:00"),
        ("naive", "2024-01-05T12:00Z"),
        ("naive", "2024-01-05T12:00:00.0000001"),
        ("zoned", "2024-01-05T12:00"),
        ("zoned", "0001-01-01T00:00+05:00"),
        ("fine", "9999-01-01"),
        ("time", "12:00:00.5"),
        ("time", "12:00:00Z"),
        ("span", "a while"),
        ("price", "0.001"),
        ("price", "1e999999999"),
        ("price", "NaN"),
        ("blob", "!"),
        ("digest", "YWJj"),
        ("key", "7"),
        ("days", ["2024-01-05", "2024-01-06", "soon"]),
        ("offer", {"until": ["soon"]}),
        ("offer", {"colour": "red"}),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_its_row(typed, name, value):
    items = [{}, {name: None}, {name: value}, {name: None}]
    response = typed.post("/upsert", json={"ids": list("wxyz"), "vectors": [VECTOR] * 4, "attributes": items})
    refused(response, 422, "in row 2")
    refused(response, 422, repr(name))
    refused(typed.post("/get", json={"ids": ["w"]}), 404, "no item")


def test_only_the_chosen_attributes_count_against_an_answers_size(typed):
    far = [50.0] * DIM
    ask(typed, "/upsert", ids=["long"], vectors=[far], attributes={"label": "x" * 900_000, "day": "2024-01-05"})
    for path, message in (
        ("/get", {"ids": ["long"] * 5}),
        ("/search", {"vectors": [far] * 5, "k": 1}),
        ("/similar", {"ids": ["a"] * 5, "among": ["long"]}),
    ):
        for attributes in (True, ["label"]):
            refused(typed.post(path, json=message | {"attributes": attributes}), 422, "the limit is 4,000,000")
        assert (
            np.ravel(ask(typed, path, **message, attributes=["day"])["attributes"]).tolist()
            == [{"day": "2024-01-05"}] * 5
        )
    assert len(ask(typed, "/get", ids=["long"] * 4)["attributes"]) == 4


def test_long_ids_count_against_an_answers_size(typed):
    far = [-50.0] * DIM
    ask(typed, "/upsert", ids=["x" * 900_000], vectors=[far])
    for more in ({}, {"attributes": ["day"]}, {"exclude": [[]] * 5}):
        refused(typed.post("/search", json={"vectors": [far] * 5, "k": 1} | more), 422, "the limit is 4,000,000")


def test_get_pairs_each_vector_with_its_own_attributes_under_writes(typed):
    def write(number):
        ask(typed, "/upsert", ids=["busy"], vectors=b64(np.full(DIM, number / 64)), attributes={"label": str(number)})

    write(0)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [write(number) for number in range(40)])
        done = False
        while not done:
            done, got = writing.done(), ask(typed, "/get", ids=["busy"], attributes=["label"])
            assert got["vectors"][0][0] * 64 == int(got["attributes"][0]["label"])
        writing.result()
