"""A structure together with what keeps its recall promise: its calibration, and signatures to fall back on."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.calibration import Calibration, score_cost
from nearish.engine.choice import Choice, evident, expected_kind, instead_of_graph, measured, on_disk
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
from nearish.storage.workspace import Memory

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


def _measurable(store: Store, probes: Probes) -> bool:
    return store.count >= MEASURABLE and bool(probes.reaches)


class _Survey(NamedTuple):
    """What is known of the rows before a structure is built."""

    materials: Materials
    probes: Probes
    unequal: bool  # whether their lengths matter
    held: Array  # distinct rows that are kept out of the structure until it has been measured
    allowed: Array | None  # a bit for each of the others


def _survey(settings: Settings, store: Store, queries: Array | None, job: Job, workspace: Memory) -> _Survey:
    census = Census.take(store, np.arange(store.count, dtype=np.int32), settings.seed, job)
    training, measuring = split_queries(queries, store.metric)
    once = on_disk(settings, store.count) or not KINDS[expected_kind(settings, store.count)].HOLDS_OUT
    present, held = census.divided(holding := 0 if once else rows_to_hold_out(census, measuring))
    unequal, apart = unequal_lengths(store, census), held if holding else None
    draw = partial(Probes.draw, settings, store, present, apart, measuring, _most(store), unequal, job)
    probes = Probes.restore(workspace.remembered("probes", lambda: draw().state()))
    hardness = probes.hardness(store.metric)
    typical = queries if training is None else training
    if typical is None and store.metric == "dot":
        typical = store.vectors(census.distinct()[: SAMPLE // 4 if store.paged else SAMPLE])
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
        workspace=workspace,
    )
    allowed = Selection(np.sort(present.rows), store.count).allowed if holding else None
    return _Survey(materials, probes, unequal, held.distinct(), allowed)


def _most(store: Store) -> int:
    """How many queries to measure with. Finding their true neighbours is much of a very large build."""
    return MOST // 2 if store.paged and store.count > 1_000_000 else MOST


@dataclass(frozen=True)
class Layout:
    """A structure that is on disk, or whose vectors are, takes no more rows. Later ones are `recent`, and scanned."""

    choice: Choice
    structure: Structure
    sketch: SignatureScan | None
    calibration: Calibration | None
    trained: int  # the rows that it was built from
    recent: SignatureScan | None = None

    @classmethod
    def build(
        cls, settings: Settings, store: Store, queries: Array | None, job: Job, workspace: Memory
    ) -> tuple[Self, Store]:
        """The layout, and the store to search it with."""
        if (choice := evident(settings, store.count)) and choice.kind == "exact":
            return cls(choice, Exact.of(store, np.arange(store.count), job), None, None, store.count), store
        survey = _survey(settings, store, queries, job, workspace)
        hardness, scan = survey.materials.hardness, scan_cost(store, store.count)
        layout, store = cls._of(choice or measured(settings, store.count, hardness, survey.unequal), settings, survey)
        walks = layout.calibration if layout.choice.kind == "graph" else None
        if walks and (choice := instead_of_graph(settings, hardness, walks, scan)):
            del layout, store  # their memory goes before the next build
            layout, store = cls._of(choice, settings, survey)
        if len(survey.held):
            layout = replace(layout, structure=layout.structure.completed(store, survey.held, job))
        return layout, store

    @classmethod
    def _of(cls, choice: Choice, settings: Settings, survey: _Survey) -> tuple[Self, Store]:
        """Built and measured, without the rows that are held out."""
        materials, probes, _, _, allowed = survey
        structure, store, job = KINDS[choice.kind].build(materials), materials.store, materials.job
        serves = isinstance(structure, SignatureScan) and structure.planes.bits >= max(store.dim, 64)
        sketch, store = None if serves else SignatureScan.build(materials), structure.housed(store)
        if _measurable(store, probes):
            structure = structure.adjusted(partial(_trial, store, probes, allowed, Job(job.threads)))
        return cls(choice, structure, sketch, None, store.count)._with(settings, store, probes, allowed, job), store

    @property
    def count(self) -> int:
        return (self.recent or self.structure).count

    def is_closed(self, store: Store) -> bool:
        return self.structure.PAGED or store.paged or self.recent is not None

    @property
    def signatures(self) -> SignatureScan | None:
        """What to fall back on. A structure that is a scan of long signatures needs no second one."""
        return self.sketch or (self.structure if isinstance(self.structure, SignatureScan) else None)

    def _with(self, settings: Settings, store: Store, probes: Probes, allowed: Array | None, job: Job) -> Self:
        if not _measurable(store, probes):
            return replace(self, calibration=None)
        scan = scan_cost(store, store.count)
        return replace(self, calibration=measure(self.structure, store, probes, allowed, scan, settings.recall, job))

    def measured(
        self, settings: Settings, store: Store, live: Selection, queries: Array | None, most: int, job: Job
    ) -> Self:
        """Measured again with up to `most` queries, on the rows that the structure covers."""
        if isinstance(self.structure, Exact):
            return self
        rows, store = live.rows[live.rows < self.structure.count], replace(store, count=self.structure.count)
        if not len(rows):
            return replace(self, calibration=None)
        census = Census.take(store, rows, settings.seed, job)
        most, unequal = min(most, _most(store)), unequal_lengths(store, census)
        probes = Probes.draw(settings, store, census, None, queries, most, unequal, job)
        return self._with(settings, store, probes, live.allowed, job)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        if self.sketch and self.is_closed(store):
            return replace(self, recent=(self.recent or self.sketch.successor()).extended(store, job, undo))
        sketch = self.sketch and self.sketch.extended(store, job, undo)
        return replace(self, structure=self.structure.extended(store, job, undo), sketch=sketch)

    def state(self) -> State:
        return self.choice._asdict() | {
            "structure": self.structure.state(),
            "sketch": self.sketch and self.sketch.state(),
            **({"recent": self.recent.state()} if self.recent else {}),
            "calibration": self.calibration and self.calibration.state(),
            "trained": self.trained,
        }

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        structure = KINDS[state["kind"]].restore(state["structure"], store)
        sketch = state["sketch"] and SignatureScan.restore(state["sketch"], store)
        require(structure.count <= store.count and structure.space.width == round_up(store.dim, 64))
        require(not sketch or sketch.count == structure.count)
        recent = SignatureScan.restore(state["recent"], store) if "recent" in state else None
        require(not recent or structure.count + recent.shelves.sizes[0] == recent.count <= store.count)
        calibration = state["calibration"] and Calibration.restore(state["calibration"])
        return cls(Choice(state["kind"], state["why"]), structure, sketch, calibration, state["trained"], recent)
