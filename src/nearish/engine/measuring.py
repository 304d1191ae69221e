"""Measuring a structure's recall against its effort."""

import math
from typing import NamedTuple

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.calibration import Calibration, Curve, patience, score_cost
from nearish.engine.plans import Plan, some_of
from nearish.engine.probes import GIVEN, STRAY, Probes
from nearish.jobs import Job
from nearish.kernels.pools import FAR
from nearish.kernels.query import NORM, SCORED, UNSETTLED, VERDICT, WORK
from nearish.kinds.base import Structure
from nearish.memory import Array

MARGIN = 2.0  # standard errors by which the measured recall must clear the promised one
ENOUGH = 0.992  # a ladder is climbed until it can promise this, or the index's own recall with room to grow
TOP = 0.9995  # and at small k on to this recall
THRIFT = 2000  # while a rung takes no more than these nanoseconds a row
GAUGES = 16  # queries that climb every rung, to keep track of the cost
SMALL_GROUP = 30  # queries too few to say anything about
HARDEST = 0.03  # the share of queries, by their distance to their neighbours, that stand for the hard ones


def _limit(values: Array) -> float:
    """A value that queries like the measured ones next to never pass. A few far-out ones do not stretch it."""
    middle, usual, high, rare = np.quantile(values, [0.5, 0.9, 0.98, 0.998])
    rare = min(rare, high + 4 * (high - middle))
    return float(rare + 0.8 * (rare - usual) + 1e-5 * abs(rare) + 1e-30)


class _Rung(NamedTuple):
    effort: float
    miss: float
    measured: float
    promised: float
    hard: float
    cost: float


def _stalled(earlier: _Rung, later: _Rung) -> bool:
    """Whether more effort has stopped helping. Early on, recall may be slow to move while the work still grows."""
    unmoved = 1 - later.measured > 0.93 * (1 - earlier.measured)
    return unmoved and (later.measured > 0.5 or later.cost < 1.3 * earlier.cost)


