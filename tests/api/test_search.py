"""The shapes of results, filters shared and per query, and hits as tables."""

import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import nearish


def skus(numbers):
    return [f"sku-{n}" for n in numbers]


def nearest(vectors, query, allowed=range(300), k=10):
    return skus(sorted(allowed, key=lambda n: np.linalg.norm(vectors[n] - query.astype(float)))[:k])


def listed(hits):
    return [ids.tolist() for ids in hits.ids]


def test_a_vector_gives_vectors_and_a_matrix_gives_matrices(shop, vectors, queries):
    one, many = shop.search(queries[0]), shop.search(queries)
    assert one.ids.tolist() == nearest(vectors, queries[0])
    assert many.ids.tolist() == [nearest(vectors, query) for query in queries]
    np.testing.assert_allclose(one.distances, np.linalg.norm(shop.get(one.ids) - queries[0], axis=1), rtol=1e-5)
    assert many.distances.shape == (4, 10)
    assert shop.search(queries[:1], k=999).ids.shape == (1, 300)


def test_shared_filters_combine_and_give_matrices(shop, vectors, queries):
    hits = shop.search(queries, where={"aisle": 1}, among=skus(range(0, 999, 2)), exclude=skus([*range(100), 777]))
    assert hits.ids.tolist() == [nearest(vectors, query, range(100, 300, 6)) for query in queries]
    assert shop.search(queries, among=skus([1, 2, 2, 3]), exclude="sku-2").ids.shape == (4, 2)
    assert shop.search(queries[0], among="sku-7").ids.tolist() == ["sku-7"]
    assert shop.search(queries, among=[]).ids.shape == (4, 0)
    assert shop.search(queries, where={}, exclude=[]).ids.tolist() == shop.search(queries).ids.tolist()
    assert shop.search(queries[0], among=iter(skus([5]))).ids.tolist() == ["sku-5"]


def test_a_huge_exclude(queries):
    vectors = np.random.default_rng(2).standard_normal((1500, 8))
    index = nearish.build(vectors, metric="euclidean", kind="exact", ids=skus(range(1500)))
    hits = index.search(queries, exclude=skus(range(1480)))
    assert hits.ids.tolist() == [nearest(vectors, query, range(1480, 1500)) for query in queries]


def test_filters_per_query_give_lists(shop, vectors, queries):
    where = [{"aisle": 1}, None, {"price": {"$lt": 3}}, {"aisle": 1}]
    exclude = [skus(range(150)), None, ["sku-0", "unknown"], []]
    allowed = [range(151, 300, 3), range(300), [1, 2], range(1, 300, 3)]
    hits = shop.search(queries, where=where, exclude=exclude)
    assert isinstance(hits.ids, list)
    assert listed(hits) == [nearest(vectors, *pair) for pair in zip(queries, allowed, strict=True)]
    assert list(map(len, hits.distances)) == [10, 10, 2, 10]


@pytest.mark.parametrize("form", [list, np.array, pa.array, pl.Series, lambda lists: list(map(set, lists))])
def test_ids_per_query_in_any_form(shop, vectors, queries, form):
    numbers = np.arange(12).reshape(4, 3).tolist()
    hits = shop.search(queries, among=form([skus(each) for each in numbers]))
    assert listed(hits) == [nearest(vectors, *pair) for pair in zip(queries, numbers, strict=True)]


def test_errors_name_the_users_query(shop, queries):
    where = [{"aisle": n} for n in range(4)]
    with pytest.raises(nearish.InputError, match="3 entries for 4 queries"):
        shop.search(queries, where=where[:3])
    with pytest.raises(nearish.InputError, match=r"query 3.*colour"):
        shop.search(queries, where=[*where[:3], {"colour": 1}])
    queries[2, 0] = np.nan
    for call in (shop.search, shop.within):
        with pytest.raises(nearish.InputError, match="row 2"):
            call(queries, 5, where=where)


@pytest.mark.parametrize(
    "filters", [{"where": "aisle = 1"}, {"where": 0}, {"where": np.ones(300, bool)}, {"among": [1]}, {"exclude": 1.5}]
)
def test_a_malformed_filter_is_never_ignored(shop, queries, filters):
    with pytest.raises(nearish.InputError):
        shop.search(queries, **filters)


def test_a_repeated_filter_is_never_mistaken_for_another(shop, queries):
    def found(where):
        return set(shop.search(queries[0], k=300, where=where).ids)

    where = {"price": 1}
    assert found(where) == found(where) == {"sku-1"}
    with pytest.raises(nearish.InputError):
        found({"price": True})
    where["price"] = 2
    assert found(where) == {"sku-2"}
    shop.update("sku-9", {"price": 2})
    assert found(where) == {"sku-2", "sku-9"}
    long = np.full(5000, -1)
    for price in (4, 5):
        long[2500] = price
        assert found({"price": {"$in": long}}) == found({"price": {"$in": (n for n in [price])}}) == {f"sku-{price}"}


