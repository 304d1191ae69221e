"""A plan is one way to answer queries, ready to run: a kernel with its request, and what to do if it is not enough."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.jobs import Job, cores
from nearish.kernels.query import HARD, REPORT, UNSETTLED, UNUSABLE, VERDICT, Request, query_bytes
from nearish.kernels.scratch import scratch
from nearish.kernels.shortlist import search_tail
from nearish.kernels.space import Space
from nearish.kinds.base import Knobs, Structure
from nearish.kinds.lists import runs
from nearish.memory import Array, allocate, round_up
from nearish.simd.pointers import Struct

ARENA = 24 << 20  # bytes of a thread's memory that a batch may hold queries in
HAND_OVER = 200_000  # nanoseconds of work that repay waking a thread

Without = tuple[Array, Array]
"""The rows that each query leaves out: rows[offsets[i]:offsets[i + 1]], ascending."""


def some_of(without: Without | None, queries: Array) -> Without | None:
    if without is None:
        return None
    offsets, rows = without
    sizes = offsets[queries + 1] - offsets[queries]
    return np.append(0, np.cumsum(sizes)), rows[runs(offsets[queries], sizes)]


@cache
def _plain_space(width: int) -> Space:
    origin = allocate(width, np.float32)
    return Space(width=width, item_mean=origin, query_mean=origin)


class Answers(NamedTuple):
    rows: Array
    distances: Array
    reports: Array


@dataclass
class Plan:
    store: Store
    call: Callable[..., int]
    struct: Struct
    request: Request
    capacity: int
    arena: int  # for one query
    block: int
    together: bool
    least: int = 4  # queries that are worth a thread
    harder: Callable[[], "Plan"] | None = None  # for the queries that turn out hard
    fallback: Callable[[], "Plan"] | None = None  # for those that this cannot settle

    def __post_init__(self) -> None:
        self.k: int = self.request.k
        self.lone_shapes = (self.store.dim,), (1, self.store.dim)  # of one query

    @classmethod
    def of(cls, structure: Structure, store: Store, k: int, knobs: Knobs, **fields: Any) -> Self:
        request = structure.request(store, k, knobs, **fields)
        arena = request.stride + structure.batch_bytes(knobs)
        block = max(1, min(structure.block(knobs), ARENA // arena))
        call, capacity = structure.kernel.unchecked, structure.capacity
        least = 1 if structure.SCANS and structure.count * structure.work_cost() > HAND_OVER else cls.least
        return cls(store, call, structure.struct, request, capacity, arena, block, structure.together, least)

    @classmethod
    def scoring(cls, store: Store, rows: Array, k: int) -> Self:
        """Score each of these rows exactly."""
        width = round_up(store.dim, 64)
        stride = query_bytes(width, k, 0, 0)
        space = _plain_space(width)
        request = Request(stored=store.struct, space=space, k=k, stride=stride, tail=rows, tail_size=len(rows))
        block = max(1, min(10**8 // (len(rows) * store.struct.stride + 1), 256))
        return cls(store, search_tail.unchecked, store.struct, request, 0, stride, block, False)

    @cached_property
    def _next(self) -> dict[int, "Plan"]:
        return {}

    def after(self, verdict: int) -> "Plan | None":
        """The plan for queries with this verdict, if there is one."""
        make = self.harder if verdict == HARD else self.fallback
        if make and verdict not in self._next:
            self._next[verdict] = make()
        return self._next.get(verdict)

    def run(self, queries: Array, without: Without | None, job: Job) -> Answers:
        """Run this plan alone, on a matrix of queries."""
        count, (offsets, left_out) = len(queries), without or (None, None)
        found = Answers(
            np.empty((count, self.k), np.int64),
            np.empty((count, self.k), np.float32),
            np.empty((count, REPORT), np.float32),
        )
        blocks = max(-(-count // self.block), min(job.threads or cores(), count // self.least), 1)
        size = max(1, -(-count // blocks))

        def work(first: int, last: int) -> None:
            for start in range(first * size, last * size, size):
                some = queries[start : start + size]
                memory = scratch(self.capacity, self.arena * (len(some) if self.together else 1))
                leaving = offsets if offsets is None else offsets[start:]
                out = (part[start:] for part in found)
                if self.call(self.struct, self.request, memory, some, len(some), leaving, left_out, *out) == UNUSABLE:
                    self.store.refuse(queries)

        job.run(work, -(-count // size), least=1)
        return found

    def answer(self, queries: Array, without: Without | None, job: Job) -> Answers:
        """Run this plan, and then the ones that its verdicts call for."""
        found = self.run(queries, without, job)
        for verdict in (HARD, UNSETTLED) if self.harder or self.fallback else ():
            again = np.flatnonzero(found.reports[:, VERDICT] == verdict)
            if len(again) and (plan := self.after(verdict)):
                better = plan.answer(queries[again], some_of(without, again), job)
                found.rows[again], found.distances[again] = better.rows, better.distances
        return found
