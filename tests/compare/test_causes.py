"""The verdict names the one thing that was changed; arguments; and indexes that are not two graphs."""

import json

import numpy as np
import pytest
from pytest import approx

import nearish
from nearish.lab.compare.effects import estimate


@pytest.fixture(scope="module")
def a(built):
    return built()


def sizes(comparison, measure="evaluated"):
    effects = comparison.to_dict()["verdict"]["effects"][measure]
    return {cause for cause in ("total", "start", "edges", "precision") if effects[cause]["mean_absolute"]}


def test_an_index_does_not_differ_from_itself_and_gets_an_arbitrary_second_start(a, cloud):
    comparison = nearish.compare(a, a, cloud[2], control=False)
    facts = comparison.to_dict()
    assert not sizes(comparison) and "for every query" in comparison.verdict
    own, arbitrary = facts["starts"]
    assert (own["id"], own["of"], arbitrary["of"]) == (a.info()["start"], "both", "arbitrary")
    assert own["id"] != arbitrary["id"] and facts["traversal"]["effort"] == 48
    work = [walk["evaluated"] for walk in facts["traversal"]["walks"]]
    assert facts["verdict"]["effects"]["evaluated"]["other_start"]["mean"] == approx(work[1] - work[0])
    assert [paths["same_path_share"] for paths in facts["traversal"]["parting"]] == [1, 1]


def test_only_the_start_differs(a, cloud):
    assert sizes(nearish.compare(a, a, cloud[2], starts=cloud[1][:2], control=False)) == {"total", "start"}


def test_only_the_edges_differ(a, built, cloud):
    comparison = nearish.compare(a, built(degree=24), cloud[2])
    assert sizes(comparison) == {"total", "edges"}
    assert "more candidates" in comparison.verdict and "largest part comes from the edges" in comparison.verdict
    assert "is larger than that of a rebuild" in comparison.verdict


def test_only_the_precision_differs(a, built, cloud):
    comparison = nearish.compare(a, a.with_vectors(built(precision="float16")), cloud[2], control=False)
    assert sizes(comparison, "page_reads") == {"total", "precision"}
    assert "fewer pages than float32" in comparison.verdict and "comes from the precision" in comparison.verdict


def test_the_control_is_a_build_with_the_next_seed(a, built, cloud):
    again = built(seed=1)
    verdict = nearish.compare(a, again, cloud[2]).to_dict()["verdict"]
    assert verdict["control"]["jaccard"]["mean"] < 1
    assert verdict["effects"]["evaluated"]["control"] == verdict["effects"]["evaluated"]["edges"]
    assert "not clearly larger" in " ".join(verdict["text"])
    assert nearish.compare(a, again, cloud[2], control=again).to_dict()["verdict"] == verdict


def test_items_that_one_side_lacks(a, built, cloud):
    b = built(precision="float16")
    b.remove([a.info()["start"]])
    b.add(cloud[2][:2], ids=["new", "newer"])
    comparison = nearish.compare(a, b, cloud[2], control=False)
    facts = comparison.to_dict()
    assert [facts["shared_items"], *(facts["indexes"][side]["own"] for side in "ab")] == [399, 1, 2]
    assert facts["starts"][0]["id"] == a.similar(a.info()["start"], 1, exact=True).ids[0]
    assert facts["verdict"]["effects"]["evaluated"]["precision"] is None
    assert "edges, items and vectors" in comparison.verdict and "stands in" in facts["notes"][0]


