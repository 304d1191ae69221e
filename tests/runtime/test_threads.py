"""Searches and writes from several threads at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearish

VECTORS = np.random.default_rng(0).standard_normal((6000, 16), np.float32)
BATCH = 250


@pytest.mark.parametrize("kind", nearish.KINDS)
def test_a_search_sees_the_index_before_or_after_a_whole_write(kind):
    """Each write adds or removes one whole batch, through merges and compactions."""
    batches = np.arange(6000) // BATCH
    index = nearish.build(VECTORS[:3000], metric="euclidean", kind=kind, attributes={"batch": batches[:3000]})
    done = threading.Event()

    def search(query):
        while not done.wait(0.01):
            everything = index.search(query, k=6000)
            assert set(np.bincount(everything.ids // BATCH)) <= {0, BATCH}
            assert len(set(everything.ids)) == len(everything.ids) in (3000, 3000 + BATCH)
            assert len(index.search(query, k=6000, where={"batch": 12}).ids) in (0, BATCH)
            hits = index.search(query)
            np.testing.assert_allclose(hits.distances, np.linalg.norm(VECTORS[hits.ids] - query, axis=1), rtol=1e-4)
            assert hits.to_arrow()["batch"].to_pylist() == batches[hits.ids].tolist()

    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search, -query) for query in VECTORS[:2]]
        try:
            for batch in range(12, 15):
                index.add(VECTORS[batches == batch], attributes={"batch": batch})
                index.remove(where={"batch": batch - 12})
        finally:
            done.set()
        for each in searches:
            each.result()
    assert index.items()["id"].to_pylist() == list(range(3 * BATCH, 15 * BATCH))


def test_writers_on_several_threads_take_turns(tmp_path):
    with nearish.Index(16, metric="dot", path=tmp_path / "x") as index, ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(index.add, VECTORS[:100])))
        np.testing.assert_array_equal(nearish.open(tmp_path / "x").get(ids), VECTORS[:100])
