"""A structure together with what keeps its recall promise: its calibration, and signatures to fall back on."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.calibration import Calibration, score_cost
from nearish.engine.choice import Choice, evident, measured
from nearish.engine.measuring import measure
from nearish.engine.plans import Plan, some_of
from nearish.engine.probes import MOST, Census, Probes, rows_to_hold_out, unequal_lengths
from nearish.engine.selection import Selection
from nearish.engine.settings import Settings
from nearish.jobs import Job
from nearish.kinds import KINDS
from nearish.kinds.base import SAMPLE, Knobs, Materials, State, Structure, require
from nearish.kinds.exact import Exact
from nearish.kinds.signatures import SignatureScan, signature_cost
from nearish.memory import Array, round_up

MEASURABLE = 1024  # with fewer rows, a search for a recall scores them all


def scan_cost(store: Store, rows: int) -> float:
    """About how many nanoseconds a scan of signatures takes."""
    return float(rows * signature_cost(round_up(store.dim, 64)) + (100 + 2 * rows**0.5) * score_cost(store))


def split_queries(queries: Array | None, metric: str) -> tuple[Array | None, Array | None]:
    """The sample queries to train on and those to measure with. Only dot trains on them."""
    if queries is None or metric != "dot" or len(queries) < 400:
        return None, queries
    measuring = min(MOST, len(queries) // 2)
    return queries[measuring:], queries[:measuring]


def _trial(store: Store, probes: Probes, allowed: Array | None, job: Job, structure: Structure, knobs: Knobs) -> Array:
    some = np.arange(min(400, len(probes.queries)))
    plan = Plan.of(structure, store, 10, knobs, absent=True, allowed=allowed)
    return plan.run(probes.queries[some], some_of(probes.without, some), job).distances


@dataclass(frozen=True)
class Layout:
    choice: Choice
    structure: Structure
    sketch: SignatureScan | None
    calibration: Calibration | None
    trained: int  # the rows that it was built from

    @classmethod
    def build(cls, settings: Settings, store: Store, queries: Array | None, job: Job) -> Self:
        rows, choice = np.arange(store.count, dtype=np.int32), evident(settings, store.count)
        if choice and choice.kind == "exact":
            return cls(choice, Exact.of(store, rows, job), None, None, store.count)

        census, (training, measuring) = (
            Census.take(store, rows, settings.seed, job),
            split_queries(queries, store.metric),
        )
        present, held = census.divided(holding := rows_to_hold_out(census, measuring))
        probes = Probes.draw(store, present, held if holding else None, measuring, MOST, settings.seed, job)
        hardness, unequal = probes.hardness(store.metric), unequal_lengths(store, census)
        choice = choice or measured(settings, store.count, hardness, unequal)
        typical = queries if training is None else training
        if typical is None and store.metric == "dot":
            typical = store.vectors(census.distinct()[:SAMPLE])
        materials = Materials(
            store=store,
            options=settings.options,
            seed=settings.seed,
            job=job,
            training=present.distinct(),
            distinct=census.first_of_each(),
            queries=typical,
            two_towers=unequal and training is not None,
            neighbours=probes.neighbours,
            hardness=hardness,
        )
        structure = KINDS[choice.kind].build(materials)
        allowed = Selection(np.sort(present.rows), store.count).allowed
        if store.count >= MEASURABLE and probes.reaches:
            structure = structure.adjusted(partial(_trial, store, probes, allowed, Job(job.threads)))
        serves = isinstance(structure, SignatureScan) and structure.planes.bits >= max(store.dim, 64)
        layout = cls(choice, structure, None if serves else SignatureScan.build(materials), None, store.count)
        layout = layout._with(settings, store, probes, allowed, job)
        return replace(layout, structure=structure.completed(store, held.distinct(), job)) if holding else layout

    @property
    def signatures(self) -> SignatureScan | None:
        """What to fall back on. A structure that is a scan of long signatures needs no second one."""
        return self.sketch or (self.structure if isinstance(self.structure, SignatureScan) else None)

    def _with(self, settings: Settings, store: Store, probes: Probes, allowed: Array | None, job: Job) -> Self:
        if store.count < MEASURABLE or not probes.reaches:
            return replace(self, calibration=None)
        scan = scan_cost(store, store.count)
        return replace(self, calibration=measure(self.structure, store, probes, allowed, scan, settings.recall, job))

    def measured(
        self, settings: Settings, store: Store, live: Selection, queries: Array | None, most: int, job: Job
    ) -> Self:
        """Measured again with up to `most` queries, on a structure that covers all rows."""
        if isinstance(self.structure, Exact):
            return self
        census = Census.take(store, live.rows, settings.seed, job)
        return self._with(
            settings, store, Probes.draw(store, census, None, queries, most, settings.seed, job), live.allowed, job
        )

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        sketch = self.sketch and self.sketch.extended(store, job, undo)
        return replace(self, structure=self.structure.extended(store, job, undo), sketch=sketch)

    def state(self) -> State:
        return self.choice._asdict() | {
            "structure": self.structure.state(),
            "sketch": self.sketch and self.sketch.state(),
            "calibration": self.calibration and self.calibration.state(),
            "trained": self.trained,
        }

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        structure = KINDS[state["kind"]].restore(state["structure"], store)
        sketch = state["sketch"] and SignatureScan.restore(state["sketch"], store)
        require(structure.count <= store.count and structure.space.width == round_up(store.dim, 64))
        require(not sketch or sketch.count == structure.count)
        calibration = state["calibration"] and Calibration.restore(state["calibration"])
        return cls(Choice(state["kind"], state["why"]), structure, sketch, calibration, state["trained"])
