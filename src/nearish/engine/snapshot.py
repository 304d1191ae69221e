"""Searching one version of the rows. Any number of threads may, while a writer derives the next."""

import math
import weakref
from typing import Any

import numpy as np
from numpy import empty

from nearish.codecs.store import check
from nearish.engine.describe import describe
from nearish.engine.planner import Planner
from nearish.engine.plans import Plan, Without
from nearish.engine.rows import Rows
from nearish.engine.selection import Selection
from nearish.engine.settings import checked_number, checked_recall
from nearish.engine.truth import all_distances, exact_answers
from nearish.errors import InputError
from nearish.jobs import Job
from nearish.kernels.query import UNUSABLE
from nearish.kernels.scratch import MAX_K, scratch
from nearish.kinds.base import Option
from nearish.kinds.exact import Exact
from nearish.memory import Array

PLANS = 64  # kept for a selection
MOST_READS = 20_000  # rows that are read one by one; more are read in runs, between which Ctrl-C can come
TILING_QUERIES = 32  # an exact batch of this many repays turning the rows into tiles
RANGE_KS = (30, 80, 200, MAX_K)  # that a range search tries in turn; each takes about three times the one before
RANGE_QUERIES = 4096  # at a time, since each has room for MAX_K rows

_ROW, _DISTANCE = np.dtype(np.int64), np.dtype(np.float32)
_FARTHEST = float(np.finfo(np.float32).max)


