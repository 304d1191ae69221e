"""Running a search's own plans one query at a time, and keeping what each call looked at."""

import ctypes
import threading
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from nearish.engine.plans import Plan, Without
from nearish.engine.selection import Selection, bitmap
from nearish.engine.snapshot import Snapshot, spare_for
from nearish.engine.topology import Walked
from nearish.engine.visits import Remains, Visit, exact_scan, started_at, visit, visit_without_structure
from nearish.kernels.pools import Pool
from nearish.kernels.query import REPORT, SCORED, SETTLED, UNUSABLE, WORK, Request
from nearish.kernels.scratch import MAX_LISTS, scratch
from nearish.kernels.shortlist import measure_rows
from nearish.memory import Array
from nearish.simd.pointers import FIELD

STARTED_EFFORT = 64  # for a walk from a given start, where a search would not have walked

_POOL_SIZE = FIELD * list(Pool.fields).index("size")


class Attempt(NamedTuple):
    """One plan's try at one query."""

    plan: Plan | None
    visit: Visit
    path_distances: Array
    tail: int  # rows outside the structure, which were scored
    scored: int
    verdict: int
    pages: tuple[int, int] = (0, 0)  # that it really read from a file, and that it found in the index's cache


def _page_counts(since: tuple[int, int] = (0, 0)) -> tuple[int, int]:
    counts = scratch().reader.counts
    return int(counts[0]) - since[0], int(counts[1]) - since[1]


def found_only(rows: Array, distances: Array) -> tuple[Array, Array]:
    """One query's answer, without the rows −1 that a short one ends in."""
    count = np.count_nonzero(rows >= 0)
    return rows[:count], distances[:count]


class Traced(NamedTuple):
    rows: Array
    distances: Array
    attempts: list[Attempt]


class _Logs(threading.local):
    """Where this thread's kernels list the rows that they score and the lists that they probe, each after a count."""

    def __init__(self) -> None:
        self.scored, self.probed = np.zeros(1, np.int32), np.empty(MAX_LISTS + 1, np.int32)
        self._requests: WeakKeyDictionary[Request, Request] = WeakKeyDictionary()  # making one costs a search's time

    def emptied_for(self, plan: Plan) -> Request:
        """The plan's request, with the logs in it."""
        if len(self.scored) < plan.store.count + 65:
            self.scored = np.empty(2 * plan.store.count + 65, np.int32)
            self._requests.clear()
        if plan.request not in self._requests:
            self._requests[plan.request] = plan.request.replace(scored_rows=self.scored, probed_lists=self.probed)
        self.scored[0] = self.probed[0] = 0
        return self._requests[plan.request]

    def entries(self) -> tuple[Array, Array]:
        return self.scored[1 : 1 + self.scored[0]], self.probed[1 : 1 + self.probed[0]]


_logs = _Logs()


