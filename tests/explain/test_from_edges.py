"""Graphs from elsewhere."""

import numpy as np
import pyarrow as pa
import pytest
from oracle import assert_recall, distances, gaussian
from pyarrow import csv, parquet

import nearish

COLUMNS = {"source": "FromEmbeddingID", "target": "ToEmbeddingID", "rank": "NeighborRank", "distance": "SourceDistance"}
SQUARE = np.array([[0, 0], [3, 0], [3, 4], [0, 4]])


@pytest.fixture(scope="module")
def export():
    """A graph as a database would export it: in no order, by a row key that is not the business id."""
    vectors, rng = gaussian(200, 16), np.random.default_rng(0)
    ids, keys = 5000 + np.arange(200), 1 + rng.permutation(200)
    index = nearish.build(vectors, metric="cosine", kind="vamana", ids=ids, degree=8)
    edges = index.edges().to_pandas().sample(frac=1, random_state=0).reset_index(drop=True)
    for end in ("source", "target"):
        edges[end] = keys[edges[end] - 5000]
    return index, vectors, ids, keys, edges.rename(columns=COLUMNS)


@pytest.mark.parametrize("form", ["frame", "edges.parquet", "edges.csv"])
def test_an_export_opens_as_the_graph_it_came_from(export, form, tmp_path):
    index, vectors, ids, keys, edges = export
    if form != "frame":
        (csv.write_csv if form.endswith("csv") else parquet.write_table)(pa.table(edges), tmp_path / form)
        edges = tmp_path / form
    settings = {"metric": "cosine", "ids": ids, "columns": COLUMNS, "attributes": {"embedding_id": keys}}
    nearish.from_edges(edges, vectors, keys="embedding_id", path=tmp_path / "graph.nearish", **settings).close()
    with nearish.open(tmp_path / "graph.nearish") as opened:
        assert opened.edges() == index.edges()
        assert (opened.info()["kind"], opened.info()["why"]) == ("vamana", "its edges were given")
        query = gaussian(1, 16, seed=1)[0]
        assert opened.explain(query, effort=12).to_dict() == index.explain(query, effort=12).to_dict()


@pytest.mark.parametrize("precision", ["float32", "float16", "int8"])
def test_the_distances_catch_a_wrong_mapping_but_allow_for_rounding(export, precision):
    _, vectors, ids, keys, edges = export
    settings = {"metric": "cosine", "ids": ids, "columns": COLUMNS, "precision": precision}
    assert len(nearish.from_edges(edges, vectors, keys=keys, tolerance=1e-4, **settings)) == 200
    swapped = keys[[1, 0, *range(2, 200)]]
    for wrong in ({"keys": np.sort(keys)}, {"keys": swapped}, {"keys": keys, "metric": "euclidean"}):
        with pytest.raises(nearish.InputError, match=r"the edge in row \d+, from \d+ to \d+, has the distance"):
            nearish.from_edges(edges, vectors, **settings | wrong)
    unchecked = settings | {"columns": COLUMNS | {"distance": None}}
    assert len(nearish.from_edges(edges, vectors, keys=swapped, **unchecked).edges()) == len(edges)


def test_lists_are_ordered_by_rank_or_else_by_distance_or_else_as_given():
    edges = {"source": [0, 0, 0], "target": [2, 1, 3], "distance": [5, 3, 4], "rank": [10, 30, 0]}
    for count, order in ((4, [3, 2, 1]), (3, [1, 3, 2]), (2, [2, 1, 3])):
        index = nearish.from_edges(dict(list(edges.items())[:count]), SQUARE, metric="euclidean")
        assert index.edges().select(["target", "rank"]).to_pydict() == {"target": order, "rank": [1, 2, 3]}


def test_with_most_lists_missing_walks_die_but_searches_keep_the_recall(built, items):
    edges = built("vamana").edges().to_pandas()
    index = nearish.from_edges(edges[edges["source"] % 20 == 1], items, metric="euclidean")
    queries = gaussian(100, 24, seed=5)
    traces = index.explain(queries, effort=48)
    assert index.info()["start"] % 20 == 1
    assert all(trace.missing == np.count_nonzero(trace.path % 20 != 1) > 0.8 * trace.expanded for trace in traces)
    assert np.mean([trace.recall for trace in traces]) < 0.5
    assert_recall(index.search(queries).ids, distances(items, queries, "euclidean"))


def test_it_is_measured_and_can_be_changed_like_any_index(built, items):
    index = nearish.from_edges(built("vamana").edges(), items, metric="euclidean")
    added, queries = gaussian(100, 24, seed=6), gaussian(100, 24, seed=5)
    index.add(added)
    assert index.graph().listed.all() and index.explain(queries[0]).steps[0].method == "walk"
    assert_recall(index.search(queries).ids, distances(np.vstack([items, added]), queries, "euclidean"))


@pytest.mark.parametrize(
    ("edges", "settings", "message"),
    [
        ({"from": [0], "target": [1]}, {}, r"one column named 'source', but have \['from', 'target'\]"),
        ({"source": [0], "target": [1]}, {"columns": {"rank": "Rank"}}, "one column named 'Rank'"),
        ({"source": [0], "target": [1]}, {"columns": {"From": "source"}}, "columns must map some of source"),
        ({"source": [0, 1], "target": [1, 9]}, {}, "row 1 has the target 9, which names no vector.*keys"),
        ({"source": [0, None], "target": [1, 2]}, {}, "row 1 has no source"),
        ({"source": ["x"], "target": ["y"]}, {}, "source of each edge must be of type int64"),
        ({"source": [0.5], "target": [1]}, {}, "source of each edge must be of type int64"),
        ({"source": [0, 1, 0], "target": [1, 2, 1]}, {}, "row 2, from 0 to 1, repeats row 0"),
        ({"source": [0], "target": [1], "distance": [np.nan]}, {}, "row 0 has the distance nan"),
        ({"source": [0], "target": [1], "distance": [9]}, {}, "distance 9, but those vectors are 3 apart"),
        ({"source": [0] * 257, "target": [1] * 257}, {}, "source 0 has 257 edges"),
        ({"source": [], "target": []}, {}, "no rows"),
        ({"source": [0], "target": [1]}, {"keys": [0, 1, 2]}, "3 keys for 4 vectors"),
        ({"source": [0], "target": [1]}, {"keys": [0, 1, 1, 2]}, "keys must be like ids.*twice"),
        ({"source": [0], "target": [1]}, {"keys": "row"}, "keys names the attribute 'row'"),
        ({"source": [0], "target": [1]}, {"start": 7}, "no item with the id 7"),
        (7, {}, "edges must be a table"),
        ([(0, 1)], {}, "edges"),
    ],
)
def test_a_faulty_table_is_refused_and_no_file_is_left(edges, settings, message, tmp_path):
    with pytest.raises(nearish.NearishError, match=message):
        nearish.from_edges(edges, SQUARE, metric="euclidean", path=tmp_path / "graph.nearish", **settings)
    assert not (tmp_path / "graph.nearish").exists()


def test_ids_that_look_like_numbers_stay_text(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n007,7\n7,1.50\n1.50,1e3\n")
    index = nearish.from_edges(tmp_path / "edges.csv", SQUARE, metric="euclidean", ids=["7", "007", "1e3", "1.50"])
    assert index.edges().select([0, 1]).to_pydict() == {"source": ["7", "007", "1.50"], "target": ["1.50", "7", "1e3"]}
