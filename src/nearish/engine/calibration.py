"""The recall promise: measuring recall against effort, and looking up the effort for a recall."""

import math
from bisect import bisect_left
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.plans import Plan, some_of
from nearish.engine.probes import GIVEN, STRAY, Probes
from nearish.jobs import Job
from nearish.kernels.query import NORM, SCORED, UNSETTLED, VERDICT, WORK
from nearish.kinds.base import State, Structure
from nearish.memory import Array

MARGIN = 1.65  # standard errors by which the measured recall must clear the promised one
ENOUGH = 0.992  # a ladder is climbed until it can promise this, or the index's own recall with room to grow
TOP = 0.9995  # and at small k on to this recall
THRIFT = 2000  # while a rung takes no more than these nanoseconds a row
GAUGES = 16  # queries that climb every rung, to keep track of the cost
SMALL_GROUP = 30  # queries too few to say anything about
HARDEST = 0.03  # the share of queries, by their distance to their neighbours, that stand for the hard ones
PATIENCE = 200_000  # nanoseconds that a search may always take before it gives way to a scan


def score_cost(store: Store) -> float:
    """About how many nanoseconds it takes to fetch and score one stored vector."""
    return 20 + store.struct.stride / 12


@dataclass(frozen=True)
class Curve:
    """For one k, what each effort on a ladder gave."""

    k: int
    efforts: list[float]
    misses: list[float]  # the share of misses that the search was told to expect
    measured: list[float]  # the mean recall
    promised: list[float]  # what is safe to expect of it
    hard: list[float]  # the mean recall of the hard queries
    costs: list[float]  # modelled nanoseconds a query
    hard_reach: float  # see `kernels.query.Request`
    strange_reach: float
    strange_norm: float

    def effort(self, recall: float, hard: bool = False) -> float:
        """The least effort that gives a recall, or infinity. The misses fall about as a power of the effort."""
        recalls = self.hard if hard else self.promised
        above = bisect_left(recalls, recall)
        if above == 0 or above == len(recalls):
            return self.efforts[0] if above < len(recalls) else math.inf
        before, wanted, after = (math.log(1.000001 - r) for r in (recalls[above - 1], recall, recalls[above]))
        low, high = self.efforts[above - 1 : above + 1]
        return float(low * (high / low) ** ((wanted - before) / (after - before)))

    def _at(self, effort: float, values: list[float] | Array) -> float:
        return float(np.exp(np.interp(math.log(max(effort, 1e-9)), np.log(self.efforts), np.log(values))))

    def miss(self, effort: float) -> float:
        return self._at(effort, self.misses)

    def cost(self, effort: float) -> float:
        return self._at(effort, self.costs)

    def recall(self, effort: float) -> float:
        return max(0.0, 1.000001 - self._at(effort, 1.000001 - np.array(self.measured)))


class Prescription(NamedTuple):
    """How to search at some k."""

    effort: float
    hard_effort: float
    miss: float
    cost: float
    hard_reach: float
    strange_reach: float
    strange_norm: float


