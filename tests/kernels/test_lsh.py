"""The classic behaviour of random-hyperplane signatures."""

import numpy as np
import pytest

import nearish
from nearish.engine import Settings, Snapshot
from nearish.engine.plans import Plan
from nearish.jobs import Job
from nearish.kernels.query import WORK


def test_a_stricter_agreement_threshold_shrinks_the_candidates_and_the_recall(monkeypatch):
    monkeypatch.setattr("nearish.engine.layout.MEASURABLE", 10**6)  # searches by effort need no calibration
    vectors = np.random.default_rng(0).normal(size=(50_200, 32)).astype(np.float32)
    items, queries = vectors[200:], vectors[:200]
    truth = np.argsort(-queries @ (items / np.linalg.norm(items, axis=1, keepdims=True)).T, axis=1)[:, :10]
    fractions, recalls = np.zeros((2, 4, 3))
    for seed in range(4):  # one draw of 16 hyperplanes moves the smallest fraction by a tenth or two
        settings = Settings(32, "cosine", "lsh", seed=seed, options={"bits": 16})
        snapshot = Snapshot.empty(settings).changed(items, None, Job())[0]
        lsh = snapshot.layout.structure
        for at, agreeing in enumerate((10, 12, 14)):
            found = Plan.of(lsh, snapshot.store, 10, lsh.chosen_knobs(16 - agreeing, 10, 0)).run(queries, None, Job())
            full = found.rows[:, -1] >= 0  # the others go on to a scan
            np.testing.assert_array_equal(found.rows[full], snapshot.search(queries, 10, effort=16 - agreeing)[0][full])
            fractions[seed, at] = found.reports[:, WORK].mean() / len(items)
            recalls[seed, at] = nearish.recall(found.rows, truth)
    assert fractions.mean(axis=0) == pytest.approx([0.25, 0.05, 0.004], rel=0.25)
    assert (np.diff(recalls, axis=1) < -0.1).all()


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dot"])
def test_hash_tables_find_more_within_a_wider_radius(metric, tmp_path):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(6200, 12)) * rng.uniform(0.5, 2, (6200, 1))).astype(np.float32)
    index = nearish.build(vectors[200:5000], metric=metric, kind="lsh", bits=10, tables=4)
    index.add(vectors[5000:])
    index.save(tmp_path / "index")
    index, queries = nearish.open(tmp_path / "index"), vectors[:200]
    truth = index.search(queries, exact=True).ids
    recalls = [nearish.recall(index.search(queries, effort=radius).ids, truth) for radius in (1, 2, 10)]
    assert recalls[0] < recalls[1] <= recalls[2] == 1
    assert nearish.recall(index.search(queries, recall=0.9).ids, truth) > 0.88
