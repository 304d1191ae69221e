"""Traces of graphs: one small enough to walk on paper, and larger ones against the textbook's walk."""

import json

import numpy as np
import pytest
from oracle import distances, gaussian

import nearish


def lists_of(index):
    lists = {}
    for edge in index.edges().to_pylist():
        lists.setdefault(edge["source"], []).append(edge["target"])
    return lists


def greedy_search(lists, apart, start, beam):
    """Algorithm 1 of the DiskANN paper: the final beam, the nodes expanded in order, and all nodes seen."""
    best, path, seen = [start], [], {start}
    while waiting := [node for node in best if node not in path]:
        path.append(waiting[0])
        new = set(lists.get(waiting[0], ())) - seen
        seen |= new
        best = sorted([*best, *new], key=apart.__getitem__)[:beam]
    return best, path, seen


def test_a_narrow_beam_takes_the_wrong_road(street):
    trace = street.explain([9.5], 1, effort=1)
    assert trace.path.tolist() == ["a", "b", "c", "d"]
    assert trace.path_distances.tolist() == [9.5, 5.5, 3.5, 1.5]
    assert (trace.expanded, trace.evaluated, trace.missing, trace.candidate_fraction) == (4, 5, 1, 5 / 8)
    assert (trace.bytes_read, trace.page_reads) == (5 * 4 + 4 * 8, 2)  # five vectors, and four lists of two slots
    assert (trace.hits.ids.tolist(), trace.recall) == (["d"], 0)
    (miss,) = trace.missed
    assert miss[:4] == ("f", 1, 0.5, "not_reached")
    assert "1 in all; the nearest to the query is 'e', at 12.5" in miss.why


def test_a_wider_beam_or_another_start_finds_it(street):
    wide, moved = street.explain([9.5], 1, effort=5), street.explain([9.5], 1, effort=1, start="e")
    assert (wide.path.tolist(), moved.path.tolist()) == (list("abcdef"), ["e", "f"])
    assert (wide.recall, wide.missed, moved.recall, moved.missing) == (1, [], 1, 0)


def test_nodes_that_no_effort_would_find(street):
    missed = street.explain([20], 2, effort=100).missed
    assert [(miss.id, miss.rank, miss.reason) for miss in missed] == [("g", 1, "no_edge_in"), ("h", 2, "unreachable")]


def test_a_walk_that_dies_is_shown_as_it_is_and_a_search_still_answers(street):
    trace = street.explain([0], 3, effort=48, start="c")
    assert (trace.hits.ids.tolist(), trace.missing, len(trace.steps)) == (["c", "d"], 1, 1)
    assert "ran out of edges" in trace.steps[0].outcome
    assert street.search([0], 7, effort=48).ids.tolist() == list("aebcdfg")


def test_a_start_makes_even_a_small_graph_walk(street):
    assert [step.method for step in street.explain([9.5], 1).steps] == ["exact scan"]
    assert street.explain([9.5], 1, start="b").path[0] == "b"


def test_a_tie_is_no_miss(street):
    trace = street.explain([9], 1, effort=1, among=["d", "f"])
    assert (trace.recall, trace.missed) == (1, [])
    assert street.explain([9], 1, effort=1, start="f").recall == 1


def test_a_trace_for_people_and_for_programs(street):
    trace = street.explain([9.5], 1, effort=1)
    assert "path       'a' (9.5) > 'b' (5.5) > 'c' (3.5) > 'd' (1.5)\n" in str(trace)
    assert "missed     'f' (rank 1, at 0.5): the walk stopped" in str(trace)
    facts = json.loads(json.dumps(trace.to_dict(), allow_nan=False))
    assert (facts["path"], facts["hits"]) == (list("abcd"), {"ids": ["d"], "distances": [1.5]})
    assert (facts["missed"][0]["reason"], facts["steps"][0]["expanded"]) == ("not_reached", 4)
    quick = street.explain([9.5], 1, effort=1, misses=False).to_dict()
    assert quick == trace.to_dict() | {"recall": None, "missed": None}


@pytest.mark.parametrize(
    ("metric", "precision", "dim"),
    [("cosine", "float32", 768), ("cosine", "float16", 768), ("euclidean", "float32", 2100), ("dot", "int8", 40)],
)
def test_vamana_walks_as_the_textbook_does_and_reads_the_pages_of_the_model(metric, precision, dim):
    mixing = gaussian(12, dim, seed=2)
    index = nearish.build(gaussian(500, 12) @ mixing, metric=metric, kind="vamana", precision=precision, degree=12)
    queries = (gaussian(12, 12, seed=1) @ mixing).astype(np.float16 if precision == "float16" else np.float32)
    lists, table = lists_of(index), distances(index.get(range(500)), queries, metric)
    size = {"float32": 4 * dim, "float16": 2 * dim, "int8": dim + 8}[precision]
    for start in (None, 123):
        for trace, apart in zip(index.explain(queries, 5, effort=9, start=start), table, strict=True):
            best, path, seen = greedy_search(lists, apart, start or index.info()["start"], 9)
            assert (trace.path.tolist(), trace.hits.ids.tolist(), trace.evaluated) == (path, best[:5], len(seen))
            assert trace.path_distances == pytest.approx(apart[path], rel=1e-4, abs=1e-4)
            assert {miss.id for miss in trace.missed} == set(apart.argsort()[:5]) - set(best)
            vector_pages = 2 * len(seen) if size > 8192 else len({node // (8192 // size) for node in seen})
            assert trace.page_reads == vector_pages + len({node // (8192 // 48) for node in path})
            assert trace.bytes_read == size * len(seen) + 48 * len(path)


@pytest.mark.parametrize("kind", ["graph", "diskann", "hnsw", "vamana"])
def test_a_walk_follows_edges_from_its_start_and_says_why_it_missed(built, queries, kind):
    index, reasons = built(kind), set()
    lists = lists_of(index)
    for trace in index.explain(queries, effort=10, start=77):
        path, seen = trace.path.tolist(), {77}
        for node in path:
            assert node in seen
            seen.update(lists[node])
        assert (trace.evaluated, trace.expanded, trace.missing) == (len(seen), len(set(path)), 0)
        for miss in trace.missed:
            assert (miss.reason == "misjudged") == (miss.id in seen)
            reasons.add(miss.reason)
    assert "not_reached" in reasons


def test_a_start_must_be_a_node_of_a_graph(built, street, queries):
    with pytest.raises(nearish.InputError, match="start needs a graph, but this index's kind is 'ivf'"):
        built("ivf").explain(queries[0], start=3)
    with pytest.raises(nearish.UnknownIdError, match="'z'"):
        street.explain([0], start="z")
    with pytest.raises(nearish.InputError, match="one item"):
        street.explain([0], start=["a", "b"])
    street.add([[30]], ids=["new"])
    with pytest.raises(nearish.InputError, match="too lately"):
        street.explain([0], start="new")


def test_a_reason_does_not_depend_on_the_queries_before_it():
    rng = np.random.default_rng(0)
    vectors, queries = rng.normal(size=(1500, 8)), rng.normal(size=(150, 8))
    index = nearish.build(vectors, metric="euclidean", kind="hnsw", degree=2, beam=2)
    alone = [index.explain(query, 3, effort=3).missed for query in queries]
    assert {"unreachable", "not_reached"} <= {miss.reason for missed in alone for miss in missed}
    together = [trace.missed for trace in index.explain(queries, 3, effort=3)]
    assert [[miss.reason for miss in each] for each in together] == [[miss.reason for miss in each] for each in alone]
