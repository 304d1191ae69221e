import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearish


@pytest.fixture
def graph(shell, vectors):
    ids = [f"sku-{row}\x1b[0m" if row == 9 else f"sku-{row}" for row in range(300)]
    index = nearish.build(vectors, metric="cosine", kind="vamana", ids=ids, degree=4, attributes={"n": range(300)})
    index.save("graph.nearish")
    return index


def test_explain_gives_the_traces_of_the_library(shell, graph):
    traces = graph.explain(np.load("q.npy"), 3, effort=4, start="sku-7", where={"n": {"$gt": 2}})
    line = 'explain graph.nearish q.npy -k 3 --effort 4 --start sku-7 --where {"n":{"$gt":2}}'
    assert shell.json(line) == [{"query": row} | trace.to_dict() for row, trace in enumerate(traces)]
    assert shell.ok(f"{line} --row 2") == f"{traces[2]}\n"
    assert shell.ok(line).splitlines()[-1].split()[:4] == [
        "mean",
        "of",
        "5",
        f"{np.mean([t.recall for t in traces]):.3f}",
    ]
    assert "recall" not in shell.ok(f"{line} --no-misses")


def test_explain_leaves_a_stored_item_out_of_its_own_hits_and_prints_ids_as_text(shell, graph):
    (trace,) = shell.json("explain graph.nearish --like sku-3 --effort 20")
    assert (trace["query"], trace["hits"]["ids"]) == ("sku-3", graph.similar("sku-3", effort=20).ids.tolist())
    shown = shell.ok("explain graph.nearish --like sku-3 --start", "sku-9\x1b[0m")
    assert "\x1b" not in shown and r"'sku-9\x1b[0m'" in shown


def test_edges_are_shown_or_written_and_open_again(shell, graph, vectors):
    edges = graph.edges()
    assert pa.Table.from_pylist(shell.json("edges graph.nearish"), edges.schema) == edges
    assert shell.ok("edges graph.nearish").splitlines()[2].split()[:3] == ["sku-0", edges["target"][0].as_py(), "1"]
    assert shell.json("edges graph.nearish -o e.parquet") == {"path": "e.parquet", "edges": len(edges)}
    assert parquet.read_table("e.parquet") == edges
    shell.ok("edges graph.nearish -o e.csv")
    assert nearish.from_edges("e.csv", vectors, metric="cosine", ids=graph.graph().ids).edges() == edges


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("explain shop.nearish", 2, "either"),
        ("explain shop.nearish q.npy --row 5", 1, "no row 5"),
        ("explain shop.nearish q.npy --start sku-1", 1, "needs a graph"),
        ("edges shop.nearish", 1, "needs a graph"),
        ("edges shop.nearish -o e.npy", 2, "must end in"),
    ],
)
def test_wrong_use_is_named(shell, shop, line, status, message):
    outcome = shell(line)
    assert (outcome.status, message in outcome.err) == (status, True)
