"""What any two indexes can be compared by: their answers, recall, work and speed, each searching as it usually does."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.pair import SIDES, Facts, Pair
from nearish.lab.compare.queries import Asked
from nearish.lab.compare.walks import Walks

PASSES = 3  # the sides take turns and the best pass counts, so that a busy moment falls on neither
PASS_SECONDS = 0.3


def _speed(index: Index, asked: Asked, effort: Any, count: int) -> float:
    exclude = asked.excluded(slice(count))
    began = time.perf_counter()
    index.search(asked.vectors[:count], asked.k, effort=effort, exclude=exclude, threads=1)
    return count / (time.perf_counter() - began)


def _speeds(pair: Pair, asked: Sequence[Asked], efforts: Sequence[Any]) -> list[float]:
    """Queries a second in a batch on one thread. Both get the same queries: as many as the slower has time for."""
    sides = list(zip(pair.indexes, asked, efforts, strict=True))
    slowest = min(_speed(*side, min(16, len(asked[0]))) for side in sides)
    count = min(len(asked[0]), max(16, int(slowest * PASS_SECONDS)))
    return list(np.max([[_speed(*side, count) for side in sides] for _ in range(PASSES)], axis=0).tolist())


def results(pair: Pair, asked: Sequence[Asked], efforts: Sequence[Any], job: Job) -> Facts:
    walks = [
        Walks.of(index, queries, effort, None, f"Searching {side}", job)
        for side, index, queries, effort in zip(SIDES, pair.indexes, asked, efforts, strict=True)
    ]
    answers = [
        (a.hits.ids.tolist(), b.hits.ids.tolist()) for a, b in zip(walks[0].traces, walks[1].traces, strict=True)
    ]
    overlaps = [len(set(a) & set(b)) / max(len(a), len(b)) if a or b else 1.0 for a, b in answers]
    sides = zip(SIDES, walks, efforts, _speeds(pair, asked, efforts), strict=True)
    return {
        "overlap": float(np.mean(overlaps)),
        "least_overlap": min(overlaps),
        "identical_share": float(np.mean([a == b for a, b in answers])),
    } | {side: {"effort": effort, "queries_a_second": speed} | each.facts() for side, each, effort, speed in sides}
