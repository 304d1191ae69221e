"""Every figure, on the two graphs of six points in conftest.py. The query is at 25.5: between 2 and 3."""

import json

import pytest
from pytest import approx

import nearish


@pytest.fixture(scope="module")
def facts(line):
    return nearish.compare(*line(), [25.5], k=1, effort=1).to_dict()


def chosen(record, keys):
    return [record[key] for key in keys.split()]


def test_size(facts):
    common = {"nodes": 6, "sources": 6, "edges": 11, "destinations": 5, "mean_degree": 11 / 6, "unreachable": 1}
    in_degree = {"mean": 11 / 6, "least": 0, "greatest": 3, "zero": 1}
    assert facts["size"] == {side: common | {"in_degree": in_degree} for side in "ab"}


def test_overlap(facts):
    overlap = facts["overlap"]
    assert overlap["shared"] == {"mean": 1.5, "least": 1, "greatest": 2}
    assert overlap["jaccard"] == approx({"mean": 0.75, "least": 1 / 3, "greatest": 1})
    assert chosen(overlap, "sources identical") == [6, 3]
    assert {bin: count for bin, count in enumerate(overlap["histogram"]) if count} == {6: 1, 10: 1, 13: 1, 19: 3}
    assert [node["id"] for node in overlap["least_alike"]] == [3, 4, 1]


def test_start_neighbourhoods(facts):
    keys = "id degree_a degree_b shared jaccard same_rank mean_movement largest_movement"
    found = [chosen(node, keys) for node in facts["start_neighbourhoods"]]
    assert found == [[0, 2, 2, 2, 1, 0, 1, 1], [1, 3, 2, 2, 2 / 3, 1, 1, 2]]


def test_edge_distances(facts):
    keys = "edges mean_difference largest_difference mean_relative_difference"
    assert chosen(facts["edge_distances"], keys) == approx([9, 8 / 9, 2, 0.7 / 9])


def test_ranking(facts):
    keys = "id candidates same_rank mean_rank_difference largest_rank_difference mean_distance_difference"
    assert [chosen(node, keys) for node in facts["ranking"]["starts"]] == [
        [0, 2, 2, 0, 0, 1],
        [1, 3, 1, 2 / 3, 1, 2 / 3],
    ]
    keys = "occurrences same_rank same_rank_share nodes identical_nodes largest_displacement"
    assert chosen(facts["ranking"]["neighbourhoods"], keys) == [9, 7, 7 / 9, 6, 5, 1]


def test_traversal(facts):
    walks = facts["traversal"]["walks"]
    assert [(walk["graph"], walk["start"]["id"]) for walk in walks] == [("a", 0), ("a", 1), ("b", 0), ("b", 1)]
    counts = [chosen(walk, "expanded evaluated missing page_reads recall") for walk in walks]
    assert counts == [[3, 5, 0, 2, 1], [2, 5, 0, 2, 1], [2, 4, 0, 2, 1], [2, 3, 0, 2, 1]]
    distances = [walk["distance_by_hop"]["first"] for walk in walks]
    assert distances == [[25.5, 5.5, 4.5], [15.5, 4.5], [25.5, 3.5], [15.5, 3.5]]
    assert [chosen(paths, "same_path_share earliest_hop") for paths in facts["traversal"]["parting"]] == [
        [0, 2],
        [0, 1],
    ]


def test_effects(facts):
    # Evaluated from starts 0 and 1: a's edges 5, 5 by a's vectors and 4, 4 by b's; b's edges 6, 5 and 4, 3.
    effects = facts["verdict"]["effects"]["evaluated"]
    assert [effects[cause]["mean"] for cause in ("total", "start", "edges", "precision")] == [-2, -0.5, 0, -1.5]
    assert effects["total"]["low"] is None
    text = " ".join(facts["verdict"]["text"])
    assert "B evaluates 40.0% fewer candidates than A" in text and "largest part comes from the vectors" in text
    assert "There is no control" in text and "One query gives no confidence intervals" in text


def test_results(facts):
    results = facts["results"]
    assert chosen(results, "overlap identical_share") == [0, 0]  # a finds 3 and b finds 2, each rightly
    assert [chosen(results[side], "recall evaluated") for side in "ab"] == [[1, 5], [1, 3]]
    assert json.loads(json.dumps(facts, allow_nan=False)) == facts


def test_a_sample_restricts_the_first_five_parts(line, facts):
    sampled = nearish.compare(*line(), [25.5], k=1, effort=1, sample=[5, 1, 1]).to_dict()
    assert sampled["sample"] == [1, 5]
    sizes = [chosen(sampled["size"][side], "sources edges destinations unreachable") for side in "ab"]
    assert sizes == [[2, 4, 4, 1], [2, 3, 3, 0]]
    assert sampled["overlap"]["jaccard"]["mean"] == approx(5 / 6)
    assert chosen(sampled["edge_distances"], "edges mean_difference") == approx([3, 2 / 3])
    assert chosen(sampled["ranking"]["neighbourhoods"], "occurrences same_rank") == [3, 1]
    assert sampled["traversal"] == facts["traversal"]


def test_a_stored_item_is_each_sides_own_query_and_not_its_own_answer(line):
    facts = nearish.compare(*line(), like=2, k=2, effort=6).to_dict()
    assert [walk["distance_by_hop"]["first"][0] for walk in facts["traversal"]["walks"]] == [20, 10, 22, 12]
    assert chosen(facts["results"], "overlap identical_share") == [1, 0]  # 1, 3 and then 3, 1
    assert facts["results"]["a"]["recall"] == 1


def test_the_query_is_rounded_on_the_float16_side(line):
    a, b = line()[0], line(precision="float16")[0]
    walks = nearish.compare(a, b, [2049], k=1).to_dict()["traversal"]["walks"]
    assert [walks[at]["distance_by_hop"]["first"][0] for at in (0, 2)] == [2049, 2048]


def test_the_verdict_is_withheld_when_walks_die(line):
    comparison = nearish.compare(*line(lists_a={0: [1, 2], 1: [0, 2, 3]}), [25.5], k=1, effort=1)
    facts = comparison.to_dict()
    assert [chosen(walk, "expanded missing") for walk in facts["traversal"]["walks"]] == [
        [2, 1],
        [2, 1],
        [2, 0],
        [2, 0],
    ]
    assert chosen(facts["verdict"], "withheld dead_ends effects") == [True, 0.5, None]
    assert comparison.verdict.startswith("No verdict: up to 50.0%")
    assert [facts["size"][side]["sources"] for side in "ab"] == [2, 6]
    assert chosen(facts["overlap"], "sources identical") == [2, 1]


def test_graphs_with_no_source_in_common(line, tmp_path):
    comparison = nearish.compare(*line(lists_a={0: [1]}, lists_b={1: [2]}), [25.5], k=1, sample=3)
    facts = comparison.to_dict()
    assert facts["overlap"]["jaccard"]["mean"] is facts["edge_distances"]["mean_difference"] is None
    comparison.to_html(tmp_path / "report.html")
    assert "No verdict" in str(comparison) and "No verdict" in (tmp_path / "report.html").read_text("utf-8")
