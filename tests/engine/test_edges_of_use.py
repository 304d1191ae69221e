"""Growth, interruption and extreme values, where the engine's bookkeeping could come apart."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import nearish
from nearish.engine import Settings, Snapshot
from nearish.jobs import Job

GRAPHS = ["graph", "hnsw", "vamana"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def clusters(rng, count):
    return (2 * rng.normal(size=(50, 32))[rng.integers(50, size=count)] + rng.normal(size=(count, 32))).astype("f")


def nearest(vectors, queries):
    return np.argsort((vectors.astype(float) ** 2).sum(axis=1) - 2 * queries @ vectors.T.astype(float), axis=1)[:, :10]


@pytest.mark.parametrize("kind", [*GRAPHS, "ivf", "ivfpq"])
def test_a_small_new_cluster_added_in_one_call_is_found(rng, kind):
    old = clusters(rng, 12_000)
    index = nearish.build(old, metric="euclidean", kind=kind)
    new = (2 * rng.normal(size=32) + 0.7 * rng.normal(size=(670, 32))).astype("f")
    ids, queries = index.add(new[:470]), new[470:]
    assert nearish.recall(index.search(queries).ids, nearest(np.vstack([old, new[:470]]), queries)) > 0.93
    assert (index.search(new[:470], k=1).ids[:, 0] == ids).mean() > 0.95


@pytest.mark.parametrize("kind", GRAPHS)
def test_an_index_saved_after_an_interrupted_addition_opens(rng, kind):
    armed = False

    def progress(stage, done, total):
        if armed and stage == "Linking nodes":
            raise KeyboardInterrupt

    vectors = clusters(rng, 3000)
    index = nearish.Index(32, metric="euclidean", kind=kind, progress=progress)
    index.add(vectors[:2000])
    index.add(vectors[2000:2040])
    armed = True
    with pytest.raises(KeyboardInterrupt):
        index.add(vectors[2400:])
    armed = False
    for start in range(2040, 2360, 32):
        index.add(vectors[start : start + 32])
        copy = pickle.loads(pickle.dumps(index))
    assert nearish.recall(copy.search(vectors[2400:]).ids, nearest(vectors[:2360], vectors[2400:])) > 0.93


@pytest.mark.parametrize("kind", GRAPHS)
def test_an_old_snapshot_stays_within_its_own_rows(rng, kind):
    vectors = (clusters(rng, 50)[rng.integers(50, size=4000)] + 0.005 * rng.normal(size=(4000, 32))).astype("f")
    old = Snapshot.empty(Settings(32, "euclidean", kind)).changed(vectors[:3000], None, Job())[0]
    old = old.changed(vectors[3000:3032], None, Job())[0]
    old.changed(vectors[3032:3400], None, Job())
    found = old.search(vectors[3400:], 10, effort=200)[0]
    assert found.max() < 3032
    assert nearish.recall(found, nearest(vectors[:3032], vectors[3400:])) > 0.95


def test_memory_limits_growth_and_never_removal(rng):
    index = nearish.build(rng.normal(size=(500, 16)), metric="dot", kind="exact", memory=100_000)
    with pytest.raises(nearish.InputError, match="870 rows as exact need about"):
        index.add(rng.normal(size=(370, 16)))
    assert index.remove(range(150)) == 150
    assert len(index) == 350


def test_auto_turns_to_a_smaller_kind_when_memory_runs_short(rng):
    vectors = clusters(rng, 20_000)
    index = nearish.build(vectors[:2000], metric="cosine", memory="1.5MB")
    assert index.info()["kind"] == "exact"
    index.add(vectors[2000:])
    assert index.info()["kind"] == "ivfpq"
    assert "would not fit" in index.info()["why"]


def test_auto_follows_the_data(rng):
    def kind(vectors, metric):
        return nearish.build(vectors, metric=metric).info()["kind"]

    assert kind(clusters(rng, 15_000), "euclidean") == "graph"
    assert kind(rng.normal(size=(8000, 128)), "euclidean") == "ivfpq"
    assert kind(clusters(rng, 15_000) * rng.uniform(1, 9, (15_000, 1)), "dot") == "ivfpq"


def test_auto_keeps_a_graph_whose_walks_are_short_at_a_high_intrinsic_dimension(rng):
    topics = rng.normal(size=(32, 128)).repeat(500, axis=0) / 2 + rng.normal(size=(16_000, 128))
    info = nearish.build(topics, metric="euclidean").info()
    assert info["kind"] == "graph"
    assert int(info["why"].split("intrinsic dimension ")[1].split()[0]) > 30


@pytest.mark.parametrize("kind", ["exact", "graph", "ivf", "lsh"])
def test_a_row_that_overflows_the_estimates_is_still_found(rng, kind):
    index = nearish.build(1e-6 * rng.normal(size=(3000, 16)), metric="dot", kind=kind)
    added = 1e-6 * rng.normal(size=(40, 16))
    added[7] = 1e15
    index.add(added)
    assert index.search(np.ones(16), k=1, exact=True).ids.tolist() == [3007]


@pytest.mark.parametrize("scale", [1e-25, 1e-7, 1e13])
def test_euclidean_distances_hold_at_any_scale(rng, scale):
    vectors = (scale * clusters(rng, 2100)).astype("f")
    hits = nearish.build(vectors[100:], metric="euclidean", kind="graph").search(vectors[:100], recall=0.99)
    gaps = vectors[100:][hits.ids].astype(float) - vectors[:100, None]
    np.testing.assert_allclose(hits.distances, np.linalg.norm(gaps, axis=2), rtol=1e-4)
    assert nearish.recall(hits.ids, nearest(vectors[100:] / scale, vectors[:100] / scale)) > 0.97


def test_a_thread_may_search_after_the_main_one_has_ended():
    script = """
import threading, numpy, nearish
vectors = numpy.random.default_rng(0).normal(size=(3000, 8))
index = nearish.build(vectors, metric="cosine")
def search():
    threading.main_thread().join()
    print(index.search(vectors, threads=2).ids.shape)
threading.Thread(target=search).start()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "(3000, 10)\n"
