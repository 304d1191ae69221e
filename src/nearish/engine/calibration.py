"""The recall promise: what was measured of recall against effort, and the effort to use for a recall."""

import math
from bisect import bisect_left
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.kinds.base import State
from nearish.memory import Array

PATIENCE = 200_000  # nanoseconds that a search may always take before it gives way to a scan
READ_COST = 2000  # nanoseconds for a page that the system has cached


def score_cost(store: Store) -> float:
    """About how many nanoseconds it takes to fetch and score one stored vector."""
    return 20 + store.struct.stride / 12 + READ_COST * store.paged


def patience(scan: float) -> float:
    """The nanoseconds after which a search of all rows gives way to a scan that takes `scan`."""
    return max(2 * scan, PATIENCE)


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
        """The least effort that gives a recall, or infinity. Recall levels off, so a line between rungs is safe."""
        recalls = self.hard if hard else self.promised
        above = bisect_left(recalls, recall)
        if above == 0 or above == len(recalls):
            return self.efforts[0] if above < len(recalls) else math.inf
        (before, after), (low, high) = recalls[above - 1 : above + 1], self.efforts[above - 1 : above + 1]
        return float(low * (high / low) ** ((recall - before) / (after - before)))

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
    rows: int  # in the structure when it was measured
    queries: int
    basis: str
    strays: bool  # whether random directions stood in for unknown queries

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
