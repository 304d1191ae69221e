"""`graph`, `edges` and `with_vectors`."""

import numpy as np
import pytest
from oracle import METRICS, distances, gaussian

import nearish


def triples(index):
    return [tuple(edge.values())[:3] for edge in index.edges().to_pylist()]


def test_the_edges_of_a_known_graph(street):
    assert street.edges().to_pydict() == {
        "source": list("aabbcefg"),
        "target": list("becadfeh"),
        "rank": [1, 2, 1, 2, 1, 1, 1, 1],
        "distance": [4, 3, 2, 4, 2, 13, 13, 1],
    }
    graph = street.graph()
    assert (graph.ids.tolist(), graph.start, graph.targets[:3].tolist()) == (
        list("abcdefgh"),
        0,
        [[1, 4], [2, 0], [3, -1]],
    )
    assert graph.ids[~graph.listed].tolist() == ["d", "h"]
    assert (graph.ids[~graph.reachable()].tolist(), graph.ids[graph.reachable(6)].tolist()) == (["g", "h"],) * 2
    np.testing.assert_array_equal(graph.distances([2, 0]), [[2, np.nan], [4, 3]])
    with pytest.raises(ValueError, match="read-only"):
        graph.targets[0, 0] = 1
    with pytest.raises(nearish.InputError, match="node numbers from 0 to 7"):
        graph.distances([8])


@pytest.mark.parametrize("kind", ["graph", "hnsw", "vamana"])
def test_edges_join_live_items_at_their_distances_whatever_was_written(kind):
    vectors, metric = gaussian(400, 20), METRICS[len(kind) % 3]
    index = nearish.build(vectors[:300], metric=metric, kind=kind, precision="float16", ids=np.arange(300) * -7)
    before = index.graph()
    kept = before.targets.copy()
    index.remove([-7, -70])
    index.upsert(vectors[300:340], ids=[-14, *range(1, 40)])
    index.add(vectors[340:343], ids=[100, 101, 102])
    np.testing.assert_array_equal(before.targets, kept)

    graph, edges = index.graph(), index.edges().to_pandas()
    assert sorted(graph.ids) == sorted(index.items()["id"].to_pylist())
    assert graph.ids[~graph.listed].tolist() == [100, 101, 102]
    assert (edges["rank"] == edges.groupby("source").cumcount() + 1).all()
    assert not edges.duplicated(["source", "target"]).any()
    place, stored = {id: at for at, id in enumerate(graph.ids)}, index.get(graph.ids)
    apart = distances(stored, stored, metric)[edges["source"].map(place), edges["target"].map(place)]
    assert edges["distance"].to_numpy() == pytest.approx(apart, abs=1e-5)


def test_rank_is_the_order_in_which_the_prune_selects():
    """Where the candidates are all rows, a list is RobustPrune's choices in order, and then reverse edges."""
    vectors = gaussian(120, 6)
    index = nearish.build(vectors, metric="cosine", kind="vamana", degree=48, beam=120, pool=192, alpha=1.2, passes=2)
    apart, chosen = distances(vectors, vectors, "cosine"), []
    for source in range(120):
        chosen.append([])
        for candidate in apart[source].argsort()[1:]:
            if all(1.2 * apart[kept, candidate] > apart[source, candidate] for kept in chosen[-1]):
                chosen[-1].append(candidate)
    for source, listed in enumerate(index.graph().targets.tolist()):
        count = len(chosen[source])
        reverse = {other for other in range(120) if source in chosen[other]} - set(chosen[source])
        assert (listed[:count], set(listed[count:]) - {-1}) == (chosen[source], reverse)


def test_the_same_seed_builds_nearly_the_same_graph_at_another_precision():
    def shared(**other):
        both = (
            nearish.build(gaussian(600, 24), metric="cosine", kind="vamana", alpha=1.2, degree=8, beam=12, **each)
            for each in ({}, other)
        )
        first, second = ({edge[:2] for edge in triples(index)} for index in both)
        return len(first & second) / len(first | second)

    assert shared(precision="float16") > 0.9 > shared(seed=1)


def test_a_duplicate_has_no_edges_until_its_node_is_removed():
    vectors = gaussian(100, 8)
    index = nearish.build(np.vstack([vectors, vectors[5:6], vectors[5:6]]), metric="cosine", kind="vamana")
    graph, before = index.graph(), triples(index)
    assert (graph.stand_ins[100:].tolist(), graph.listed[100:].any(), graph.reachable().all()) == ([5, 5], False, True)
    index.remove(5)
    renamed = [
        (100 if source == 5 else source, 100 if target == 5 else target, rank) for source, target, rank in before
    ]
    assert sorted(triples(index)) == sorted(renamed)
    assert index.with_vectors(index).search(vectors[5], 2, effort=10).ids.tolist() == [100, 101]


def test_only_a_graph_has_edges(built):
    with pytest.raises(nearish.InputError, match="kind is 'ivf'"):
        built("ivf").edges()
    with pytest.raises(nearish.InputError, match="empty"):
        nearish.Index(3, metric="dot", kind="vamana").graph()


def test_a_graph_over_the_vectors_of_another_index_is_matched_by_id(street):
    places = {"z": 5, "h": 0, "g": 0, "f": 9, "e": 7, "d": 3, "c": 2, "b": 1, "a": 0}
    other = nearish.build([[x] for x in places.values()], metric="euclidean", ids=list(places), precision="float16")
    mixed = street.with_vectors(other)
    assert (triples(mixed), mixed.info()["precision"], len(mixed)) == (triples(street), "float16", 8)
    assert mixed.explain([9.5], 1, effort=1).path.tolist() == ["a", "e", "f"]
    with pytest.raises(nearish.UnknownIdError, match=r"lacks 1 of .* 'a'"):
        street.with_vectors(nearish.build(np.ones((7, 1)), metric="dot", ids=list("bcdefgh")))


def test_indexes_that_share_vectors_can_each_be_added_to(street):
    street.add([[30]], ids=["i"])
    twin = street.with_vectors(street)
    street.add([[40]], ids=["j"])
    twin.add([[50]], ids=["j"])
    assert (street.get("j"), twin.get("j"), twin.search([29], 1, effort=1).ids.tolist()) == (40, 50, ["i"])


def test_its_own_vectors_change_no_walk(built, queries):
    index = built("vamana")
    first, second = (each.explain(queries, effort=20) for each in (index, index.with_vectors(index)))
    assert [trace.to_dict() for trace in first] == [trace.to_dict() for trace in second]
