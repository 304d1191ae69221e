"""Indexes that are read from disk, graphs with lists missing, and what the control repeats."""

import numpy as np
import pytest
from pytest import approx

import nearish
from nearish.engine import sizes
from nearish.lab.compare import footprint
from nearish.lab.compare.pair import Pair
from nearish.storage.file import STAYS_ON_DISK

on_disk = pytest.mark.skipif(not STAYS_ON_DISK, reason="files are read whole here")


@on_disk
def test_real_pages_count_the_cache_and_are_not_plotted_against_modelled_ones(built, cloud, tmp_path):
    built(kind="diskann", memory="1GB").save(tmp_path / "a.nearish")
    with nearish.open(tmp_path / "a.nearish") as a:
        comparison = nearish.compare(a, built(kind="exact"), cloud[2], effort=(20, None))
        traces = a.explain(cloud[2], effort=20, misses=False)
        assert not any("units" in note for note in nearish.compare(a, a, cloud[2], control=False).to_dict()["notes"])
    results = comparison.to_dict()["results"]
    assert sum(trace.cached_pages for trace in traces) > 0
    assert results["a"]["by_query"]["page_reads"] == [trace.page_reads + trace.cached_pages for trace in traces]
    assert results["a"]["bytes_read"] == approx(4096 * results["a"]["page_reads"])
    assert (results["a"]["paged"], results["b"]["paged"]) == (True, False)
    comparison.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "different units" in page and "Candidates evaluated per query" in page and "Pages read per" not in page


def test_results_are_those_of_a_search_where_walks_die(line):
    a, b = line(lists_a={0: [1]})
    facts = nearish.compare(a, b, [[50]], k=3, effort=3).to_dict()
    assert a.search([50], 3, effort=3).ids.tolist() == [5, 4, 3]
    results = facts["results"]
    assert (results["overlap"], results["a"]["recall"], results["a"]["evaluated"]) == (1, 1, 2)
    assert (results["a"]["scanned_share"], results["b"]["scanned_share"]) == (1, 0)
    assert facts["traversal"]["walks"][0]["recall"] == 0 and "ran out of edges" in facts["notes"][-1]


@on_disk
def test_what_does_not_fit_in_the_machine_is_left_out(built, cloud, monkeypatch):
    a = built()
    needed = footprint.graph_bytes(Pair.of(a, a, None))
    monkeypatch.setattr(sizes, "machine_memory", lambda: needed)
    facts = nearish.compare(a, a, cloud[2]).to_dict()
    assert facts["size"] and facts["verdict"]["control"] is None and "control is left out" in facts["notes"][0]
    monkeypatch.setattr(sizes, "machine_memory", lambda: needed - 1)
    facts = nearish.compare(a, a, cloud[2]).to_dict()
    assert facts["size"] is None and facts["results"]["overlap"] == 1 and "this machine" in facts["notes"][0]


@on_disk
def test_an_index_past_its_cap_stays_on_disk(built, cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(nearish.Index, "with_vectors", lambda *_: pytest.fail("the index was loaded"))
    with built(kind="diskann", memory="1MB", path=tmp_path / "a.nearish") as a:
        facts = nearish.compare(built(), a, cloud[2]).to_dict()
        with pytest.raises(nearish.InputError, match="too large"):
            nearish.compare(a, a, sample=5)
    assert facts["size"] is None and "memory cap of index b" in facts["notes"][0]


def test_the_control_has_the_indexs_own_sample_queries():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(400, 8)) * rng.uniform(1, 3, size=(400, 1))
    queries = rng.normal(size=(500, 8)) * [9, 1, 1, 1, 1, 1, 1, 0.1] + 2
    a = nearish.build(vectors, metric="dot", kind="graph", queries=queries)
    kept = a._state.snapshot.queries
    assert np.array_equal(np.sort(kept, axis=0), np.sort(queries.astype(np.float32), axis=0))
    again = nearish.build(vectors, metric="dot", kind="graph", queries=kept, seed=1)
    assert nearish.compare(a, a, queries[:20]).verdict == nearish.compare(a, a, queries[:20], control=again).verdict
