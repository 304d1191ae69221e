"""Exact answers over any rows of a store, without a structure that has to be kept."""

from functools import partial

import numpy as np

from nearish.codecs.store import WINDOW, Store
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
    size = 2 * WINDOW // store.struct.stride if store.paged else TILED_BYTES // store.dim
    chunks = np.array_split(rows, 1 + len(rows) // size)
    for done, chunk in enumerate(chunks):
        held, numbers = store.holding(chunk, quiet)
        tiles = Exact.of(held, numbers, quiet)
        for number, (queries, without, k) in enumerate(questions):
            plan = Plan.of(tiles, held, k, tiles.knobs(0, k, 0))
            plan.fallback = partial(Plan.scoring, held, numbers, k)
            near, distances, _ = plan.answer(queries, _among(without, chunk) if store.paged else without, quiet)
            found[number] = [_merge([*found[number], (np.append(chunk, -1)[near] if store.paged else near, distances)])]
            job.report("Finding true neighbours", done * len(questions) + number + 1, len(chunks) * len(questions))
    return [merged for (merged,) in found]


def _among(without: Without | None, rows: Array) -> Without | None:
    """The rows left out, as places in some ascending rows."""
    if without is None:
        return None
    places = np.searchsorted(rows, without[1]).clip(0, len(rows) - 1)
    there = rows[places] == without[1]
    return np.append(0, np.cumsum(there))[without[0]], places[there].astype(np.int32)


def _merge(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, distances = (np.hstack(columns) for columns in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, : parts[0][0].shape[1]]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(distances, order, 1)


def all_distances(store: Store, rows: Array, query: Array, job: Job) -> Array:
    """The distance from a checked query to each of the rows."""
    distances = np.empty(len(rows), np.float32)

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, 8192):
            held, some = store.holding(rows[first : min(stop, first + 8192)])
            plan = Plan.scoring(held, some, 1)
            measure_rows(plan.request, scratch(0, plan.arena), query, some, len(some), distances[first:])

    job.run(work, len(rows), least=4096)
    return distances