def test_similar_leaves_out_the_item_but_not_its_twin(shop, vectors):
    assert shop.similar("sku-5").ids.tolist() == nearest(vectors, vectors[5], k=11)[1:]
    assert shop.similar(skus([5, 6]), k=999).ids.shape == (2, 299)
    shop.add(vectors[5], "twin")
    assert shop.similar(["sku-5", "twin"], k=1).ids.tolist() == [["twin"], ["sku-5"]]
    assert shop.similar("sku-5", k=1, exclude="twin").ids.tolist() == nearest(vectors, vectors[5], k=2)[1:]
    few = shop.similar(skus([0, 7]), where={"price": {"$lt": 2}})
    assert list(map(set, few.ids)) == [{"sku-1"}, {"sku-0", "sku-1"}]
    with pytest.raises(nearish.UnknownIdError, match="absent"):
        shop.similar("absent")


def test_within(shop, vectors, queries):
    close = [np.flatnonzero(np.linalg.norm(vectors - query, axis=1) <= 2.5) for query in queries]
    assert listed(shop.within(queries, 2.5)) == [
        nearest(vectors, q, c, 300) for q, c in zip(queries, close, strict=True)
    ]
    first, *rest = [n for n in close[0] if n % 3 == 0]
    hits = shop.within(queries[0], 2.5, where={"aisle": 0}, exclude=skus([first]))
    assert hits.ids.tolist() == nearest(vectors, queries[0], rest, 300)


def test_hits_as_tables(shop, queries):
    hits = shop.search(queries[:3], among=[skus([4]), [], skus([7, 8])])
    shop.remove(where={"price": {"$lt": 290}})  # hits keep the items as they were found
    table = hits.to_arrow().to_pydict()
    assert list(table) == ["query", "rank", "id", "distance", "price", "aisle"]
    assert (table["query"], table["rank"]) == ([0, 2, 2], [1, 1, 2])
    assert table["id"] == skus(table["price"]) == np.concatenate(hits.ids).tolist()
    assert table["distance"] == np.concatenate(hits.distances).tolist()
    assert hits.to_pandas().to_dict("list") == pickle.loads(pickle.dumps(hits)).to_arrow().to_pydict() == table
    assert shop.search(queries, k=2).to_arrow()["query"].to_pylist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert shop.search(queries[0], k=2).to_arrow()["rank"].to_pylist() == [1, 2]
    assert shop.search(queries, among=[]).to_arrow().num_rows == shop.search([]).to_arrow().num_rows == 0


def test_an_attribute_named_like_a_column_of_hits_is_kept(vectors):
    index = nearish.build(vectors, metric="dot", attributes={"rank": "high", "rank_": "low"})
    (row,) = index.search(vectors[0], k=1).to_arrow().to_pylist()
    assert (row["rank"], row["rank__"], row["rank_"]) == (1, "high", "low")


@pytest.mark.parametrize(("good", "bad"), [(10, 10.0), (1, True)])
def test_a_k_that_is_no_integer_is_refused_after_an_equal_one(shop, queries, good, bad):
    for call in (shop.search, shop.explain):
        call(queries[0], good)
        with pytest.raises(nearish.InputError, match="k must be an integer"):
            call(queries[0], bad)


def test_exclusions_of_every_form_join_the_item_itself(shop, vectors):
    numbers, near = [3, 4, 5, 6], [nearest(vectors, vectors[n], k=6) for n in (3, 4, 5, 6)]
    plain = [[near[0][2], "unknown", near[0][1], near[0][2]], None, tuple(near[2][:2]), {near[3][3]}]
    mixed = [np.array(plain[0]), None, iter(plain[2]), near[3][3]]
    expected = [[id for id in ids[1:] if id not in (out or ())][:3] for ids, out in zip(near, plain, strict=True)]
    for exclude in (plain, mixed):
        assert listed(shop.similar(skus(numbers), 3, exclude=exclude)) == expected
    with pytest.raises(nearish.InputError, match="id in row 1 is null"):
        shop.similar(skus(numbers), exclude=[skus([1, 2]), [], ["sku-1", None], []])
    assert shop.similar([], exclude=np.empty((0, 2), object)).ids == []


def test_a_batch_of_ranges_of_very_different_sizes():
    rng = np.random.default_rng(3)
    sizes = [1, 50, 150, 600, 1500]
    centres = 100 * np.eye(len(sizes), 8)
    vectors = centres.repeat(sizes, axis=0) + rng.standard_normal((sum(sizes), 8))
    index = nearish.build(vectors, metric="euclidean", kind="ivf")
    exclude = [[0], [], [60, 0], None, [900]]
    hits = index.within(centres, 30, recall=1, exclude=exclude)
    for centre, out, ids, distances in zip(centres, exclude, hits.ids, hits.distances, strict=True):
        apart = np.linalg.norm(vectors - centre, axis=1)
        assert set(ids) == set(np.flatnonzero(apart <= 30)) - set(out or ())
        np.testing.assert_allclose(distances, np.sort(apart[ids]), rtol=1e-4)
    assert len(index.within(centres[0], 1e300).ids) == len(vectors)
    many = index.within(np.tile(centres[:2], (2100, 1)), 30, among=range(5))
    assert list(map(len, many.ids)) == [1, 4] * 2100