@dataclass(frozen=True)
class Calibration:
    curves: list[Curve]  # by k
    rows: int  # in the store when it was measured
    queries: int
    basis: str

    @classmethod
    def measure(
        cls,
        structure: Structure,
        store: Store,
        probes: Probes,
        alive: Array | None,
        scan: float,
        recall: float,
        job: Job,
    ) -> Self:
        """`scan` is what a query costs without the structure."""
        curves: list[Curve] = []
        for k, reaches in probes.reaches.items():
            if structure.SCANS:  # every query costs as much as the hardest
                reaches = reaches[: max(len(reaches) // 4, int(2e8 / scan))]
            curves.append(_Ladder(structure, store, probes, k, reaches).climb(alive, scan, recall, Job(job.threads)))
            job.report("Measuring recall", len(curves), len(probes.reaches))
        basis = "sample queries" if (probes.origins == GIVEN).all() else "stored rows"
        if (probes.origins == STRAY).any():
            basis += " and random directions"
        return cls(curves, store.count, len(probes.queries), basis)

    def prescribe(self, k: float, recall: float, effort: float | None = None) -> Prescription | None:
        """What the curves on either side of k call for, or None if they do not reach the recall."""
        above = bisect_left([curve.k for curve in self.curves], k)
        if above == len(self.curves):
            return None
        high = self.curves[above]
        low = high if high.k == k else self.curves[above - 1]
        weight = 0 if low is high else math.log(k / low.k) / math.log(high.k / low.k)
        sides = []
        for curve in (low, high):
            needed = curve.effort(recall) if effort is None else effort
            if needed == math.inf:
                return None
            hard = min(curve.effort(recall, hard=True), curve.efforts[-1])
            limits = [curve.hard_reach, curve.strange_reach, curve.strange_norm]
            sides.append([*np.log([max(needed, 1e-9), hard, curve.miss(needed), curve.cost(needed)]), *limits])
        mixed = (1 - weight) * np.array(sides[0]) + weight * np.array(sides[1])
        return Prescription(*np.exp(mixed[:4]).tolist(), *mixed[4:].tolist())

    def state(self) -> State:
        return asdict(self)

    @classmethod
    def restore(cls, state: State) -> Self:
        return replace(cls(**state), curves=[Curve(**curve) for curve in state["curves"]])


def _limit(values: Array) -> float:
    """A value that queries like the measured ones next to never pass."""
    usual, rare = np.quantile(values, [0.9, 0.998])
    return float(rare + 0.8 * (rare - usual) + 1e-5 * abs(rare) + 1e-30)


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

    def _promise(self, recalls: Array) -> float:
        def bound(some: Array, errors: float) -> float:
            # One more query that missed keeps a sample without misses from looking certain.
            some = np.append(some, 1 - (self.k**-0.5 + 1 / self.k) / 2)
            return float(some.mean() + errors * some.std() / math.sqrt(len(some)))

        overall = [bound(recalls[part], -MARGIN) for part in (self.usual, self.strays) if part.any()]
        return min(overall + [bound(recalls[group], MARGIN) for group in self.groups])

    def climb(self, alive: Array | None, scan: float, wanted: float, job: Job) -> Curve:
        structure, store, k, count = self.structure, self.store, self.k, len(self.reaches)
        spans = self.spans[self.usual]
        hard = self.usual & (self.spans >= np.quantile(spans, 1 - HARDEST))
        patience = max(2 * scan, PATIENCE)
        budget, enough = int(patience / structure.work_cost()), max(ENOUGH, 1 - (1 - wanted) / 1.5)
        recalls, costs, norms, rungs = np.zeros(count), np.zeros(count), np.zeros(count), list[tuple[float, ...]]()
        miss = 1.0
        for effort in structure.ladder(k):
            knobs = structure.knobs(effort, k, miss)
            plan = Plan.of(structure, store, k, knobs, absent=True, allowed=alive, budget=budget)
            todo = np.flatnonzero((recalls < 1) | (np.arange(count) < GAUGES))
            found = plan.run(self.probes.queries[todo], some_of(self.probes.without, todo), job)
            spent = found.reports[:, WORK] * structure.work_cost() + found.reports[:, SCORED] * score_cost(store) + 1
            if rungs:
                costs = np.minimum(costs * np.median(spent[:GAUGES] / costs[:GAUGES]), patience)
            costs[todo], norms[todo] = spent, found.reports[:, NORM]
            # A query that gives way to a scan is answered well, but more effort may let the structure answer it.
            scanned = todo[found.reports[:, VERDICT] == UNSETTLED]
            recalls[todo] = (found.distances <= self.reaches[todo, None]).mean(axis=1)
            final = recalls.copy()
            recalls[scanned], final[scanned] = 0, 1
            cost = costs.mean() + scan * len(scanned) / count
            measured, promised = final[self.usual].mean(), self._promise(final)
            rungs.append((effort, miss, measured, promised, final[hard].mean(), cost))
            # Once most neighbours are found it keeps falling, or bounds that are too tight would keep themselves so.
            left = 1 - recalls.mean()
            miss = max(0.7 * (min(left, miss / 0.9) if left < 0.25 else left), 1e-6)
            reached = len(scanned) < count / 2 and (final.mean() >= TOP or (promised >= enough and k > 10))
            dear = promised >= enough and spent.sum() > THRIFT * store.count
            if reached or dear or (len(rungs) > 2 and costs.mean() > 0.7 * patience):
                break
        efforts, misses, means, promises, hardest, mean_costs = np.array(rungs).T
        return Curve(
            k=k,
            efforts=efforts.tolist(),
            misses=misses.tolist(),
            measured=means.tolist(),
            promised=_never_falling(promises),
            hard=_never_falling(hardest),
            costs=mean_costs.tolist(),
            hard_reach=float(np.quantile(spans, 0.997)) if hard.sum() >= SMALL_GROUP // 2 else 3e38,
            strange_reach=_limit(spans),
            strange_norm=_limit(norms[self.usual]) if store.metric == "dot" else 3e38,
        )


def _never_falling(recalls: Array) -> list[float]:
    """Each recall, or a lower one that comes after it."""
    lowest: list[float] = np.minimum.accumulate(recalls[::-1])[::-1].tolist()
    return lowest
