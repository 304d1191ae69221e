"""Ids, and an index that is added to, updated and removed from."""

import numpy as np
import oracle
import pytest
from contract.shop import (
    ATTRIBUTES,
    COUNT,
    IDS,
    QUERIES,
    VECTORS,
    all_ids,
    assert_promise,
    assert_same,
    contents,
    every_kind,
    every_pair,
    private,
)

import nearish
from nearish.errors import InputError


def saved_size(index, path):
    index.save(path)
    return path.stat().st_size


@every_kind
def test_ids_come_back_as_given_and_large_ones_cost_no_more(setup, tmp_path):
    small = np.arange(300, 0, -1, dtype=np.int32)
    large = np.array([-1, 2**62, 2**63 - 1, -(2**63), *range(296)])
    strings = np.array(["", "007", "naïve \"'\n", *map(str, range(297))], object)
    rows = setup.build(VECTORS[:300]).search(QUERIES, k=300).ids
    sizes = []
    for ids in small, large, strings:
        sizes.append(saved_size(setup.build(VECTORS[:300], ids=ids), tmp_path / "ids.nearish"))
        with nearish.open(tmp_path / "ids.nearish") as index:
            assert index.search(QUERIES, k=300).ids.tolist() == ids[rows].tolist()
            assert sorted(index.similar(ids[0], k=300).ids) == sorted(ids[1:])
            np.testing.assert_array_equal(index.get(ids[:4]), VECTORS[:4])
    assert sizes[1] <= sizes[0] * 1.01


@every_kind
def test_a_write_that_fails_changes_nothing(setup):
    index, two = private(setup), QUERIES[:2]
    before = contents(index)
    writes = [
        lambda: index.add(two, [1, IDS[0]]),
        lambda: index.add(two, [1, 1]),
        lambda: index.add(two, [1]),
        lambda: index.add(two, ["a", "b"]),
        lambda: index.add(two, [1, 2], {"fresh": [1, 2], "lot": [1, 2.5]}),
        lambda: index.upsert(two, [IDS[0], IDS[0]]),
        lambda: index.upsert(two, [IDS[0], 1], {"brand": [1, 2]}),
        lambda: index.update([IDS[0], 1], {"lot": [1, 2]}),
        lambda: index.update(IDS[:2], {"lot": [1, 2], "brand": ["a"]}),
        lambda: index.remove([IDS[0], "a"]),
        lambda: index.remove(where={}),
        lambda: index.remove(where={"colour": "red"}),
        lambda: index.remove(),
    ]
    for write in writes:
        with pytest.raises(nearish.NearishError):
            write()
    assert contents(index) == before
    assert index.add(two).tolist() == [IDS[-1] + 1, IDS[-1] + 2]


@every_kind
def test_the_error_for_an_id_that_exists_names_it(setup):
    with pytest.raises(InputError, match="sku-1"):
        setup.build(VECTORS[:2], ids=["sku-0", "sku-1"]).add(VECTORS[2:4], ["sku-2", "sku-1"])


@every_kind
def test_upsert_and_update_keep_what_they_leave_out(setup):
    index = private(setup)
    first, second = index.items(IDS[:2]).to_pylist()
    index.upsert(QUERIES[:2], [IDS[0], 1])
    index.update([IDS[1]], {"brand": [None], "stock": [3]})
    assert len(index) == COUNT + 1
    assert index.items([IDS[0], IDS[1], 1]).to_pylist() == [
        first | {"stock": None},
        second | {"brand": None, "stock": 3},
        dict.fromkeys([*ATTRIBUTES, "stock"]) | {"id": 1},
    ]
    np.testing.assert_array_equal(index.get([IDS[0], 1, IDS[1]]), [*QUERIES[:2], VECTORS[1]])
    assert_promise(index, VECTORS[:50])


@every_kind
def test_default_ids_are_never_reused(setup, tmp_path):
    index = setup.build(VECTORS[:100])
    assert index.remove(range(10, 100)) == 90
    assert index.add(VECTORS[:2]).tolist() == [100, 101]
    index.remove([100, 101])
    index.save(tmp_path / "ids.nearish")
    with nearish.open(tmp_path / "ids.nearish", write=True) as opened:
        assert opened.add(VECTORS[:1]).tolist() == [102]


@every_kind
def test_remove_says_how_many_went(setup):
    index = private(setup)
    assert index.remove([IDS[0], IDS[0], -1]) == 1
    assert index.remove(IDS[0]) == index.remove([]) == 0
    assert index.remove(where={"brand": "acme"}) == (ATTRIBUTES["brand"] == "acme").sum() - 1
    assert IDS[3] not in index and len(index) == (ATTRIBUTES["brand"] != "acme").sum()
    assert_promise(index, QUERIES)


@every_pair
def test_rows_added_one_by_one_are_searchable_at_once(setup):
    index = setup.empty()
    for row, vector in enumerate(VECTORS[:700]):
        index.add(vector[None])
        if row % 50 == 0:
            assert sorted(index.search(vector, k=1000).ids) == list(range(row + 1))
    assert_promise(index, QUERIES)


@every_pair
def test_an_opened_index_with_pending_changes_answers_the_same(setup, tmp_path):
    index = private(setup)
    index.add(QUERIES[:50])
    index.remove(IDS[::100])
    index.save(tmp_path / "shop.nearish")
    with nearish.open(tmp_path / "shop.nearish", write=True) as opened:
        assert_same(opened.search(QUERIES), index.search(QUERIES))
        opened.add(oracle.clustered(1000, seed=2))
        assert_promise(opened, QUERIES)


@every_kind
def test_twenty_rounds_of_replacing_a_fifth(setup, tmp_path):
    index, rng = setup.build(VECTORS), np.random.default_rng(0)
    for round_number in range(1, 21):
        index.remove(rng.choice(all_ids(index), COUNT // 5, replace=False))
        index.add(oracle.clustered(COUNT // 5, seed=100 + round_number))
        if round_number % 5 == 0:
            assert_promise(index, QUERIES)
    ids = all_ids(index)
    fresh = setup.build(index.get(ids), ids=ids)
    assert index.info()["bytes"] <= 1.3 * fresh.info()["bytes"]
    assert saved_size(index, tmp_path / "churned") <= 1.3 * saved_size(fresh, tmp_path / "fresh")


@every_kind
def test_the_start_node_may_be_replaced_or_removed(setup):
    index = private(setup)

    def start():
        found = index.info().get("start")
        return all_ids(index)[0] if found is None else found

    index.upsert(-10 * QUERIES[:1], [start()])
    assert_promise(index, QUERIES)
    for _ in range(3):
        assert index.remove(start()) == 1
    assert_promise(index, QUERIES)


@every_kind
def test_the_neighbourhood_of_a_query_may_be_removed(setup):
    index, queries = private(setup), QUERIES[:4]
    index.remove(index.search(queries, k=120, exact=True).ids.ravel())
    assert_promise(index, np.repeat(queries, 25, axis=0) + 0.2 * oracle.gaussian(100))


@every_kind
def test_everything_may_be_removed_and_added_again(setup):
    index = private(setup)
    full = index.info()["bytes"]
    assert index.remove(IDS) == COUNT
    assert index.search(QUERIES).ids.shape == (len(QUERIES), 0)
    assert index.info()["bytes"] < full / 2
    index.add(VECTORS, IDS)
    assert_promise(index, QUERIES)
    assert index.items()["lot"].null_count == COUNT
