"""Values and shapes at the edge of what is valid, and just past it."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from contract.shop import (
    COUNT,
    IDS,
    QUERIES,
    VECTORS,
    Truth,
    assert_promise,
    assert_same,
    contents,
    every_kind,
    every_kind_with,
    every_pair,
    private,
    shared,
)
from numba.core import event

import nearish
from nearish.errors import InputError


def assert_refused_everywhere(setup, row_3):
    """Each call that takes vectors names the bad row, and the index stays as it was."""
    index, vectors = private(setup), VECTORS[:6].astype(np.float64)
    vectors[3] = row_3
    before = contents(index)
    for call in setup.build, index.add, index.search, index.tune, lambda given: index.upsert(given, IDS[:6]):
        with pytest.raises(InputError, match=r"\b3\b"):
            call(vectors)
    with pytest.raises(InputError):
        index.within(vectors[3], 1.0)
    assert contents(index) == before


@every_kind
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_a_value_that_is_not_a_finite_float32_is_refused(setup, value):
    assert_refused_everywhere(setup, np.append(np.ones(31), value))


@every_kind_with("cosine")
def test_a_zero_vector_has_no_cosine(setup):
    assert_refused_everywhere(setup, 0)


@every_kind_with("euclidean")
def test_a_zero_vector_is_fine_under_other_metrics(setup):
    vectors = np.vstack([np.zeros(32), VECTORS[:500]])
    assert setup.build(vectors).search(vectors[0], k=1).ids.tolist() == [0]
    by_dot = setup._replace(metric="dot").build(vectors)
    assert by_dot.search(vectors[0]).distances.tolist() == [0] * 10


@every_kind_with("euclidean", "float16")
def test_a_value_past_float16_is_found_or_refused(setup):
    vectors = VECTORS[:500].copy()
    vectors[321, 5] = 70_000
    try:
        index = setup.build(vectors)
    except InputError as error:
        assert "321" in str(error)
    else:
        hits = index.search(vectors[321], k=500)
        assert hits.ids[0] == 321 and np.isfinite(hits.distances).all()


@every_kind
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_data_does_not_matter(setup, scale):
    index = setup.build(VECTORS[:1500] * scale)
    unscaled = oracle.distances(VECTORS[:1500], QUERIES, setup.metric)
    oracle.assert_recall(index.search(QUERIES * scale).ids, unscaled)


@every_kind_with("cosine")
def test_cosine_distances_stay_between_0_and_2(setup):
    index = setup.build(VECTORS[:500])
    equal, opposite = index.search(VECTORS[:500], k=1).distances, index.search(-VECTORS[:500], k=500).distances[:, -1]
    assert equal.min() >= 0 and np.median(equal) < 1e-6
    assert opposite.max() <= 2 and opposite.min() > 2 - 1e-6


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = [
    np.asfortranarray,
    read_only,
    lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    lambda array: array[::-1].copy()[::-1],
    lambda array: array.astype(np.float64),
    lambda array: array.astype(">f4"),
    lambda array: np.frombuffer(b"\0" + array.tobytes(), np.float32, offset=1).reshape(array.shape),
]


@every_kind
def test_any_array_layout_gives_the_same_result_and_compiles_nothing(setup):
    def use(layout):
        index = setup.build(layout(VECTORS[:600]))
        index.add(layout(VECTORS[600:610]))
        return index.search(layout(QUERIES)), index.search(layout(QUERIES)[0])

    expected = use(np.copy)
    with event.install_recorder("numba:compiler_lock") as compilations:  # taken to load from the cache, too
        for layout in LAYOUTS:
            for hits, same in zip(use(layout), expected, strict=True):
                assert_same(hits, same)
    assert not compilations.buffer


@every_kind
def test_vectors_from_other_libraries(setup):
    vectors = np.rint(VECTORS[:200] * 20)
    expected = setup.build(vectors).search(vectors[:5])
    forms = [
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        lambda array: array.astype(np.int16),
        lambda array: pa.array(array.tolist()),
        lambda array: pd.Series(list(array)),
        lambda array: pl.Series(array),
    ]
    for form in forms:
        assert_same(setup.build(form(vectors)).search(form(vectors[:5])), expected)


@every_kind
def test_the_users_vectors_are_neither_changed_nor_needed(setup):
    vectors, queries = VECTORS[:600].copy(), QUERIES.copy()
    index = setup.build(vectors[:590])
    index.add(vectors[590:])
    before = index.search(queries)
    assert (vectors == VECTORS[:600]).all() and (queries == QUERIES).all()
    vectors[:] = np.nan
    assert_same(index.search(queries), before)
    np.testing.assert_array_equal(index.get(np.arange(600)), VECTORS[:600])


@every_pair
def test_k_above_the_count_returns_everything(setup):
    index = shared(setup)
    for k in (COUNT - 1, COUNT + 1, 10**12):
        Truth(index, QUERIES[:3]).check(index.search(QUERIES[:3], k), k)


@every_kind
def test_a_large_k_keeps_the_promise(setup):
    assert_promise(shared(setup), QUERIES[:30], k=1000)


@every_kind
def test_an_empty_index_returns_nothing(setup):
    for index in setup.empty(), setup.build(VECTORS[:0]):
        assert len(index) == 0 and index.items().num_rows == 0
        assert index.search(QUERIES[0]).ids.shape == index.within(QUERIES[0], 1.0).ids.shape == (0,)
        hits = index.search(QUERIES[:3])
        assert hits.ids.shape == hits.distances.shape == (3, 0)
        assert hits.to_arrow().num_rows == 0


@every_kind
def test_no_queries_give_no_results(setup):
    hits = shared(setup).search(QUERIES[:0])
    assert hits.ids.shape == hits.distances.shape == (0, 10)


@every_kind
def test_a_wrong_dimension_is_refused(setup):
    index = private(setup)
    for call in index.search, index.add, index.tune:
        with pytest.raises(InputError, match=r"31.*32|32.*31"):
            call(VECTORS[:4, :31])


@every_kind
def test_wrong_search_settings_are_refused(setup):
    for name, values in {"k": [-1, 2.5, "3"], "recall": [0, 1.5, np.nan], "threads": [0], "effort": [np.nan]}.items():
        for value in values:
            with pytest.raises(InputError, match=name):
                shared(setup).search(QUERIES, **{name: value})


@every_kind
def test_wrong_build_settings_are_refused(setup):
    for name, value in {"metric": "manhattan", "precision": "int4", "recall": 2, "degre": 8}.items():
        with pytest.raises(InputError, match=name):
            nearish.build(VECTORS[:10], **setup._asdict() | {name: value})
