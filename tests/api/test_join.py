"""`nearish.join`, against a scan."""

import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from contract.shop import assert_same

import nearish
from nearish import joining

COUNT = 4000
VECTORS = oracle.clustered(COUNT, spread=1)
COPIES = np.where(np.arange(COUNT)[:, None] % 3, VECTORS, VECTORS[0])


@pytest.fixture(autouse=True)
def scans_fewer(monkeypatch):
    monkeypatch.setattr(joining, "SCANNED", 1000)


def checked_join(vectors, k=10, metric="euclidean", recall=0.95):
    """Join and check the answer. Returns whether it came from the descent, and not from an index."""
    stages, rows = set(), np.arange(0, len(vectors), 7)
    hits = nearish.join(vectors, k, metric=metric, recall=recall, progress=lambda stage, *_: stages.add(stage))
    assert hits.ids.shape == (len(vectors), k) and (hits.ids != np.arange(len(vectors))[:, None]).all()
    assert (np.diff(hits.distances) >= 0).all()
    table = oracle.distances(vectors, vectors[rows], metric)
    true = np.take_along_axis(table, hits.ids[rows], 1)
    np.testing.assert_allclose(hits.distances[rows], true, rtol=1e-4, atol=1e-6 * np.abs(table).mean())
    table[np.arange(len(rows)), rows] = np.inf
    oracle.assert_recall(hits.ids[rows], table, k, recall)
    return "Measuring distances" in stages


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("k", "recall"), [(1, 0.95), (10, 0.99), (50, 0.95), (200, 0.9)])
def test_the_descent_keeps_the_recall(metric, k, recall):
    assert checked_join(VECTORS, k, metric, recall)


@pytest.mark.parametrize(
    "vectors",
    [VECTORS[VECTORS[:, 0].argsort()], COPIES, VECTORS * 1e-20, VECTORS * 1e14, oracle.clustered(COUNT, 130)],
    ids=["sorted", "copies", "tiny", "huge", "projected"],
)
def test_awkward_rows(vectors):
    assert checked_join(vectors)


@pytest.mark.parametrize(
    ("vectors", "settings"),
    [
        (oracle.clustered(COUNT, spread=0.003), {}),
        (VECTORS[:1000], {}),
        (VECTORS[:1500], {"metric": "dot"}),
        (VECTORS[:1500], {"recall": 1}),
        (VECTORS[:1500], {"k": 300}),
    ],
    ids=["too tight for bytes", "few", "dot", "exact", "many neighbours"],
)
def test_an_index_answers_where_the_descent_cannot(vectors, settings):
    assert not checked_join(vectors, **settings)


def test_noise_keeps_the_recall_either_way():
    checked_join(oracle.gaussian(COUNT, 64))


def test_the_answer_is_the_same_on_any_number_of_threads():
    assert_same(*(nearish.join(VECTORS, metric="cosine", threads=threads) for threads in (1, 3)))


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_few_vectors_get_all_the_others(count):
    found = nearish.join(VECTORS[:count], metric="euclidean").ids
    assert [sorted(ids) for ids in found] == [sorted(set(range(count)) - {row}) for row in range(count)]


@pytest.mark.parametrize("count", [100, 1500])
def test_a_file_gives_its_ids_and_attributes(count, tmp_path):
    names, path = np.array([f"item {row}" for row in range(count)]), tmp_path / "items.parquet"
    pq.write_table(pa.table({"id": names, "row": np.arange(count), "vector": list(VECTORS[:count])}), path)
    hits, rows = nearish.join(path, metric="cosine"), nearish.join(VECTORS[:count], metric="cosine").ids
    assert hits.ids.tolist() == names[rows].tolist()
    assert hits.to_arrow()["row"].to_pylist() == rows.ravel().tolist()


@pytest.mark.parametrize(
    ("vectors", "settings", "message"),
    [
        (VECTORS, {"k": 0}, "k must be"),
        (VECTORS, {"k": 2.0}, "k must be"),
        (VECTORS, {"metric": "l2"}, "unknown metric"),
        (VECTORS, {"recall": 0}, "recall must be"),
        (VECTORS, {"threads": 0}, "threads must be"),
        (VECTORS[0], {}, "must be a matrix"),
        (np.vstack([VECTORS, np.full(32, np.nan)]), {}, "row 4000 holds NaN"),
        (np.vstack([VECTORS, np.zeros(32)]), {}, "row 4000 is a zero vector"),
    ],
)
def test_bad_input(vectors, settings, message):
    with pytest.raises(nearish.InputError, match=message):
        nearish.join(vectors, **{"metric": "cosine"} | settings)
