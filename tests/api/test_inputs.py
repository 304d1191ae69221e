"""Vectors and queries in every form that users have them, and the errors for those that are not vectors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearish

VECTORS = np.random.default_rng(0).integers(1, 100, (20, 4)).astype(np.float32)


def build(vectors, **settings):
    return nearish.build(vectors, metric="euclidean", kind="exact", **settings)


def sliced(kind):
    return pa.array([None, [0.0] * 4, *VECTORS.tolist(), None], kind)[2:-1]


FORMS = {
    "lists": VECTORS.tolist,
    "rows": lambda: list(VECTORS),
    "generator": lambda: (row for row in VECTORS),
    "float64": lambda: VECTORS.astype(np.float64),
    "float16": lambda: VECTORS.astype(np.float16),
    "uint8": lambda: VECTORS.astype(np.uint8),
    "big-endian": lambda: VECTORS.astype(">f4"),
    "objects": lambda: VECTORS.astype(object),
    "Fortran": lambda: np.asfortranarray(VECTORS),
    "strided": lambda: VECTORS.repeat(2, axis=1)[:, ::2],
    "read-only": lambda: np.broadcast_to(VECTORS, VECTORS.shape),
    "unaligned": lambda: np.frombuffer(bytearray(b"." + VECTORS.tobytes()), np.float32, offset=1).reshape(-1, 4),
    "unmasked": lambda: np.ma.array(VECTORS),
    "Arrow list": lambda: sliced(pa.list_(pa.float32())),
    "Arrow large list": lambda: sliced(pa.large_list(pa.float64())),
    "Arrow fixed list": lambda: sliced(pa.list_(pa.float32(), 4)),
    "Arrow chunks": lambda: pa.chunked_array([sliced(None)[:7], sliced(None)[7:]]),
    "Arrow tensor": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
    "Arrow table": lambda: pa.table({"embedding": sliced(None)}),
    "pandas frame": lambda: pd.DataFrame(VECTORS, index=range(100, 140, 2)),
    "pandas nullable": lambda: pd.DataFrame(VECTORS).convert_dtypes(),
    "pandas series": lambda: pd.Series(list(VECTORS), index=range(100, 120)),
    "pandas column": lambda: pd.DataFrame({"embedding": list(VECTORS)}),
    "Polars frame": lambda: pl.DataFrame(VECTORS),
    "Polars array": lambda: pl.Series(VECTORS),
    "Polars list": lambda: pl.Series(VECTORS.tolist()),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_vectors(form):
    index = build(form())
    assert index.search(form(), k=1).ids.ravel().tolist() == list(range(20))
    assert index.add(form()).tolist() == list(range(20, 40))
    np.testing.assert_array_equal(index.get(range(40)), np.tile(VECTORS, (2, 1)))


@pytest.mark.parametrize("form", [list, tuple, pa.array, pd.Series, pl.Series])
def test_a_flat_sequence_is_one_vector(form):
    index = build(VECTORS)
    assert index.search(form(VECTORS[3].tolist()), k=1).ids.tolist() == [3]
    assert index.add(form([1.0, 2.0, 3.0, 4.0])).tolist() == [20]


def test_files_and_sources(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS)
    for given in (tmp_path / "v.npy", str(tmp_path / "v.npy"), nearish.read(tmp_path / "v.npy")):
        assert build(given).search(given, k=1).ids.ravel().tolist() == list(range(20))
    source = nearish.Source(VECTORS, ids=np.arange(20) + 7, attributes={"n": range(20)}, metric="dot")
    index = nearish.build(source, metric=None)
    assert index.info()["metric"] == "dot"
    assert index.items(9).to_pylist() == [{"id": 9, "n": 2}]


def test_the_input_is_neither_changed_nor_needed_afterwards():
    vectors, ids, prices = VECTORS.copy(), np.arange(20) * 2, np.arange(20.0)
    index = nearish.build(vectors, metric="cosine", ids=ids, attributes={"price": prices})
    np.testing.assert_array_equal(vectors, VECTORS)
    vectors[:], ids[:], prices[:] = 0, 0, 0
    np.testing.assert_array_equal(index.get(6), VECTORS[3])
    assert index.items(6)["price"].to_pylist() == [3.0]


GOOD = [1.0, 2.0, 3.0, 4.0]
BAD = {
    "ragged": ([GOOD, GOOD, [1.0]], "row 2 .* 1 values"),
    "null row": ([GOOD, None], "row 1 .* null"),
    "null value": ([GOOD, [1.0, None, 3.0, 4.0]], "row 1"),
    "NaN": ([GOOD, [np.nan] * 4], "row 1"),
    "too large": ([GOOD, [1e300] * 4], "row 1"),
    "masked": (np.ma.masked_equal([GOOD, [9.0] * 4], 9), "row 1 .* null"),
    "Arrow null row": (pa.array([GOOD, GOOD, None], pa.list_(pa.float32(), 4))[1:], "row 1 .* null"),
    "Arrow null value": (pa.array([GOOD, [1.0, None, 3.0, 4.0]]), "row 1"),
    "Arrow ragged": (pa.array([GOOD, GOOD[:3], [*GOOD, 5.0]]), "row 1 .* 3 values"),
    "Arrow table": (pa.table({"id": [1], "embedding": [GOOD]}), "pass the column"),
    "pandas null": (pd.Series([GOOD, None]), "row 1 .* null"),
    "Polars null": (pl.Series([GOOD, None]), "row 1 .* null"),
    "strings": ([["1", "2", "3", "4"]], "real numbers"),
    "text": ("red shoes", "got the text"),
    "complex": (np.ones((2, 4), complex), "real numbers"),
    "three axes": (np.ones((2, 2, 4), np.float32), "shape"),
    "a number": (np.ones((), np.float32), "shape"),
    "None": (None, "NoneType"),
    "a dict": ({"a": GOOD}, "dict"),
}


@pytest.mark.parametrize(("given", "message"), BAD.values(), ids=BAD)
def test_what_is_not_vectors_is_refused_by_row(given, message):
    index = build(VECTORS)
    for call in (build, index.add, index.search):
        with pytest.raises(nearish.InputError, match=message):
            call(given)
    assert len(index) == 20


def test_a_wrong_dimension_is_refused():
    index = build(VECTORS)
    for call in (index.add, index.search, index.tune, lambda query: index.within(query, 1)):
        with pytest.raises(nearish.InputError, match="dimension"):
            call(np.ones(5, np.float32))


def test_nothing_is_a_valid_amount():
    index = build(VECTORS[:0])
    assert index.add([]).tolist() == []
    assert index.search(GOOD).ids.shape == (0,)
    assert index.search(VECTORS).ids.shape == (20, 0)
    index.add(VECTORS)
    assert index.search([], k=3).ids.shape == index.similar([], k=3).ids.shape == (0, 3)
    assert index.get([]).shape == (0, 4)
    with pytest.raises(nearish.InputError, match=r"nearish\.Index"):
        build([])