class Snapshot(Rows):
    def select(self, rows: Array) -> Selection:
        """Some ascending live rows."""
        return Selection(np.ascontiguousarray(rows, np.int32), self.built)

    def search(
        self,
        queries: Array,
        k: int,
        recall: float | None = None,
        effort: float | None = None,
        exact: bool = False,
        threads: int | None = None,
        only: Selection | None = None,
        without: Without | None = None,
    ) -> tuple[Array, Array]:
        """The nearest rows and their distances, for one or a matrix of contiguous float32 queries.

        A query that `without` leaves too few rows gets an answer that ends in row −1.
        """
        selection = self.everything if only is None else only
        # The type keeps a k of 10.0 or True, which is refused, from finding the plan of an equal integer.
        key = k, type(k), recall, effort, exact, threads, 0 if without is None else spare_for(without)
        plan: Plan | None
        try:
            plan = selection.plans[key]
        except (KeyError, TypeError):
            plan = self.plan(selection, key)
        if plan is not None and queries.shape in plan.lone_shapes:  # one query, with no time to lose
            offsets, left_out = without or (None, None)
            rows, distances = empty(plan.k, _ROW), empty(plan.k, _DISTANCE)
            while plan is not None:
                call, memory = plan.call, scratch(plan.capacity, plan.arena)
                verdict = call(plan.struct, plan.request, memory, queries, 1, offsets, left_out, rows, distances, None)
                if not verdict:
                    break
                if verdict == UNUSABLE:
                    self.store.refuse(queries)
                plan = plan.after(verdict)
            return (rows, distances) if queries.ndim == 1 else (rows[None], distances[None])

        matrix, job, k = np.atleast_2d(queries), Job(threads), min(k, len(selection))
        self.check_queries(matrix)
        scores_all = plan is None or plan.request.tail_size == len(selection) > 2000
        if scores_all and 0 < k <= MAX_K and len(matrix) >= (2 if self.store.paged else TILING_QUERIES):
            rows, distances = exact_answers(self.store, selection.rows, [(matrix, without, k)], job)[0]
        elif plan is None:
            rows, distances = self._sorting(matrix, k, selection, without, job)
        else:
            rows, distances, _ = plan.answer(matrix, without, job)
        return (rows[0], distances[0]) if queries.ndim == 1 else (rows, distances)

    def check_queries(self, matrix: Array) -> None:
        check(matrix, self.store.dim, self.store.metric, "query row")

    def plan(self, selection: Selection, key: tuple[Any, ...]) -> Plan | None:
        """The plan for a search's arguments, once they are checked. None where it is too much for one kernel call."""
        k, _, recall, effort, exact, threads, spare = key
        k = min(checked_number("k", k, Option(1, math.inf)), len(selection))
        Job(threads)
        if effort is not None and recall is not None:
            raise InputError("give recall or effort, not both")
        recall = self.settings.recall if recall is None else checked_recall(recall)
        if effort is not None:
            effort = checked_number("effort", effort, Option(0, 10**9, 0))
        if not 0 < k <= MAX_K:
            return None
        # The selection keeps the plan, which keeps its planner. A cycle would hold the index's memory after its end.
        planner = Planner(self.store, self.layout, weakref.proxy(selection), k, spare, recall)
        if exact or (recall == 1 and effort is None):
            plan = planner.exactly()
        else:
            plan = planner.for_recall() if effort is None else planner.with_effort(effort)
        if self.store.paged and plan.request.tail_size > MOST_READS:
            return None
        if len(selection.plans) >= PLANS:
            selection.plans.clear()
        selection.plans[*key[:4], bool(exact), *key[5:]] = plan
        return plan

    def _sorting(
        self, queries: Array, k: int, selection: Selection, without: Without | None, job: Job
    ) -> tuple[Array, Array]:
        """Answer from all the distances."""
        rows, distances = np.full((len(queries), k), -1), np.full((len(queries), k), np.inf, np.float32)
        for i, query in enumerate(queries if k else ()):
            some = selection.rows
            if without is not None:
                some = np.setdiff1d(some, without[1][without[0][i] : without[0][i + 1]], assume_unique=True)
            found = all_distances(self.store, some, query, job)
            near = np.flatnonzero(found <= np.partition(found, k - 1)[k - 1]) if k < len(some) else np.arange(len(some))
            near = near[np.argsort(found[near], kind="stable")[:k]]
            rows[i, : len(near)], distances[i, : len(near)] = some[near], found[near]
        return rows, distances

    def within(
        self,
        queries: Array,
        radius: float,
        recall: float | None,
        exact: bool,
        threads: int | None,
        only: Selection | None,
    ) -> list[tuple[Array, Array]]:
        """For each of a matrix of queries, the rows within a distance and their distances, nearest first.

        They are among the nearest k, for a k that grows until the k-th lies outside.
        """
        if type(radius) is not float or not -_FARTHEST <= radius <= _FARTHEST:
            radius = min(max(checked_number("radius", radius, Option(-math.inf, math.inf, 0)), -_FARTHEST), _FARTHEST)
        if len(queries) > RANGE_QUERIES:
            self.check_queries(queries)
            parts = np.array_split(queries, 1 + len(queries) // RANGE_QUERIES)
            return [found for part in parts for found in self.within(part, radius, recall, exact, threads, only)]
        selection, limit = self.everything if only is None else only, np.float32(radius)
        found: list[Any] = [None] * len(queries)
        pending, asked = list(range(len(queries))), queries
        for k in (MAX_K,) if exact or (self.layout and isinstance(self.layout.structure, Exact)) else RANGE_KS:
            rows, distances = self.search(asked, k, recall, None, exact, threads, only)
            for place, query in enumerate(pending):
                count = distances[place].searchsorted(limit, "right")
                if count < k or k >= selection.size:
                    found[query] = rows[place, :count].copy(), distances[place, :count].copy()
            pending = [query for query in pending if found[query] is None]
            if not pending:
                break
            asked = queries.take(pending, axis=0)
        for query in pending:
            distances = all_distances(self.store, selection.rows, queries[query], Job(threads))
            inside = np.flatnonzero(distances <= limit)
            inside = inside[np.argsort(distances[inside], kind="stable")]
            found[query] = selection.rows[inside].astype(np.int64), distances[inside]
        return found

    def efforts(self, k: int) -> list[float]:
        return self.layout.structure.efforts(k) if self.layout else []

    def info(self) -> dict[str, Any]:
        return describe(self) | {"efforts": self.efforts(10)}


def spare_for(without: Without) -> int:
    """The most rows that a query leaves out, rounded up so that few plans serve all."""
    offsets = without[0]
    most = int(offsets.item(1) - offsets.item(0) if len(offsets) == 2 else np.diff(offsets).max(initial=0))
    return most if most < 4 else 1 << (most - 1).bit_length()
