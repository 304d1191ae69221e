from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearish


def items(path):
    with nearish.open(path) as index:
        return {item.pop("id"): item for item in index.items().to_pylist()}


def test_added_items_follow_the_types_of_the_index(shell, shop):
    Path("new.txt").write_text("1\n2\n3\n4\n5\n")
    Path("new.csv").write_text("brand,price\n" + "7,1\n" * 5)
    assert shell.json("add shop.nearish q.npy --ids new.txt --attributes new.csv")["count"] == 305
    assert items(shop)["3"] == {"price": 1, "brand": "7"}
    assert [hit["id"] for hit in shell.json("search shop.nearish q.npy -k 1")] == list("12345")


def test_upsert_replaces_vectors_and_keeps_attributes(shell, shop):
    np.save("new.npy", ["sku-4", "a", "b", "c", "d"])
    assert "Added 4 items and replaced 1" in shell.ok("add shop.nearish q.npy --ids new.npy --upsert")
    (hit, *_) = shell.json("search shop.nearish q.npy -k 1")
    assert (hit["id"], hit["price"]) == ("sku-4", 4)


def test_default_ids_are_reported(shell, vectors):
    shell.ok("build v.npy -o i.nearish --metric dot")
    assert "ids 300 to 304" in shell.ok("add i.nearish q.npy")
    assert "integer ids" in shell("remove i.nearish 007").err


def test_remove_by_id_by_file_and_by_filter(shell, shop):
    Path("gone.txt").write_text("sku-2\nunknown\n")
    assert shell.json("remove shop.nearish sku-0 sku-1")["removed"] == 2
    assert shell.json("remove shop.nearish --ids gone.txt")["removed"] == 1
    assert shell.json("remove shop.nearish --where", '{"price": {"$gte": 5}}') == {"removed": 295, "count": 2}
    assert list(items(shop)) == ["sku-3", "sku-4"]


@pytest.mark.parametrize("line", ["remove shop.nearish sku-1", "build v.npy -o shop.nearish --metric dot"])
def test_a_second_writer_is_refused(shell, shop, line):
    with nearish.open(shop, write=True):
        assert shell(line).status == 1
    assert "sku-1" in items(shop)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("3\n-1\n", [3, -1]),
        ("007\n8\n", ["007", "8"]),
        ("\ufeffé b\r\nc\r\n\r\n", ["é b", "c"]),
        (f"{2**63}\n1", [str(2**63), "1"]),
    ],
)
def test_ids_come_back_as_written(shell, text, ids):
    np.save("v.npy", np.eye(2))
    Path("ids.txt").write_bytes(text.encode())
    shell.ok("build v.npy -o i.nearish --metric dot --ids ids.txt")
    assert list(items("i.nearish")) == ids


@pytest.mark.parametrize("option", ["ids.npy", "utf-16.txt", "cp1252.txt --encoding cp1252"])
def test_ids_in_other_encodings(shell, option):
    np.save("v.npy", np.eye(2))
    np.save("ids.npy", ["café".encode(), b"tea"])
    for encoding in ("utf-16", "cp1252"):
        Path(f"{encoding}.txt").write_bytes("café\r\ntea\r\n".encode(encoding))
    shell.ok(f"build v.npy -o i.nearish --metric dot --ids {option}")
    assert list(items("i.nearish")) == ["café", "tea"]
    assert shell.json(f"remove i.nearish --ids {option}")["removed"] == 2


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", lambda frame, name: frame.to_csv(name, index=False)),
        ("a.jsonl", lambda frame, name: frame.to_json(name, orient="records", lines=True)),
        ("a.parquet", lambda frame, name: frame.to_parquet(name)),
    ],
)
def test_attributes_come_back_as_written(shell, name, write):
    records = [
        {"zip": "02134", "country": "NA", "price": 0.5, "note": "two\nlines"},
        {"zip": "10001", "country": "US", "price": None, "note": None},
    ]
    np.save("v.npy", np.eye(2))
    write(pd.DataFrame(records), name)
    shell.ok(f"build v.npy -o i.nearish --metric dot --attributes {name}")
    assert list(items("i.nearish").values()) == records


@pytest.mark.parametrize(
    ("option", "name", "contents"),
    [
        ("--ids", "i.txt", b"a\n\nb\n"),
        ("--ids", "i.txt", b"caf\xe9"),
        ("--attributes", "a.csv", b"a,b\n1\n"),
        ("--attributes", "a.jsonl", b"{"),
        ("--attributes", "a.parquet", b"x"),
        ("--attributes", "a.xls", b"x"),
    ],
)
def test_a_bad_side_file_is_named(shell, vectors, option, name, contents):
    Path(name).write_bytes(contents)
    outcome = shell(f"build v.npy -o i.nearish --metric dot {option} {name}")
    assert (outcome.status, name in outcome.err) == (1, True)