class _Ladder:
    """The measurement of one k. A query that has found all its neighbours is not searched again with more effort."""

    def __init__(self, structure: Structure, store: Store, probes: Probes, k: int, reaches: Array) -> None:
        self.structure, self.store, self.probes, self.k, self.reaches = structure, store, probes, k, reaches
        origins = probes.origins[: len(reaches)]
        # Each of these must get the recall by itself: rows that arrived together may be unlike the others.
        shares = [(0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 1), (0.9, 1), (0.97, 1)]
        groups = [(low * store.count <= origins) & (origins < high * store.count) for low, high in shares]
        self.groups = [group for group in groups if group.sum() >= SMALL_GROUP]
        self.groups += [origins == GIVEN] if (origins == GIVEN).sum() >= 5 else []
        self.strays, self.usual = origins == STRAY, origins != STRAY
        lengths = np.linalg.norm(probes.queries[: len(reaches)], axis=1) if store.metric == "dot" else 1
        self.spans = reaches / np.maximum(lengths, 1e-18)
        self.recalls, self.norms, self.costs = np.zeros(len(reaches)), np.zeros(len(reaches)), np.ones(len(reaches))
        self.scanned = np.zeros(len(reaches), bool)

    def _promise(self, recalls: Array) -> float:
        def bound(some: Array, errors: float) -> float:
            # One more query that missed keeps a sample without misses from looking certain.
            # And the deviation of a small sample is itself uncertain.
            some = np.append(some, 1 - (self.k**-0.5 + 1 / self.k) / 2)
            return float(some.mean() + errors * (1 + 6 / len(some)) * some.std() / math.sqrt(len(some)))

        overall = [bound(recalls[part], -MARGIN) for part in (self.usual, self.strays) if part.any()]
        return min(overall + [bound(recalls[group], MARGIN) for group in self.groups])

    def _step(self, plan: Plan, limit: float, job: Job) -> float:
        """Search with more effort for the queries that might gain from it. Returns the modelled time that took."""
        todo = np.flatnonzero(((self.recalls < 1) & (self.costs < limit)) | (np.arange(len(self.recalls)) < GAUGES))
        found = plan.run(self.probes.queries[todo], some_of(self.probes.without, todo), job)
        spent = found.reports[:, WORK] * self.structure.work_cost() + found.reports[:, SCORED] * score_cost(self.store)
        growth = np.median((spent[:GAUGES] + 1) / self.costs[:GAUGES])
        self.costs = np.minimum(self.costs * max(growth, 1), limit)
        self.costs[todo], self.norms[todo] = spent + 1, found.reports[:, NORM]
        # A query that gives way to a scan is answered well, but more effort may let the structure answer it.
        self.scanned[todo] = found.reports[:, VERDICT] == UNSETTLED
        self.recalls[todo] = (found.distances <= self.reaches[todo, None]).mean(axis=1) * ~self.scanned[todo]
        return float(spent.sum())

    def climb(self, allowed: Array | None, scan: float, wanted: float, job: Job) -> Curve:
        structure, store, k, spans = self.structure, self.store, self.k, self.spans[self.usual]
        hard = self.usual & (self.spans >= np.quantile(spans, 1 - HARDEST))
        limit, enough = patience(scan), max(ENOUGH, 1 - (1 - wanted) / 1.5)
        budget, miss = math.ceil(limit / structure.work_cost()), 1.0
        rungs: list[_Rung] = []
        for effort in structure.ladder(k):
            knobs = structure.knobs(effort, k, miss)
            spent = self._step(
                Plan.of(structure, store, k, knobs, absent=True, allowed=allowed, budget=budget), limit, job
            )
            final, cost = np.where(self.scanned, 1, self.recalls), self.costs.mean() + scan * self.scanned.mean()
            rungs.append(_Rung(effort, miss, final[self.usual].mean(), self._promise(final), final[hard].mean(), cost))
            # Once most neighbours are found it keeps falling, or bounds that are too tight would keep themselves so.
            left = 1 - self.recalls.mean()
            miss = max(0.7 * (min(left, miss / 0.9) if left < 0.25 else left), 1e-6)

            sufficient = rungs[-1].promised >= enough and (k > 10 or spent > THRIFT * store.count)
            stalled = len(rungs) > 8 and _stalled(rungs[-6], rungs[-1])
            if self.scanned.mean() < 0.5 and (sufficient or stalled or final.mean() >= TOP):
                break
            if len(rungs) > 2 and self.costs.mean() > 0.7 * limit:
                break
        efforts, misses, means, promises, hardest, costs = np.array(rungs).T
        return Curve(
            k=k,
            efforts=efforts.tolist(),
            misses=misses.tolist(),
            measured=means.tolist(),
            promised=_never_falling(promises),
            hard=_never_falling(hardest),
            costs=costs.tolist(),
            hard_reach=float(np.quantile(spans, 0.997)) if hard.sum() >= SMALL_GROUP // 2 else float(FAR),
            strange_reach=_limit(spans),
            strange_norm=_limit(self.norms[self.usual]) if store.metric == "dot" else float(FAR),
        )


def _never_falling(recalls: Array) -> list[float]:
    """Each recall, or a lower one that comes after it."""
    lowest: list[float] = np.minimum.accumulate(recalls[::-1])[::-1].tolist()
    return lowest


def measure(
    structure: Structure,
    store: Store,
    probes: Probes,
    allowed: Array | None,
    scan: float,
    recall: float,
    job: Job,
) -> Calibration:
    """`scan` is what a query costs without the structure."""
    curves: list[Curve] = []
    for k, reaches in probes.reaches.items():
        if structure.SCANS:  # every query costs as much as the hardest
            reaches = reaches[: max(len(reaches) // 4, int(2e8 / scan))]
        curves.append(_Ladder(structure, store, probes, k, reaches).climb(allowed, scan, recall, Job(job.threads)))
        job.report("Measuring recall", len(curves), len(probes.reaches))
    basis = "sample queries" if (probes.origins == GIVEN).all() else "stored rows"
    if strays := bool((probes.origins == STRAY).any()):
        basis += " and random directions"
    return Calibration(curves, store.count - probes.held, len(probes.queries), basis, strays)
