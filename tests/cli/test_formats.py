"""Tables in, and tables out."""

import csv
import datetime
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearish
from nearish.cli.infiles import read_queries
from nearish.cli.outfiles import write_table
from nearish.readers.tables import read_table


@pytest.fixture
def items(shell, vectors):
    columns = {"sku": [f"s{row}" for row in range(300)], "key": range(1000, 1300), "code": ["x"] * 300}
    table = pa.table(columns | {"text": vectors.tolist(), "image": (-vectors).tolist()})
    parquet.write_table(table, "items.parquet")
    return table


def test_columns_are_chosen_for_every_command(shell, items, vectors):
    assert "'text', 'image'" in shell("build items.parquet -o i.nearish --metric dot").err
    shell.ok("build items.parquet -o i.nearish --metric euclidean --kind exact --vector image --id sku --columns code")
    hits = shell.json("search i.nearish items.parquet --vector image --id key -k 1")
    assert [(hit["query_id"], hit["id"]) for hit in hits] == [(1000 + row, f"s{row}") for row in range(300)]
    assert list(hits[0]) == ["query", "query_id", "rank", "id", "distance", "code"]

    Path("new.csv").write_bytes(f"sku;code;v\n17;1.50;{[9] * 16}\nç;y;\n".encode("cp1252"))
    assert "line 3" in shell("add i.nearish new.csv --id sku --encoding cp1252").err
    assert shell.json("add i.nearish new.csv --id sku --encoding cp1252 --skip-null --upsert")["added"] == 1
    with nearish.open("i.nearish") as index:
        assert index.items("17").to_pylist() == [{"id": "17", "code": "1.50"}]


def test_a_graph_comes_from_a_table_of_edges(shell, items):
    pairs = [(row, (row + step) % 300) for row in range(300) for step in (1, 7)]
    Path("edges.csv").write_text("From;To\n" + "".join(f"{1000 + a};{1000 + b}\n" for a, b in pairs))
    line = "build items.parquet -o i.nearish --metric euclidean --vector text --id sku --columns code --edges edges.csv"
    assert shell.json(line, "--edge-columns", "source=From,target=To", "--key=key", "--start=s5")["start"] == "s5"
    with nearish.open("i.nearish") as index:
        edges = index.edges().to_pydict()
    assert sorted(zip(edges["source"], edges["target"], strict=True)) == sorted((f"s{a}", f"s{b}") for a, b in pairs)
    assert shell(line, "--kind=ivf").status == shell(line, "--edge-columns=from=From").status == 2
    assert shell("build v.npy -o i.nearish --metric dot --key key").status == 2


def test_ivecs_holds_integer_ids_only(shell, shop, vectors):
    shell.ok("build v.npy -o i.nearish --metric euclidean --kind exact")
    shell.ok("search i.nearish v.npy -k 2 -o hits.ivecs")
    written = np.fromfile("hits.ivecs", "<i4")
    assert written.reshape(300, 3)[:, :2].tolist() == [[2, row] for row in range(300)]
    assert "32-bit" in shell("search shop.nearish v.npy -o hits.ivecs").err
    np.testing.assert_array_equal(np.fromfile("hits.ivecs", "<i4"), written)


def test_an_output_inside_a_folder_of_queries_is_refused(shell, shop):
    Path("queries").mkdir()
    Path("q.npy").rename("queries/q.npy")
    assert len(shell.json("search shop.nearish queries -k 1")) == 5
    assert shell("search shop.nearish queries -o queries/q.npy").status == 2


def test_csv_is_safe_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", " @x", "-2", "\tx", 'a,"b"\n', "é", None]
    write_table(pa.table({"=name": texts, "n": [-1.5] * 7, "tags": [["a"]] * 7}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "n", "tags"]
    assert rows == [[text, "-1.5", '["a"]'] for text in ["'=1+1", "' @x", "'-2", "'\tx", 'a,"b"\n', "é", ""]]


def test_json_lines_hold_every_type(tmp_path):
    columns = {
        'a"b': ["plain", 'é"\\\n\x7f', None],
        "x": [1e-30, float("nan"), 2.0],
        "n": [2**62, None, -1],
        "ok": [True, False, None],
        "tags": [["a", None, "é"], [], None],
        "at": [{"x": 1}, None, {"x": None}],
    }
    write_table(pa.table(columns | {"day": [datetime.date(2024, 1, 2)] * 3}), tmp_path / "t.jsonl")
    records = [json.loads(line, parse_constant=pytest.fail) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert pa.Table.from_pylist(records).to_pydict() == columns | {"x": [1e-30, None, 2.0], "day": ["2024-01-02"] * 3}


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_a_table_of_many_batches_reads_back(tmp_path, name):
    times = [datetime.datetime(2024, 1, 2, 3, 4, 5, row, datetime.UTC) for row in range(9000)]
    table = pa.table({"n": range(9000), "time": times, "tags": [[row] * (row % 3) for row in range(9000)]})
    write_table(table, tmp_path / name)
    found = read_table(tmp_path / name).to_pydict()
    assert found | {"tags": [json.loads(str(each)) for each in found["tags"]]} == table.to_pydict()
    write_table(table[:0], tmp_path / name)
    assert len(read_table(tmp_path / name)) == 0


@pytest.mark.parametrize("text", ["n,m\n,\n\n2,3\n", 'n\n""\n2\n'])
def test_an_empty_row_of_attributes_is_an_item(shell, text):
    np.save("v.npy", np.eye(2))
    Path("a.csv").write_text(text)
    shell.ok("build v.npy -o i.nearish --metric dot --attributes a.csv")
    with nearish.open("i.nearish") as index:
        assert index.items()["n"].to_pylist() == [None, 2]


def test_vector_applies_to_a_file_of_queries_that_has_the_column(shell, items, vectors):
    Path("both.csv").write_text("x,y,other\n1,2,[7,8]\n")
    assert read_queries(Path("both.csv"), "x,y").tolist() == [[1, 2]]
    assert read_queries(Path("both.csv"), "embedding").tolist() == [[7, 8]]
    np.savez("q.npz", only=vectors)
    for name, vector in (("v.npy", "embedding"), ("q.npz", "embedding"), ("q.npz", "x,y")):
        np.testing.assert_array_equal(read_queries(Path(name), vector), vectors)
    with pytest.raises(nearish.InputError, match=r"no column 'embedding'.*several vectors"):
        read_queries(Path("items.parquet"), "embedding")
