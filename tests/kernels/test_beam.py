"""Vamana's search against the textbook's."""

import numpy as np
import pytest

from nearish.engine import Settings, Snapshot
from nearish.engine.plans import Plan
from nearish.jobs import Job
from nearish.kernels.query import WORK


def greedy_search(targets, distances, start, beam):
    seen, expanded = {start}, set()
    while waiting := [node for node in sorted(seen, key=distances.__getitem__)[:beam] if node not in expanded]:
        expanded.add(waiting[0])
        seen.update(target for target in targets[waiting[0]].tolist() if target >= 0)
    return sorted(seen, key=distances.__getitem__)[:beam], len(seen)


@pytest.mark.parametrize("dim", [8, 96])
def test_bytes_do_not_change_the_path_of_an_exact_walk(dim):
    vectors = np.random.default_rng(0).normal(size=(940, dim)).astype(np.float32)
    items, queries = vectors[40:], vectors[:40]
    snapshot = Snapshot.empty(Settings(dim, "euclidean", "vamana", options={"degree": 8})).changed(items, None, Job())[
        0
    ]
    graph = snapshot.layout.structure
    assert graph.start == np.linalg.norm(items - items.mean(axis=0), axis=1).argmin()
    found = Plan.of(graph, snapshot.store, 10, graph.knobs(12, 10, 0)).run(queries, None, Job())
    for query, rows, report in zip(queries, found.rows, found.reports, strict=True):
        distances = np.linalg.norm(items.astype(float) - query, axis=1)
        best, evaluated = greedy_search(graph.layers[0].targets, distances, graph.start, 12)
        assert (rows.tolist(), report[WORK]) == (best[:10], evaluated)
