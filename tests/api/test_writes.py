"""Adding, replacing, updating and removing items, and reading them back."""

import json
import pickle

import numpy as np
import pytest

import nearish


def test_default_ids_are_never_reused(vectors):
    index = nearish.Index(8, metric="cosine")
    assert index.add(vectors[:3]).tolist() == [0, 1, 2]
    assert index.remove([2, 2, 99]) == 1
    assert index.add(vectors[3]).tolist() == [3]
    assert (len(index), 2 in index, np.int32(3) in index) == (3, False, True)
    assert index.remove(index.items()["id"]) == 3
    assert index.add(vectors[4]).tolist() == [4]


def test_upsert_and_update_keep_what_they_leave_out(shop, vectors):
    assert shop.upsert(vectors[:2], ["sku-7", "new"], {"aisle": [9, 9]}).tolist() == ["sku-7", "new"]
    shop.upsert(vectors[2], "sku-8")
    shop.update(["new", "sku-8"], [{"colour": "red"}, {"price": None}])
    assert shop.items(["new", "sku-8", "sku-7"]).to_pylist() == [
        {"id": "new", "price": None, "aisle": 9, "colour": "red"},
        {"id": "sku-8", "price": None, "aisle": 2, "colour": None},
        {"id": "sku-7", "price": 7, "aisle": 9, "colour": None},
    ]
    np.testing.assert_array_equal(shop.get(["sku-7", "new", "sku-8"]), vectors[:3])
    assert len(shop) == len(shop.items()) == 301


def test_ids_and_filters_narrow_each_other(shop):
    some = ["sku-3", "sku-1", "sku-0"]
    assert shop.items(some, where={"aisle": 0})["id"].to_pylist() == ["sku-3", "sku-0"]
    assert shop.remove(some, where={"aisle": 0}) == 2
    assert len(shop.items(where={"aisle": 0})) == shop.remove(where={"aisle": 0}) == 98
    assert shop.remove(where={"aisle": 0}) == shop.remove([]) == 0


FAULTS = {
    "an id that exists": lambda index, v: index.add(v, ["new", "sku-1"]),
    "an id twice": lambda index, v: index.upsert(v, ["sku-1", "sku-1"]),
    "too few ids": lambda index, v: index.upsert(v, ["sku-1"]),
    "no ids": lambda index, v: index.upsert(v),
    "ids of the wrong type": lambda index, v: index.remove([1]),
    "a bad vector": lambda index, v: index.upsert(v * [[1], [np.inf]], ["sku-1", "new"]),
    "a lossy cast": lambda index, v: index.upsert(v, ["sku-1", "new"], {"price": ["a", "b"]}),
    "an unknown id": lambda index, v: index.update(["sku-1", "absent"], {"price": 0}),
    "nothing to remove": lambda index, v: index.remove(),
    "an empty filter": lambda index, v: index.remove(where={}),
    "bad queries": lambda index, v: index.tune(v * np.nan),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_refused_write_changes_nothing(shop, vectors, fault, tmp_path):
    shop.save(tmp_path / "x")
    with nearish.open(tmp_path / "x", write=True) as index:
        with pytest.raises(nearish.NearishError):
            fault(index, vectors[:2])
        for each in (index, nearish.open(tmp_path / "x")):
            assert each.items() == shop.items()
            np.testing.assert_array_equal(each.get(each.items()["id"]), vectors)
        assert index.add(vectors[0], "new").tolist() == ["new"]


def test_looking_up_an_id_that_is_unknown_or_of_the_wrong_type(shop):
    for call in (shop.get, shop.items):
        with pytest.raises(KeyError, match="'absent'"):
            call(["sku-1", "absent"])
    for given in (1, ["sku-1"], None):
        with pytest.raises(nearish.InputError):
            assert given in shop


def test_a_closed_index_says_so(shop, vectors, tmp_path):
    with shop:
        assert "300 × 8" in repr(shop)
    shop.close()
    assert "closed" in repr(shop)
    for call, argument in [(shop.search, vectors), (shop.add, vectors), (shop.save, tmp_path / "x"), (len, shop)]:
        with pytest.raises(nearish.ClosedError):
            call(argument)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", nearish.KINDS)
def test_a_pickle_is_an_independent_copy(kind, vectors, queries, tmp_path):
    with nearish.build(vectors, metric="dot", kind=kind, attributes={"n": range(300)}, path=tmp_path / "x") as index:
        index.remove([1, 2])
        copy = pickle.loads(pickle.dumps(index))
        assert copy.search(queries).to_arrow() == index.search(queries).to_arrow()
        copy.add(queries)
        assert (len(copy), len(index), len(nearish.open(tmp_path / "x"))) == (302, 298, 298)


def test_info_is_json_and_names_items_by_id(shop, vectors):
    info = json.loads(json.dumps(shop.info()))
    assert (info["count"], info["id_type"], info["attributes"]) == (300, "string", ["price", "aisle"])
    info = nearish.build(vectors, metric="cosine", kind="vamana", ids=np.arange(300) + 1000, start=1007).info()
    assert info["start"] == 1007
