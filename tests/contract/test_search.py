"""Searching an index that has been built: the calls, their results, and the recall promise."""

import json

import numpy as np
import oracle
import pytest
from contract.shop import (
    COUNT,
    IDS,
    KINDS,
    QUERIES,
    ROWS,
    VECTORS,
    Setup,
    Truth,
    assert_promise,
    assert_same,
    every_kind,
    every_kind_with,
    every_pair,
    over,
    private,
    shared,
)

import nearish


@every_pair
def test_recall_is_as_asked_at_every_k(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    truth.check(index.search(QUERIES))
    for k in (1, 10, 100):
        for recall in (0.9, 0.95, 0.99):
            truth.check(index.search(QUERIES, k, recall=recall), k, recall)


@every_pair
def test_an_exact_search_misses_nothing(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    for hits in index.search(QUERIES, exact=True), index.search(QUERIES, recall=1):
        assert oracle.recalls(truth.rows(hits.ids), truth.table, 10).min() == 1


@every_pair
def test_one_query_at_a_time_keeps_the_promise(setup):
    index = shared(setup)
    each = [index.search(query) for query in QUERIES]
    assert {(hits.ids.shape, hits.distances.shape) for hits in each} == {((10,), (10,))}
    truth = Truth(index, QUERIES)
    oracle.assert_recall([truth.rows(hits.ids) for hits in each], truth.table)


@every_kind
def test_results_do_not_depend_on_the_threads(setup):
    assert_same(shared(setup).search(QUERIES, threads=1), shared(setup).search(QUERIES, threads=2))


@every_kind
def test_more_effort_finds_more(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    efforts = index.info()["efforts"]
    assert efforts == sorted(efforts)
    recalls = []
    for effort in efforts[:1] + efforts[-1:]:
        hits = index.search(QUERIES, effort=effort)
        truth.check(hits, recall=0)
        recalls.append(oracle.recalls(truth.rows(hits.ids), truth.table, 10).mean())
    assert recalls == sorted(recalls)


@every_kind
def test_the_recall_given_at_the_build_is_the_default(setup):
    index = setup.build(VECTORS, recall=0.995)
    Truth(index, QUERIES).check(index.search(QUERIES), recall=0.995)


@every_pair
def test_similar_leaves_out_the_item_itself(setup):
    index, chosen = shared(setup), ROWS[::25]
    hits = index.similar(IDS[chosen])
    Truth(index, index.get(IDS[chosen])).check(hits, allowed=chosen[:, None] != ROWS)
    assert index.similar(int(IDS[3]), k=COUNT).ids.shape == (COUNT - 1,)


@every_pair
def test_within_finds_what_is_inside_the_radius(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES[:60])
    found = []
    for query, true in zip(QUERIES, truth.table, strict=False):
        nearest = np.sort(true)
        count = 20 + np.diff(nearest[19:40]).argmax()  # the radius goes in a wide gap, so that rounding cannot matter
        radius = nearest[count - 1 : count + 1].mean()
        inside = set(IDS[true <= radius])
        hits = index.within(query, radius)
        assert set(hits.ids) <= inside and len(set(hits.ids)) == len(hits.ids)
        assert (np.diff(hits.distances) >= 0).all()
        assert set(index.within(query, radius, exact=True).ids) == inside
        found.append(len(hits.ids) / count)
    assert np.mean(found) >= 0.95 - 3 * np.std(found) / np.sqrt(len(found))


@every_pair
def test_get_returns_the_vectors_at_the_stored_precision(setup):
    step = {"float32": 0, "float16": 2**-11, "int8": 2**-7}[setup.precision] * np.abs(VECTORS).max()
    np.testing.assert_allclose(shared(setup).get(IDS[::-1]), VECTORS[::-1], rtol=0, atol=step)


@every_kind
def test_an_unknown_id_is_a_key_error_that_names_it(setup):
    index = shared(setup)
    assert IDS[0] in index and 101 not in index
    for call in index.get, index.similar, index.items:
        with pytest.raises(KeyError, match="101") as caught:
            call([IDS[0], 101])
        assert isinstance(caught.value, nearish.NearishError)


@every_kind
def test_hits_come_with_their_attributes(setup):
    index = shared(setup)
    hits = index.search(QUERIES[:2], k=3)
    table = hits.to_arrow()
    assert table["id"].to_pylist() == hits.ids.ravel().tolist()
    assert table["distance"].to_pylist() == hits.distances.ravel().tolist()
    assert table["query"].to_pylist() == [0, 0, 0, 1, 1, 1]
    assert np.diff(table["rank"]).tolist() == [1, 1, -2, 1, 1]
    assert table.select(index.items().column_names).equals(index.items(hits.ids.ravel()))
    assert hits.to_pandas()["lot"].tolist() == table["lot"].to_pylist()


@every_pair
def test_info_describes_the_index(setup):
    info = json.loads(json.dumps(shared(setup).info()))
    assert (info["metric"], info["precision"], info["count"], info["dim"]) == (setup.metric, setup.precision, COUNT, 32)
    assert info["kind"] in (nearish.KINDS if setup.kind == "auto" else [setup.kind])
    assert info["bytes"] >= VECTORS.size * np.dtype(setup.precision).itemsize


@every_pair
def test_a_saved_index_answers_the_same(setup, tmp_path):
    index = shared(setup)
    index.save(tmp_path / "shop.nearish")
    with nearish.open(tmp_path / "shop.nearish") as opened:
        for copy in opened, private(setup):
            assert_same(copy.search(QUERIES), index.search(QUERIES))
            assert copy.items().equals(index.items())
            np.testing.assert_array_equal(copy.get(IDS), index.get(IDS))


@every_kind
def test_a_seed_gives_the_same_file_on_any_number_of_threads(setup, tmp_path):
    for threads in (1, 2):
        setup.build(VECTORS, seed=7, threads=threads).save(tmp_path / str(threads))
    same = (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    assert same


def other_tower(count, seed):
    """Queries unlike the items: off to one side, and varying in only a few directions."""
    return (oracle.gaussian(count, seed=seed) * np.geomspace(4, 0.05, 32)[::-1] + 2).astype(np.float32)


@every_pair
def test_queries_unlike_the_items_keep_the_promise_before_and_after_tuning(setup):
    index = private(setup)
    assert_promise(index, other_tower(200, seed=1))
    index.tune(other_tower(500, seed=2))
    assert_promise(index, other_tower(200, seed=1))
    assert_promise(index, QUERIES)


@every_kind_with("dot")
def test_sample_queries_keep_the_promise_for_their_like_and_for_others(setup):
    index = setup.build(VECTORS, queries=other_tower(500, seed=2))
    assert_promise(index, other_tower(200, seed=1))
    assert_promise(index, QUERIES)


@over(Setup(kind, metric, precision) for kind in KINDS for metric in oracle.METRICS for precision in oracle.PRECISIONS)
def test_every_kind_takes_every_metric_and_precision(setup):
    assert_promise(setup.build(VECTORS[:600]), QUERIES[:50])
