"""Exact answers over any rows of a store, without a structure that has to be kept."""

from functools import partial

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.plans import Plan, Without
from nearish.jobs import Job
from nearish.kernels.scratch import scratch
from nearish.kernels.shortlist import measure_rows
from nearish.kinds.exact import Exact
from nearish.memory import Array

TILED_BYTES = 256 << 20  # of rows turned into tiles at a time

Question = tuple[Array, Without | None, int]
"""Queries, the rows that they leave out, and k."""


def exact_answers(store: Store, rows: Array, questions: list[Question], job: Job) -> list[tuple[Array, Array]]:
    """The nearest rows and their distances for each question, by scanning tiles that are made for the purpose."""
    quiet, found = Job(job.threads), [list[tuple[Array, Array]]() for _ in questions]
    chunks = np.array_split(rows, 1 + len(rows) * store.dim // TILED_BYTES)
    for done, chunk in enumerate(chunks):
        tiles = Exact.of(store, chunk, quiet)
        for number, (queries, without, k) in enumerate(questions):
            plan = Plan.of(tiles, store, k, tiles.knobs(0, k, 0))
            plan.fallback = partial(Plan.scoring, store, chunk, k)
            found[number].append(plan.answer(queries, without, quiet)[:2])
            job.report("Finding true neighbours", done * len(questions) + number + 1, len(chunks) * len(questions))
    return [_merge(parts) for parts in found]


def _merge(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, distances = (np.hstack(columns) for columns in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, : parts[0][0].shape[1]]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1)


def all_distances(store: Store, rows: Array, query: Array, job: Job) -> Array:
    """The distance from a checked query to each of the rows."""
    plan, distances = Plan.scoring(store, rows, 1), np.empty(len(rows), np.float32)

    def work(start: int, stop: int) -> None:
        measure_rows(plan.request, scratch(0, plan.arena), query, rows[start:stop], stop - start, distances[start:])

    job.run(work, len(rows), least=4096)
    return distances
