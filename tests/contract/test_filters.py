"""Searches under `where`, `among` and `exclude`."""

import numpy as np
import pytest
from contract.shop import (
    ATTRIBUTES,
    COUNT,
    IDS,
    QUERIES,
    ROWS,
    VECTORS,
    Truth,
    every_kind,
    every_pair,
    private,
    shared,
)

from nearish.errors import InputError

LOT, SIDE, BRAND = ATTRIBUTES["lot"], ATTRIBUTES["side"], ATTRIBUTES["brand"]


@every_pair
def test_filters_of_any_selectivity_keep_the_promise(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    for share in (0.9, 0.5, 0.1, 0.01, 0.001):
        truth.check(index.search(QUERIES, where={"lot": {"$lt": share * 1000}}), allowed=share * 1000 > LOT)


@every_pair
def test_the_passing_rows_may_lie_far_from_the_query(setup):
    index = shared(setup)
    queries = QUERIES[QUERIES[:, 0] > np.quantile(QUERIES[:, 0], 0.6)]
    truth = Truth(index, queries)
    for share in (0.5, 0.1, 0.01):
        hits = index.search(queries, where={"side": {"$lt": share * COUNT}}, recall=0.99)
        truth.check(hits, recall=0.99, allowed=share * COUNT > SIDE)


@every_kind
def test_the_least_effort_still_gives_k_results(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    for effort in index.info()["efforts"][:1] or [None]:
        truth.check(index.search(QUERIES, k=500, effort=effort), k=500, recall=0)
        truth.check(index.search(QUERIES, effort=effort, where={"side": {"$lt": 100}}), recall=0, allowed=SIDE < 100)


@every_kind
def test_where_among_and_exclude_combine(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    where = {"$or": [{"brand": {"$ne": "acme"}}, {"tags": {"$contains": "sale"}}]}
    passing = (BRAND != "acme") | np.array(["sale" in tags for tags in ATTRIBUTES["tags"]])
    among, exclude = [-5, *IDS[:3000], IDS[0]], [-6, *IDS[::2]]  # with an unknown id and a repeat
    truth.check(index.search(QUERIES, where=where), allowed=passing)
    truth.check(index.search(QUERIES, among=among), allowed=ROWS < 3000)
    truth.check(index.search(QUERIES, exclude=exclude), allowed=ROWS % 2 == 1)
    for exact in (False, True):
        hits = index.search(QUERIES, where=where, among=among, exclude=exclude, exact=exact)
        truth.check(hits, recall=1 if exact else 0.95, allowed=passing & (ROWS < 3000) & (ROWS % 2 == 1))


@every_kind
def test_a_filter_that_passes_nothing_returns_nothing(setup):
    index = shared(setup)
    for nothing in {"among": []}, {"among": [-1]}, {"where": {"lot": -1}}, {"exclude": IDS}:
        assert index.search(QUERIES[0], **nothing).ids.shape == (0,)
        assert index.search(QUERIES[:3], **nothing).ids.shape == (3, 0)
    assert index.search(QUERIES[0], exclude=[], where={}).ids.shape == (10,)


@every_pair
def test_each_query_may_have_its_own_filter(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    limits = np.arange(len(QUERIES)) ** 2 // 40
    hits = index.search(QUERIES, where=[{"lot": {"$lt": limit}} for limit in limits])
    assert isinstance(hits.ids, list) and isinstance(hits.distances, list)
    truth.check(hits, allowed=limits[:, None] > LOT)
    truth.check(index.search(QUERIES, among=[IDS[:limit] for limit in limits]), allowed=limits[:, None] > ROWS)


@every_pair
def test_each_query_may_exclude_its_own_nearest_items(setup):
    index = shared(setup)
    truth = Truth(index, QUERIES)
    unseen = truth.table.argsort(axis=1).argsort(axis=1) >= np.arange(len(QUERIES))[:, None]
    seen = [IDS[~row] for row in unseen]
    truth.check(index.search(QUERIES, exclude=seen), allowed=unseen)
    truth.check(index.search(QUERIES, exclude=seen, where={"brand": "zed"}), allowed=unseen & (BRAND == "zed"))
    few = index.search(QUERIES[:2], among=IDS[:3], exclude=[IDS[:2], []])
    assert [sorted(ids) for ids in few.ids] == [[IDS[2]], list(IDS[:3])]


@every_kind
def test_similar_within_and_items_obey_filters(setup):
    index, chosen, where = shared(setup), ROWS[::50], {"brand": "zed"}
    hits = index.similar(IDS[chosen], where=where)
    Truth(index, VECTORS[chosen]).check(hits, allowed=(BRAND == "zed") & (chosen[:, None] != ROWS))
    inside = index.within(QUERIES[0], 1e9, where=where, exclude=IDS[:100], exact=True)
    assert sorted(inside.ids) == IDS[(BRAND == "zed") & (ROWS >= 100)].tolist()
    assert index.items(where=where)["id"].to_pylist() == IDS[BRAND == "zed"].tolist()


@every_kind
def test_a_repeated_filter_sees_every_write(setup):
    index, where = private(setup), {"lot": 5}

    def passing():
        return set(index.search(QUERIES[0], k=100, where=where).ids)

    first, second, *rest = IDS[LOT == 5]
    assert passing() == {first, second, *rest}
    index.update(first, {"lot": [6]})
    assert passing() == {second, *rest}
    index.remove(second)
    assert passing() == set(rest)
    index.add(QUERIES[:1], [1], {"lot": [5]})
    assert passing() == {1, *rest}
    where["lot"] = 7
    assert passing() == set(IDS[LOT == 7])


@every_kind
def test_a_wrong_filter_is_an_error_and_never_ignored(setup):
    index = shared(setup)
    assert len(index.search(QUERIES[0], where={"lot": 1}).ids) == 5
    wrong = [({"colour": 1}, "colour"), ({"lot": {"$near": 1}}, "near"), ({"lot": "1"}, "lot"), ({"lot": True}, "lot")]
    for where, cause in wrong:
        for call in (index.search, lambda query, where: index.within(query, 1.0, where=where)):
            with pytest.raises(InputError, match=cause):
                call(QUERIES[0], where=where)
    for arguments in {"where": [{"lot": 1}] * 2}, {"exclude": [[1], [2]]}, {"among": ["100"]}, {"exclude": [1.5]}:
        with pytest.raises(InputError):
            index.search(QUERIES[:3], **arguments)
