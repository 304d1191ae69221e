"""`ivf`: k-means lists of byte tiles. Its effort is the number of lists probed."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels.inverted import LEEWAY, search_inverted, visit_bytes
from nearish.kernels.scratch import MAX_LISTS
from nearish.kernels.space import Space
from nearish.kinds.base import Knobs, Materials, Option, State, Structure, require, steps
from nearish.kinds.exact import tile_shelves, with_tiles
from nearish.kinds.lists import Shelves
from nearish.kinds.partition import Partition
from nearish.kinds.popularity import favouring_popular
from nearish.memory import Array, round_up
from nearish.simd.pointers import Struct


def list_count(materials: Materials, crowd: int, per_root: float) -> int:
    """The `lists` option, or a multiple of the root of the rows that searches meet, with a few blocks in a list."""
    most = min(MAX_LISTS, materials.store.count // 64 + 1)
    return int(materials.options.get("lists") or np.clip(per_root * crowd**0.5, 1, most))


@dataclass(frozen=True)
class Ivf(Structure):
    space: Space
    partition: Partition
    shelves: Shelves
    count: int
    farthest: Array | None  # see `Partition.farthest`; None under dot, where costs have no zero to be a multiple of

    OPTIONS: ClassVar = {"lists": Option(1, MAX_LISTS)}
    kernel = search_inverted
    together = True
    room = 512

    @classmethod
    def build(cls, materials: Materials) -> Self:
        materials, crowd = favouring_popular(materials)
        space, store = materials.space(), materials.store
        partition, farthest = cls._partitioned(materials, space, list_count(materials, crowd, 4))
        return cls(space, partition, tile_shelves(partition.centroids, store.dim), 0, farthest)._filled(materials)

    @staticmethod
    def _partitioned(materials: Materials, space: Space, lists: int) -> tuple[Partition, Array | None]:
        partition = Partition.train(materials, space, lists)
        return partition, None if materials.store.metric == "dot" else partition.farthest(materials, space)

    def _filled(self, materials: Materials) -> Self:
        """An empty one with all the rows. Their lists are found first, so that each gets just the room it needs."""
        store, job, homes = materials.store, materials.job, np.empty(materials.store.count, np.uint16)
        sizes = np.zeros(len(self.shelves.sizes), np.int64)
        for window, inner in store.windows(0, job, "Assigning rows to lists"):
            found = materials.workspace.remembered(f"homes{window.first}", partial(self._homes, window, inner))["homes"]
            homes[window.first : window.count] = found
            sizes += np.bincount(found, minlength=len(sizes))
        filled = replace(self, shelves=self.shelves.reserved(sizes), count=store.count)
        for window, inner in store.windows(0, job, "Encoding"):
            rows = np.arange(window.first, window.count)
            filled = replace(filled, shelves=filled._with_rows(window, rows, homes[rows], inner))
        return filled

    def _homes(self, window: Store, job: Job) -> State:
        return {"homes": self.partition.homes(window, self.space, np.arange(window.first, window.count), job)}

    def _with_rows(self, store: Store, rows: Array, homes: Array, job: Job) -> Shelves:
        return with_tiles(self.shelves, store, self.space, rows, homes, job)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        rows = np.arange(self.count, store.count)
        homes = self.partition.homes(store, self.space, rows, job)
        return replace(self, shelves=self._with_rows(store, rows, homes, job), count=store.count)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return 1.15 * (round_up(dim, 16) + 16)  # lists end in a partly empty block

    def state(self) -> State:
        parts = {"space": self.space.state(), "lists": self.shelves.state(), "lifts": self.partition.lifts}
        return parts | {"count": self.count, "farthest": self.farthest}

    @staticmethod
    def _restore_lists(state: State, store: Store) -> tuple[Space, Partition, Shelves, int, Array | None]:
        space = Space.restore(state["space"])
        shelves = Shelves.restore(state["lists"], state["count"], space.width)
        require(0 < len(shelves.sizes) == len(state["lifts"]) <= MAX_LISTS)
        return (
            space,
            Partition(shelves.centroids, state["lifts"], store.dim),
            shelves,
            state["count"],
            state["farthest"],
        )

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        restored = cls(*cls._restore_lists(state, store))
        require(restored.shelves.struct.size == round_up(store.dim, 16))
        return restored

    @cached_property
    def struct(self) -> Struct:
        return self.partition.over(self.shelves)

    @property
    def options(self) -> dict[str, Any]:
        return {"lists": len(self.shelves.sizes)}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(1, len(self.shelves.sizes))

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        """A typical query probes `effort` lists, and others as many as they seem to need."""
        if self.farthest is None or effort >= len(self.farthest) / LEEWAY:
            return self.chosen_knobs(effort, k, miss)
        farthest = np.interp(effort, np.arange(1, len(self.farthest) + 1), self.farthest)
        return self.chosen_knobs(LEEWAY * effort, k, miss)._replace(farthest=float(farthest))

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(min(max(1, math.ceil(effort - 1e-6)), len(self.shelves.sizes)))

    def block(self, knobs: Knobs) -> int:
        rows = self.count * knobs.effort / (LEEWAY if knobs.farthest else 1) / len(self.shelves.sizes)
        return int(np.clip(1e9 / (rows * self.work_cost() + 1), 1, 2048))  # a batch is a few times quicker a query

    def batch_bytes(self, knobs: Knobs) -> int:
        return visit_bytes(int(knobs.effort))

    def work_cost(self) -> float:
        return (self.shelves.struct.size + 12) / 14