class Tracer:
    """Searches of one selection with the same arguments."""

    def __init__(
        self,
        snapshot: Snapshot,
        k: int,
        recall: float | None,
        effort: float | None,
        start: int | None,
        only: Selection | None,
        without: Without | None,
    ) -> None:
        self.snapshot, self.structure = snapshot, snapshot.layout.structure if snapshot.layout else None
        self.selection = snapshot.everything if only is None else only
        self._k, self._start, self._without = k, start, without
        self._plan = self._planned(recall, effort)
        if start is not None and self._plan and not self._is_own(self._plan):
            self._plan = self._planned(None, effort := STARTED_EFFORT)
        self._by_effort = effort is not None
        self._started = None
        if self.structure and start is not None:
            self._started = started_at(self.structure, snapshot.store, start)

    def _planned(self, recall: float | None, effort: float | None) -> Plan | None:
        key = (
            self._k,
            type(self._k),
            recall,
            effort,
            False,
            None,
            0 if self._without is None else spare_for(self._without),
        )
        try:
            return self.selection.plans[key]
        except (KeyError, TypeError):
            return self.snapshot.plan(self.selection, key)

    def _is_own(self, plan: Plan) -> bool:
        return self.structure is not None and plan.struct is self.structure.struct

    def _leaving(self, number: int) -> Without | None:
        return self._without and (self._without[0][number : number + 2], self._without[1])

    def _call(self, plan: Plan, request: Request, query: Array, number: int) -> tuple[Array, Array, int, Array]:
        rows, distances, report = np.empty(plan.k, np.int64), np.empty(plan.k, np.float32), np.empty(REPORT, np.float32)
        memory, leaving = scratch(plan.capacity, plan.arena), self._leaving(number) or (None, None)
        struct = self._started if self._started and self._is_own(plan) else plan.struct
        verdict = plan.call(struct, request, memory, query, 1, *leaving, rows, distances, report)
        if verdict == UNUSABLE:
            plan.store.refuse(query)
        return *found_only(rows, distances), verdict, report

    def distances(self, plan: Plan, query: Array, rows: Array) -> Array:
        distances = np.empty(len(rows), np.float32)
        held, rows = plan.store.holding(rows)
        request = plan.request.replace(stored=held.struct) if plan.store.paged else plan.request
        measure_rows.unchecked(request, scratch(0, plan.arena), query, rows, len(rows), distances)
        return distances

    def trace(self, query: Array, number: int) -> Traced:
        """Search for a checked query, which is the one with this number in `without`."""
        plan, attempts = self._plan, list[Attempt]()
        if plan is None:
            return self._sorted(query, number)
        while plan:
            before = _page_counts()
            rows, distances, verdict, report = self._call(plan, _logs.emptied_for(plan), query, number)
            pages, seen = _page_counts(before), self._visited(plan, int(report[WORK]))
            along = self.distances(plan, query, seen.path)
            tail = plan.request.tail_size or 0
            attempts.append(Attempt(plan, seen, along, tail, int(report[SCORED]), verdict, pages))
            plan = None if verdict == SETTLED or self._ran_dry(plan, seen, number) else plan.after(verdict)
        return Traced(rows, distances, attempts)

    def _visited(self, plan: Plan, work: int) -> Visit:
        trail = scratch().trail
        length = ctypes.c_int64.from_address(trail.address + _POOL_SIZE).value  # as the kernel left it
        left = Remains(plan, self._start, work, cast(Array, trail.rows)[:length], *_logs.entries())
        return visit(self.structure, left) if self.structure and self._is_own(plan) else visit_without_structure(left)

    def _ran_dry(self, plan: Plan, seen: Visit, number: int) -> bool:
        """Whether a walk at a set effort met too few nodes for an answer. A scan in its place would hide that."""
        if not (self._by_effort and isinstance(self.structure, Walked) and self._is_own(plan)):
            return False
        leaving = self._leaving(number)
        left_out = int(np.diff(leaving[0])[0]) if leaving else 0
        return plan.request.allowed is None and len(seen.met) < plan.k + left_out

    def _sorted(self, query: Array, number: int) -> Traced:
        """Where nothing can be returned, or more than the kernels hold, a search has no plan."""
        before, leaving = _page_counts(), self._leaving(number)
        rows, distances = self.snapshot.search(
            query, self._k, exact=True, threads=1, only=self.selection, without=leaving
        )
        count, seen = len(self.selection), exact_scan(self.snapshot.store, self.selection.rows)
        attempt = Attempt(None, seen, distances[:0], count, count, SETTLED, _page_counts(before))
        return Traced(*found_only(rows, distances), [attempt])

    def candidates(self, plan: Plan, query: Array, number: int, rows: Array) -> Array:
        """Which of up to k rows a scan or probe looks at. With no other row allowed, it returns just those."""
        flags = np.zeros(self.snapshot.rows, bool)
        flags[rows] = True
        request = plan.request.replace(allowed=bitmap(flags), tail_size=0, share=0)
        return np.isin(rows, self._call(plan, request, query, number)[0])
