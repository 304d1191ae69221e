"""Queries a second at a recall, on one thread, for nearish or any other library."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearish.index import Index
from nearish.lab.truth import Truth
from nearish.memory import Array

Search = Callable[[Array, Any], Any]
"""From queries and a setting to the rows found."""

MODES = ("single", "batch")  # one Python call for each query, or one for all
PASS_SECONDS = 0.5  # a slow search is timed on as many queries as fit in this
LEAST_BATCH = 100  # a smaller batch would hide what batching gains


@dataclass(frozen=True)
class Searcher:
    """A built index. Each ladder lists settings from the fastest to the most accurate.

    One with no ladders tunes itself: its setting is the recall wanted.
    """

    ladders: Sequence[Sequence[Any]]
    batch: Search
    single: Search | None = None  # takes a flat query; without it, `batch` gets a matrix of one row
    least_batch: int = LEAST_BATCH


def by_effort(index: Index, k: int) -> Searcher:
    def search(queries: Array, effort: Any) -> Any:
        return index.search(queries, k, effort=effort, threads=1).ids

    return Searcher([index.info()["efforts"] or [None]], search, search)


def by_either(index: Index, k: int) -> Searcher:
    """Sweeps `recall` as a knob beside `effort`. Lists and signatures adapt to each query only by `recall`."""

    def search(queries: Array, setting: tuple[Any, Any]) -> Any:
        return index.search(queries, k, effort=setting[0], recall=setting[1], threads=1).ids

    recalls = [(None, round(1 - 0.4 * 0.8**step, 4)) for step in range(28)]
    return Searcher([[(effort, None) for effort in index.info()["efforts"] or [None]], recalls], search, search)


def by_recall(index: Index, k: int, where: Any = None) -> Searcher:
    def search(queries: Array, recall: float) -> Any:
        return index.search(queries, k, recall=recall, where=where, threads=1).ids

    return Searcher([], search, search)


def trial(searcher: Searcher, truth: Truth, setting: Any) -> tuple[float, float]:
    """The recall and the queries a second of one batch of all the queries."""
    began = time.perf_counter()
    found = searcher.batch(truth.queries, setting)
    seconds = time.perf_counter() - began
    return truth.recall(found), len(truth.queries) / seconds


def single_speed(searcher: Searcher, queries: Array, setting: Any) -> float:
    """Queries a second with one call for each, over a pass of bounded length."""
    search = searcher.single or searcher.batch
    rows = list(queries if searcher.single else queries[:, None])
    done, began = 0, time.perf_counter()
    while done < len(rows) and time.perf_counter() - began < PASS_SECONDS:
        chunk = rows[done : done + 1 + done // 4]  # the clock is read seldom, to keep it out of the result
        for row in chunk:
            search(row, setting)
        done += len(chunk)
    return done / (time.perf_counter() - began)


def batch_speed(searcher: Searcher, queries: Array, setting: Any, expected: float) -> float:
    """Queries a second in one call, on as many queries as the expected speed fits in a pass."""
    queries = queries[: max(searcher.least_batch, int(expected * PASS_SECONDS))]
    began = time.perf_counter()
    searcher.batch(queries, setting)
    return len(queries) / (time.perf_counter() - began)


def frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The (recall, speed) points that no other beats on both counts, by rising recall."""
    kept: list[tuple[float, float]] = []
    for recall, speed in sorted(points, reverse=True):
        if not kept or speed > kept[-1][1]:
            kept.append((recall, speed))
    return kept[::-1]


def speed_at(points: Sequence[tuple[float, float]], recall: float) -> float | None:
    """The speed at a recall, interpolated on a log scale between (recall, speed) points; None if none reaches it."""
    recalls, speeds = zip(*frontier(points), strict=True)
    return float(np.exp(np.interp(recall, recalls, np.log(speeds)))) if recalls[-1] >= recall else None