@pytest.mark.parametrize("kind", ["graph", "diskann"])
def test_other_kinds_of_graph_are_walked_alike(built, cloud, kind):
    comparison = nearish.compare(built(kind=kind), built(kind="hnsw"), cloud[2])
    assert "precision" not in sizes(comparison, "page_reads") and "as vamana does" in comparison.to_dict()["notes"][0]


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
@pytest.mark.parametrize("count", [1, 2, 40])
def test_few_items_some_alike_and_some_just_added(cloud, tmp_path, metric, count):
    vectors = cloud[0][np.arange(count) // 2]
    a, b = (nearish.build(vectors, metric=metric, kind="vamana", seed=seed) for seed in (0, 1))
    for index in (a, b):
        index.add(cloud[2][: count // 10])
    comparison = nearish.compare(a, b, k=100)
    comparison.to_html(tmp_path / "report.html")
    facts = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))
    assert facts["results"]["overlap"] == facts["results"]["a"]["recall"] == 1
    assert facts["size"]["a"]["unreachable"] == count // 10 and "7. Verdict" in str(comparison)


def test_indexes_that_are_not_both_graphs(a, built, cloud):
    exact, queries = built(slice(None, None, -1), kind="exact"), cloud[2]
    comparison = nearish.compare(a, exact, queries, effort=(10, None))
    facts, recall = comparison.to_dict(), nearish.recall(a.search(queries, effort=10), exact.search(queries))
    assert facts["size"] is facts["verdict"] is comparison.verdict is None and recall < 1
    results = facts["results"]
    assert [results["overlap"], results["a"]["recall"], results["b"]["recall"]] == approx([recall, recall, 1])
    assert results["b"]["evaluated"] == 400 and results["b"]["queries_a_second"] > 0
    assert "not both graphs" in str(comparison)


def test_indexes_of_different_dimension(built, cloud):
    vectors, ids, queries = cloud
    a, b = built(kind="exact"), nearish.build(vectors[:, :32], metric="cosine", ids=ids, kind="exact")
    paired = nearish.compare(a, b, queries, queries_b=queries[:, :32]).to_dict()
    assert paired["results"]["overlap"] == approx(nearish.recall(a.search(queries), b.search(queries[:, :32])))
    stored = nearish.compare(a, b).to_dict()
    assert stored["results"]["overlap"] == approx(nearish.recall(a.similar(ids), b.similar(ids)))
    with pytest.raises(nearish.InputError, match="48 and 32 dimensions"):
        nearish.compare(a, b, queries)


@pytest.mark.parametrize(("count", "student"), [(2, 12.706), (3, 4.303), (4, 3.182), (31, 2.042), (1001, 1.962)])
def test_intervals_are_students(count, student):
    values = np.arange(count)
    found = estimate(values)
    assert found["high"] - found["mean"] == approx(student * values.std(ddof=1) / np.sqrt(count), rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queries": [1], "like": 1}, "either queries or like"),
        ({"queries": np.empty((0, 1))}, "queries is empty"),
        ({"queries": [[1], [np.nan]]}, "in index a: query.* 1 holds NaN"),
        ({"queries": [[1], [1e6]]}, "query 1 holds a value beyond"),
        ({"queries": [[1, 2]]}, "2 dimensions"),
        ({"queries": [[1], [2]], "queries_b": [[1]]}, "2 rows and queries_b has 1"),
        ({"like": [9]}, "like must name items of both.* id 9"),
        ({"like": []}, "like names no item"),
        ({"starts": [1]}, "two ids"),
        ({"starts": ["1", "2"]}, "starts must name items"),
        ({"sample": 0}, "positive count"),
        ({"sample": [7]}, "sample must name items"),
        ({"k": 0}, "k must"),
        ({"effort": -1}, "effort must"),
        ({"effort": (4, 8)}, "same effort"),
        ({"control": "yes"}, "control must"),
        ({"names": ("x", "x")}, "two different names"),
        ({"title": "headline"}, "neither.*'headline'"),
    ],
)
def test_bad_arguments(line, settings, message):
    with pytest.raises(nearish.NearishError, match=message):
        nearish.compare(line()[0], line(precision="float16")[1], **settings)


def test_indexes_that_cannot_be_compared(a, built, line):
    for arguments, settings, message in [
        ((a, "b.nearish"), {}, "b must be an index"),
        ((a, nearish.Index(48, metric="cosine")), {}, "b is empty"),
        ((a, line()[0]), {}, "string ids and index b has integer ids"),
        ((line()[0], line(ids=range(6, 12))[0]), {}, "no id in common"),
        ((a, built(kind="exact")), {"sample": 5}, "not both graphs"),
        ((a, a), {"control": built(precision="float16")}, "its precision is float16"),
    ]:
        with pytest.raises(nearish.InputError, match=message):
            nearish.compare(*arguments, **settings)
