"""`NeighborsTransformer` against PyNNDescent's at equal recall, and against the library's own batch."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.arena import Arena
from benchmarks.report import Report
from nearish.lab.truth import Truth

SETS = ("mpnet-768", "minilm-384", "sift-128")
ROWS = 100_000  # at most
NEIGHBORS = 15  # as UMAP asks for
JUDGED = 1000
# Multiples of PyNNDescent's misses to ask for, until the recall is no lower than its own. The transformer
# delivers more than it is asked for.
ALLOWANCES = (2.2, 1.8, 1.5, 1.2, 1, 0.7)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def run(arena: Arena, report: Report) -> None:
    from pynndescent import PyNNDescentTransformer

    from nearish.sklearn import NeighborsTransformer

    data, rng = arena.data, np.random.default_rng(0)
    samples = data.vectors[rng.permutation(len(data.vectors))[:ROWS]]
    truth = Truth.scan(samples, samples[:JUDGED], data.metric, NEIGHBORS + 1)
    settings = {"n_neighbors": NEIGHBORS, "metric": data.metric, "n_jobs": -1, "random_state": 0}

    def joined(transformer: Any) -> tuple[float, float]:
        seconds, graph = timed(partial(transformer.fit_transform, samples))
        return seconds, truth.recall(graph.indices.reshape(len(samples), -1)[:JUDGED])

    for transformer in (PyNNDescentTransformer, NeighborsTransformer):  # to compile
        transformer(**settings).fit_transform(samples[:20_000])
    their_seconds, their_recall = joined(PyNNDescentTransformer(**settings))
    report.figures("pynndescent", rows=len(samples), seconds=their_seconds, recall=their_recall)
    for allowance in ALLOWANCES:
        ours = NeighborsTransformer(**settings, recall=max(0.1, 1 - allowance * (1 - their_recall)))
        seconds, recall = joined(ours)
        report.figures("nearish", asked=ours.recall, seconds=seconds, recall=recall)
        if recall >= their_recall:
            break
    report.check("fit_transform / PyNNDescent's", their_seconds / seconds * (recall >= their_recall), least=2)

    queries = samples[:10_000]
    calls = partial(ours.transform, queries), partial(ours.index_.search, queries, NEIGHBORS + 1)
    through, direct = np.min([[timed(call)[0] for call in calls] for _ in range(arena.rounds)], axis=0)
    report.check("transform / Index.search", direct / through, least=0.7, qps=round(len(queries) / through))
