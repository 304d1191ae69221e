"""What a trace must say, whatever the kind."""

import numpy as np
import pytest
from oracle import distances, gaussian, recalls

import nearish

LOW_EFFORT = {"ivf": 2, "ivfpq": 2, "pq": 2, "lsh": 26}


@pytest.mark.parametrize("kind", nearish.KINDS)
@pytest.mark.parametrize("filtered", [False, True])
def test_it_is_the_search_and_accounts_for_each_true_neighbour(built, items, queries, kind, filtered):
    index, table = built(kind), distances(items, queries, "euclidean")
    filters = {"where": {"parity": 1}, "exclude": [[row] for row in table.argmin(axis=1)]} if filtered else {}
    if filtered:
        table[np.arange(len(table)), table.argmin(axis=1)] = table[:, ::2] = np.inf
    for settings in ({}, {"recall": 0.7}, {"effort": LOW_EFFORT.get(kind, 12)}):
        traces = index.explain(queries, **settings, **filters)
        hits = index.search(queries, **settings, **filters)
        assert [trace.recall for trace in traces] == pytest.approx(recalls(hits.ids, table, 10))
        for trace, ids, apart, truth in zip(traces, hits.ids, hits.distances, table.argsort()[:, :10], strict=True):
            assert (trace.hits.ids.tolist(), trace.hits.distances.tolist()) == (ids.tolist(), apart.tolist())
            wanted = [(row, rank) for rank, row in enumerate(truth, 1) if row not in ids]
            assert [(miss.id, miss.rank) for miss in trace.missed] == wanted
            assert trace.evaluated >= 10 and 0 < trace.candidate_fraction <= 1
            assert trace.expanded == len(trace.path) == len(trace.path_distances)
            assert trace.page_reads >= 1 and trace.bytes_read >= 10 * items[0].nbytes


def test_a_scan_reads_every_code_and_a_selective_filter_only_its_vectors(built, queries):
    whole = built("exact").explain(queries[0])
    assert (whole.evaluated, whole.candidate_fraction, whole.recall) == (2100, 1, 1)
    assert whole.bytes_read == 2100 * (32 + 16) + whole.scored * 96
    few = built("graph").explain(queries[0], 2, among=[0, 84, 85, 2000])  # 85 vectors of 96 bytes fill a page
    assert (few.steps[0].method, few.evaluated, few.bytes_read, few.page_reads) == ("exact scan", 4, 4 * 96, 3)


def test_lists_that_are_not_probed_are_not_read(built, queries):
    index = built("ivf")
    one, every = (index.explain(queries, effort=effort) for effort in (1, 10**6))
    assert {miss.reason for trace in one for miss in trace.missed} == {"list_not_probed"}
    for trace in (*one, *every):
        assert trace.bytes_read == trace.evaluated * (32 + 16) + trace.scored * 96
    assert all(trace.candidate_fraction < 0.2 for trace in one) and every[0].candidate_fraction == 1


@pytest.mark.parametrize(
    ("kind", "options", "effort", "reason"),
    [("pq", {}, 2, "misjudged"), ("lsh", {}, 24, "signature_too_far"), ("lsh", {"tables": 4}, 1, "bucket_not_probed")],
)
def test_each_kind_names_its_own_way_of_missing(built, queries, kind, options, effort, reason):
    traces = [trace for trace in built(kind, **options).explain(queries, effort=effort) if len(trace.steps) == 1]
    assert {miss.reason for trace in traces for miss in trace.missed} == {reason}
    assert all((trace.candidate_fraction < 1) == (kind == "lsh") for trace in traces)


def test_a_search_that_gives_way_to_a_scan_shows_both_steps(built, queries):
    trace = built("vamana").explain(queries[0], effort=10, among=range(0, 2100, 100))
    assert [step.method for step in trace.steps] == ["walk", "exact scan"]
    assert (trace.recall, trace.evaluated) == (1, trace.steps[0].evaluated + 21)


def test_rows_added_lately_are_evaluated_and_duplicates_are_found_with_their_node():
    vectors = gaussian(200, 8)
    index = nearish.build(np.vstack([vectors, vectors[:1]]), metric="cosine", kind="vamana")
    before = index.explain(vectors[0], 2, effort=5, start=200)
    assert (before.path[0], before.hits.ids.tolist()) == (0, [0, 200])
    index.add(gaussian(3, 8, seed=1))
    assert index.explain(vectors[0], 2, effort=5, start=200).evaluated == before.evaluated + 3


def test_nothing_to_find_and_more_than_a_kernel_holds(built, queries):
    index = built("graph")
    for trace in (index.explain(queries[0], among=[]), nearish.Index(24, metric="dot").explain(queries[0])):
        assert (len(trace.hits.ids), trace.evaluated, trace.page_reads, trace.recall) == (0, 0, 0, 1)
        assert "hits       none" in str(trace)
    large = index.explain(queries[0], 1500, exclude=[5])
    assert (large.hits.ids.tolist(), large.recall) == (index.search(queries[0], 1500, exclude=[5]).ids.tolist(), 1)
    assert index.explain(queries[:0]) == []


@pytest.mark.parametrize(
    ("query", "settings", "message"),
    [
        (np.ones(23), {}, "23 dimensions"),
        ([np.ones(24), np.full(24, np.nan)], {}, "query row 1 holds NaN"),
        (np.ones(24), {"k": 0}, "k must be"),
        (np.ones(24), {"recall": 0.9, "effort": 5}, "not both"),
        (np.ones(24), {"where": {"colour": 1}}, "colour"),
    ],
)
def test_bad_input_is_refused(built, query, settings, message):
    with pytest.raises(nearish.InputError, match=message):
        built("graph").explain(query, **settings)


def test_a_graph_on_disk_is_explained_with_the_rows_that_came_after_it(built, items, queries, tmp_path):
    built("diskann").save(tmp_path / "items.nearish")
    with nearish.open(tmp_path / "items.nearish", write=True) as index:
        assert index.edges() == built("diskann").edges()
        before = index.explain(queries[0], effort=4, start=7)
        index.add(added := gaussian(400, 24, seed=9))
        assert index.explain(queries[0], effort=4, start=7).evaluated == before.evaluated + 400
        assert index.graph().listed.tolist() == [True] * 2100 + [False] * 400
        traces = index.explain(queries, effort=4)
    table = distances(np.vstack([items, added]), queries, "euclidean")
    assert [trace.recall for trace in traces] == pytest.approx(recalls([each.hits.ids for each in traces], table, 10))
    assert {miss.reason for trace in traces for miss in trace.missed} == {"misjudged", "not_reached"}
    assert all(trace.page_reads for trace in traces)
