import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import nearish


def nearest_rows(vectors, queries, k):
    return np.linalg.norm(vectors - queries[:, None], axis=2).argsort(axis=1)[:, :k]


def test_search_prints_the_nearest_with_their_attributes(shell, shop, vectors):
    queries = np.load("q.npy")
    hits = shell.json("search shop.nearish q.npy -k 3")
    rows = nearest_rows(vectors, queries, 3).ravel()
    assert [(hit["query"], hit["id"], hit["price"]) for hit in hits] == [
        (position // 3, f"sku-{row}", row) for position, row in enumerate(rows)
    ]
    assert hits[0]["distance"] == pytest.approx(np.linalg.norm(vectors[rows[0]] - queries[0]), rel=1e-5)
    assert f"sku-{rows[0]} " in shell.ok("search shop.nearish q.npy -k 3")


def test_like_leaves_the_item_out_and_obeys_the_filter(shell, shop, vectors):
    hits = shell.json("search shop.nearish --like sku-7 -k 4 --where", '{"price": {"$lt": 30}}')
    assert [hit["price"] for hit in hits] == nearest_rows(vectors[:30], vectors[7:8], 5)[0, 1:].tolist()


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("hits.csv", lambda name: pd.read_csv(name)["id"]),
        ("hits.jsonl", lambda name: pd.read_json(name, lines=True)["id"]),
        ("hits.parquet", lambda name: pd.read_parquet(name)["id"]),
        ("hits.npy", lambda name: np.load(name).ravel()),
    ],
)
def test_hits_go_to_a_file(shell, shop, vectors, name, load):
    assert shell.json(f"search shop.nearish q.npy -k 2 -o {name}")["hits"] == 10
    assert list(load(name)) == [f"sku-{row}" for row in nearest_rows(vectors, np.load("q.npy"), 2).ravel()]


def test_a_long_table_says_that_it_is_cut(shell, shop):
    assert "first 1,000 of 1,500" in shell("search shop.nearish q.npy -k 300").err


def test_settings_reach_the_index(shell, vectors):
    shell.ok("build v.npy -o i.nearish --metric dot --kind graph --precision int8 --recall 0.9 --option degree=64")
    with nearish.open("i.nearish") as index:
        info = index.info()
    assert (info["metric"], info["kind"], info["precision"], info["recall"]) == ("dot", "graph", "int8", 0.9)
    assert info["options"]["degree"] == 64
    assert shell.json("info i.nearish") == info
    assert "degree=64" in shell.ok("info i.nearish")
    assert len(shell.json(f"search i.nearish --like 3 --effort={info['efforts'][0]}")) == 10


def test_hdf5_brings_its_metric_and_test_queries(shell, vectors):
    with h5py.File("set.hdf5", "w") as file:
        file.attrs["distance"] = "angular"
        file["train"], file["test"] = vectors, vectors[[4, 9]] * 3
    assert shell.json("build set.hdf5 -o i.nearish")["metric"] == "cosine"
    assert [hit["id"] for hit in shell.json("search i.nearish set.hdf5 -k 1 --exact")] == [4, 9]


def test_verify_finds_a_changed_byte(shell, shop):
    assert shell.json("verify shop.nearish")["ok"]
    contents = bytearray(shop.read_bytes())
    contents[len(contents) // 2] ^= 1
    shop.write_bytes(contents)
    outcome = shell("verify shop.nearish")
    assert (outcome.status, "damaged" in outcome.err) == (1, True)


def test_users_text_is_shown_and_never_interpreted(shell):
    ids = ["[red]x[/bold]", "\x1b[2Jy", ":smile:"]
    nearish.build(np.eye(3), metric="dot", ids=ids, attributes={"[b]": [1.0, np.inf, 2.0]}).save("i.nearish")
    np.save("q.npy", np.array([3, 2, 1]))
    shown = shell.ok("search i.nearish q.npy")
    assert all(text in shown for text in ("[red]x[/bold]", "\\x1b[2Jy", ":smile:", "[b]"))
    assert [hit["id"] for hit in shell.json("search i.nearish q.npy")] == ids


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("build v.npy -o i.nearish", 2, "--metric"),
        ("build v.npy -o i.nearish --metric manhattan", 2, "cosine"),
        ("build v.npy -o i.nearish --metric dot --kind tree", 2, "graph"),
        ("build v.npy -o i.nearish --metric dot --option seed=1", 2, "--option"),
        ("build v.npy -o i.nearish --metric dot --option colour=red", 1, "colour"),
        ("build v.npy -o ./v.npy --metric dot", 2, "input"),
        ("build v.npy -o q.npy --metric dot", 2, "vector"),
        ("build v.npy -o ids.txt --metric dot --ids ids.txt", 2, "input"),
        ("build v.npy -o no/i.nearish --metric dot", 1, "does not exist"),
        ("build missing.npy -o i.nearish --metric dot", 1, "missing.npy"),
        ("build nan.npy -o shop.nearish --metric dot", 1, "row 17"),
        ("build q.npy -o i.nearish --metric dot --ids ids.txt", 1, "300"),
        ("search shop.nearish", 2, "--like"),
        ("search shop.nearish q.npy --like sku-1", 2, "--like"),
        ("search shop.nearish q.npy -k 0", 2, "-k"),
        ("search shop.nearish q.npy --exact --recall 0.9", 2, "--exact"),
        ("search shop.nearish q.npy -o q.npy", 2, "input"),
        ("search shop.nearish q.npy -o hits.xls", 2, ".csv"),
        ("search shop.nearish q.npy --where price<3", 2, "JSON"),
        ('search shop.nearish q.npy --where {"price":1,"price":2}', 2, "twice"),
        ('search shop.nearish q.npy --where {"size":1}', 1, "size"),
        ("search shop.nearish nan.npy", 1, "17"),
        ("search shop.nearish --like sku-999", 1, "sku-999"),
        ("search v.npy q.npy", 1, "v.npy"),
        ("add shop.nearish v.npy --ids ids.txt", 1, "sku-0"),
        ("add shop.nearish v.npy --upsert", 2, "--ids"),
        ("remove shop.nearish", 2, "--where"),
        ("remove shop.nearish --where {}", 2, "--where"),
        ("info missing.nearish", 1, "missing.nearish"),
        ("bench nan.npy --metric dot", 1, "row 17"),
        ("bench q.npy --metric dot", 1, "at least"),
        ("bench v.npy --metric dot --plot curve.doc", 2, ".png"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(shell, shop, vectors, line, status, message):
    def contents():
        return {path.name: path.read_bytes() for path in Path().iterdir() if not path.name.endswith("-lock")}

    vectors[17, 3] = np.nan
    np.save("nan.npy", vectors)
    before = contents()
    outcome = shell(line)
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err
    assert contents() == before


def test_it_runs_as_a_module(shop):
    command = [sys.executable, "-m", "nearish", "info", shop, "--json"]
    assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["count"] == 300


def test_warmup_names_the_kinds(shell):
    assert shell.json("warmup --kinds exact")["kinds"] == ["exact"]
