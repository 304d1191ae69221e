"""What any two indexes can be compared by: their answers, recall, work and speed, each searching as it usually does."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.figures import names, percent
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


def _searched(index: Index, asked: Asked, effort: Any, side: str, job: Job) -> tuple[list[list[Any]], Facts]:
    """The answers come from `search`: where a walk runs out of edges it goes on to scan, and `explain` does not."""
    answers = asked.answers(index, f"Searching {side}", job, effort=effort)
    walks = Walks.of(index, asked, effort, None, f"Counting the work of {side}", job)
    walks.measures["recall"] = asked.recalls(answers)
    scanned = [len(trace.hits.ids) < len(ids) for trace, (ids, _) in zip(walks.traces, answers, strict=True)]
    return [ids.tolist() for ids, _ in answers], {"scanned_share": float(np.mean(scanned))} | walks.facts()


def results(pair: Pair, asked: Sequence[Asked], efforts: Sequence[Any], job: Job) -> Facts:
    found, work = zip(
        *(_searched(*each, job) for each in zip(pair.indexes, asked, efforts, SIDES, strict=True)), strict=True
    )
    answers = list(zip(*found, strict=True))
    overlaps = [len(set(a) & set(b)) / max(len(a), len(b)) if a or b else 1.0 for a, b in answers]
    sides = zip(SIDES, pair.snapshots, work, efforts, _speeds(pair, asked, efforts), strict=True)
    return {
        "overlap": float(np.mean(overlaps)),
        "least_overlap": min(overlaps),
        "identical_share": float(np.mean([a == b for a, b in answers])),
    } | {
        side: {"effort": effort, "queries_a_second": speed, "paged": bool(snapshot.store.paged)} | each
        for side, snapshot, each, effort, speed in sides
    }


def pages_are_alike(facts: Facts) -> bool:
    return len({facts["results"][side]["paged"] for side in SIDES}) == 1


def caveats(facts: Facts) -> list[str]:
    notes = []
    for side, name in names(facts).items():
        own = facts["results"][side]
        if own["paged"] and not pages_are_alike(facts):
            notes.append(
                f"Under Results, pages and bytes are in different units: {name} reads real pages of 4 KiB from its "
                "file, and the other index is in memory, so its pages of 8 KiB are a model."
            )
        if own["scanned_share"]:
            notes.append(
                f"For {percent(own['scanned_share'])} of the queries, the walk of {name} ran out of edges and a scan "
                "answered. Under Results, its recall and speed include those scans, and its work does not."
            )
    return notes
