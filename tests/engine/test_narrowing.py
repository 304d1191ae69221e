"""A graph holds float32 values in fewer bytes where that loses nothing, and no answer shows it."""

import pickle
from functools import cache

import numpy as np
import oracle
import pytest
from contract.shop import assert_promise, assert_same

import nearish
from nearish.codecs.store import Store
from nearish.jobs import Job

COUNT, DIM = 1500, 40
FLOATS, QUERIES = (20 * oracle.clustered(count, DIM, seed=count) + 128 for count in (COUNT, 50))
VECTORS = {"pixels": FLOATS.round().clip(0, 255), "halves": FLOATS.astype(np.float16).astype(np.float32)}
SAVED = {"pixels": 3 * DIM - 8, "halves": 2 * DIM}  # bytes a row
both = pytest.mark.parametrize("values", VECTORS)


@cache
def _pickled(values, metric):
    return pickle.dumps(nearish.build(VECTORS[values], metric=metric, kind="graph"))


def narrow(values, metric="euclidean"):
    return pickle.loads(_pickled(values, metric))


def assert_holds(index, vectors):
    assert index.get(range(len(vectors))).tobytes() == vectors.tobytes()
    assert (index.info()["precision"], index.info()["rounding_error"]) == ("float32", 0)
    assert_promise(index, QUERIES)


@pytest.mark.parametrize(("values", "metric"), [*(("pixels", each) for each in oracle.METRICS), ("halves", "cosine")])
def test_the_answers_are_the_same_from_fewer_bytes(values, metric, monkeypatch):
    index = narrow(values, metric)
    monkeypatch.setattr(Store, "narrowed", lambda store, _: store)
    wide = nearish.build(VECTORS[values], metric=metric, kind="graph")
    assert wide.info()["bytes"] - index.info()["bytes"] >= COUNT * SAVED[values]
    for how in {"effort": 30}, {"exact": True}:
        assert_same(index.search(QUERIES, **how), wide.search(QUERIES, **how))
        assert_same(index.similar(range(50), **how), wide.similar(range(50), **how))
    assert index.edges() == wide.edges()
    assert_holds(index, VECTORS[values])


@pytest.mark.parametrize(
    ("row", "size"),
    [
        ([3], 2),
        ([0.1], 4),
        ([0, 255] * 2, 8),
        ([-100, 155] * 8, 24),
        ([0, 257, 1, 2] * 4, 32),
        ([-0.0, 1] * 8, 32),
        ([1e5, 1, 2, 3] * 4, 64),
        ([1e-9, 1, 2, 3] * 4, 64),
    ],
)
def test_a_row_takes_the_fewest_bytes_that_keep_every_bit(row, size):
    given = np.array([row], np.float32)
    store = Store.empty(len(row), "euclidean", "float32").appended(given, Job(1)).narrowed(Job(1))
    assert (store.packed(np.arange(1)).nbytes, store.vectors(np.arange(1)).tobytes()) == (size, given.tobytes())


@both
def test_a_row_that_does_not_fit_widens_them_all(values, tmp_path):
    path, vectors = tmp_path / "index", np.vstack([VECTORS[values], VECTORS[values][:40, ::-1], FLOATS[:40]])
    vectors[-1, 0] = 1e6  # beyond float16
    narrow(values).save(path)
    size = path.stat().st_size
    with nearish.open(path, write=True) as writer:
        reader = nearish.open(path)
        assert_holds(reader, VECTORS[values])
        writer.add(vectors[COUNT:-40])
        writer.save(tmp_path / "narrow")
        assert (tmp_path / "narrow").stat().st_size < size + COUNT * SAVED[values] / 2
        writer.add(vectors[-40:])
        vectors[7] = QUERIES[0]
        writer.upsert(vectors[7], 7)
        reader.refresh()
        for index in writer, reader, nearish.open(path):
            assert_holds(index, vectors)
    assert path.stat().st_size > size + COUNT * SAVED[values]
    assert_holds(nearish.open(path), vectors)


def test_a_rebuild_narrows_them_again():
    index = narrow("pixels")
    index.add(FLOATS[:1])
    wide = pickle.loads(pickle.dumps(index)).info()["bytes"]
    index.remove(range(1200, COUNT + 1))
    assert index.info()["bytes"] < 0.8 * wide - 1200 * SAVED["pixels"] / 2
    assert_holds(index, VECTORS["pixels"][:1200])
    index.remove(range(1200))
    index.add(FLOATS[:100], range(100))
    assert_holds(index, FLOATS[:100])


def test_they_can_be_lent_explained_and_compared():
    pixels, halves = narrow("pixels"), narrow("halves")
    borrower = halves.with_vectors(pixels)
    assert_holds(pickle.loads(pickle.dumps(borrower)), VECTORS["pixels"])
    borrower.add(FLOATS[:40])
    assert_holds(borrower, np.vstack([VECTORS["pixels"], FLOATS[:40]]))
    assert_holds(pixels, VECTORS["pixels"])
    assert_same(pixels.explain(QUERIES[0], effort=30).hits, pixels.search(QUERIES[0], effort=30))
    facts = nearish.compare(pixels, narrow("pixels"), QUERIES, effort=30, control=False).to_dict()
    assert facts["overlap"]["jaccard"]["least"] == facts["results"]["identical_share"] == 1
