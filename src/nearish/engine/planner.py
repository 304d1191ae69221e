"""Choosing how to answer: by the structure, by a scan of signatures, or by scoring every selected row."""

import math
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from nearish.codecs.store import WINDOW, Store
from nearish.engine.calibration import Prescription, patience, score_cost
from nearish.engine.layout import Layout, scan_cost
from nearish.engine.plans import Plan
from nearish.engine.selection import Everything, Selection
from nearish.kernels.pools import FAR
from nearish.kinds.base import Knobs, Structure
from nearish.kinds.exact import Exact

SUREST_SCAN = 0.99999  # the recall past which every row is scored
SCORED_OUTRIGHT = 60_000  # nanoseconds of scoring that are not worth preparing a scan to avoid


@dataclass(frozen=True)
class Planner:
    """Plans searches for the k nearest of a selection, by queries that each leave out up to `spare` more rows."""

    store: Store
    layout: Layout | None
    selection: Selection
    k: int
    spare: int
    recall: float

    def _plan(self, structure: Structure, knobs: Knobs, **fields: Any) -> Plan:
        tail, recent = self.selection.tail, self.layout and self.layout.recent
        if recent or "allowed" not in fields:
            fields["allowed"] = self.selection.allowed
        if recent:
            size = recent.count - structure.count
            fields |= {"recent": recent.struct, "recent_size": size, "visible": recent.count}
            fields["recent_sigmas"] = self._sigmas()
        return Plan.of(structure, self.store, self.k, knobs, tail=tail, tail_size=len(tail), **fields)

    def _sigmas(self) -> float:
        return NormalDist().inv_cdf(min(max(0.8, self.recall), SUREST_SCAN))

    def _scoring(self) -> Plan:
        return Plan.scoring(self.store, self.selection.rows, self.k)

    def exactly(self) -> Plan:
        tiles = self.layout and self.layout.structure
        if not isinstance(tiles, Exact) or self._scoring_cost() < tiles.count * tiles.work_cost():
            return self._scoring()
        plan = self._plan(tiles, tiles.knobs(0, self.k, 0))
        plan.fallback = self._scoring
        return plan

    def _scoring_cost(self) -> float:
        return len(self.selection) * score_cost(self.store)

    def _scanning(self) -> Plan:
        """A plan that keeps the recall for any query: it misses each neighbour with a chance under 1 − recall."""
        sketch, selection = self.layout and self.layout.signatures, self.selection
        if (
            not sketch
            or self.recall > SUREST_SCAN
            or self._scoring_cost() < SCORED_OUTRIGHT
            or len(selection) < 8 * self.k
        ):
            return self.exactly()
        knobs = Knobs(sketch.planes.bits, self._sigmas())
        bulky = sketch.fleeting and len(selection) * sketch.bytes_a_row(self.store.dim, {}) > WINDOW
        if bulky or len(selection) > 0.7 * sketch.count:
            plan = self._plan(sketch, knobs)
        else:
            signed = selection.rows[: np.searchsorted(selection.rows, np.int32(sketch.count))]
            plan = self._plan(sketch.of(signed), knobs, allowed=None)
        plan.fallback = self._scoring
        return plan

    def _share(self) -> float:
        """The share of the structure's rows that are selected."""
        return max(1, len(self.selection) - len(self.selection.tail)) / self.selection.built

    def _horizon(self) -> float:
        """How many neighbours among all rows it takes, most of the time, to hold k that may be returned."""
        share, wanted = self._share(), self.k + self.spare
        return (wanted + math.sqrt(wanted * (1 - share))) / share

    def with_effort(self, effort: float) -> Plan:
        if not self.layout or isinstance(self.layout.structure, Exact):
            return self.exactly()
        structure, calibration = self.layout.structure, self.layout.calibration
        advice = calibration and calibration.prescribe(self.k, self.recall, effort)
        plan = self._plan(
            structure, structure.chosen_knobs(effort, self.k + self.spare, advice.miss if advice else 1e-3)
        )
        plan.fallback = self._scanning
        return plan

    def for_recall(self) -> Plan:
        calibration = self.layout and self.layout.calibration
        filtered = not isinstance(self.selection, Everything)
        if not calibration or (filtered and self._scoring_cost() < SCORED_OUTRIGHT):
            return self.exactly()
        # Misses grow more slowly than the square root of the count, so this covers those added since the measurement.
        recall = 1 - (1 - self.recall) * math.sqrt(calibration.rows / self.store.count)
        near, far = (calibration.prescribe(k, recall) for k in (self.k, self._horizon()))
        if not (near and far):
            return self._scanning()
        advice = far._replace(effort=max(near.effort, far.effort), hard_effort=max(near.hard_effort, far.hard_effort))
        scan = min(scan_cost(self.store, len(self.selection)), self._scoring_cost())
        if not filtered:
            return self._walking(advice, patience(scan)) if advice.cost < patience(scan) else self._scanning()
        # Under dot, edges lead to the longest items, which a filter may not want.
        if advice.cost > 0.7 * scan or self.store.metric == "dot":
            return self._scanning()
        return self._walking(advice, min(scan, 5 * advice.cost))

    def _walking(self, advice: Prescription, limit: float) -> Plan:
        assert self.layout
        structure, horizon = self.layout.structure, math.ceil(self._horizon())
        harder = advice.hard_effort > 1.5 * advice.effort
        plan = self._plan(
            structure,
            structure.knobs(advice.effort, horizon, advice.miss),
            budget=int(limit / structure.work_cost()),
            horizon=horizon * 3 // 2 + 4,
            share=0 if self.selection.allowed is None else self._share() * self.k / (self.k + self.spare) / 2.5,
            hard_reach=advice.hard_reach if harder else FAR,
            strange_reach=advice.strange_reach,
            strange_norm=advice.strange_norm,
        )
        if harder:
            more = advice._replace(effort=advice.hard_effort, miss=advice.miss / 2)
            plan.harder = partial(self._walking, more, limit)
        plan.fallback = self._scanning
        return plan
