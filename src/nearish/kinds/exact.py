"""`exact`: a full scan of bytes, with a bound on their rounding that no row can break, then the survivors exactly."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearish.codecs.space import fit_space
from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels.lists import Lists
from nearish.kernels.scratch import scratch
from nearish.kernels.space import Space
from nearish.kernels.tiles import encode_tiles, search_tiles
from nearish.kinds.base import Knobs, Materials, State, Structure, require
from nearish.kinds.lists import Shelves
from nearish.memory import Array, round_up


def tile_shelves(centroids: Array, dim: int) -> Shelves:
    return Shelves.empty(centroids, round_up(dim, 16), lengths=True)


def with_tiles(shelves: Shelves, store: Store, space: Space, rows: Array, homes: Array, job: Job) -> Shelves:
    def encode(lists: Lists, rows: Array, homes: Array, slots: Array) -> None:
        encode_tiles(lists, store.struct, space, scratch(), rows, homes, slots, len(rows))

    return shelves.with_rows(rows, homes, encode, job)


@dataclass(frozen=True)
class Exact(Structure):
    space: Space
    shelves: Shelves
    count: int

    kernel = search_tiles
    together = True
    room = 2048

    @classmethod
    def of(cls, store: Store, rows: Array, job: Job) -> Self:
        """A scan of some of the rows."""
        space = fit_space(store, rows[:: 1 + len(rows) // 4096], None, whiten=False)
        shelves = tile_shelves(np.zeros((1, space.width), np.float32), store.dim)
        return cls(space, with_tiles(shelves, store, space, rows, np.zeros(len(rows), np.int32), job), store.count)

    @classmethod
    def build(cls, materials: Materials) -> Self:
        return cls.of(materials.store, np.arange(materials.store.count), materials.job)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        rows = np.arange(self.count, store.count)
        shelves = with_tiles(self.shelves, store, self.space, rows, np.zeros(len(rows), np.int32), job)
        return type(self)(self.space, shelves, store.count)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return round_up(dim, 16) + 16

    def state(self) -> State:
        return {"space": self.space.state(), "tiles": self.shelves.state(), "count": self.count}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        space = Space.restore(state["space"])
        shelves = Shelves.restore(state["tiles"], state["count"], space.width)
        require(shelves.struct.size == round_up(store.dim, 16))
        return cls(space, shelves, state["count"])

    def block(self, knobs: Knobs) -> int:
        return int(np.clip(2e10 // (self.shelves.columns["codes"].size + 1), 4, 128))

    @property
    def struct(self) -> Lists:
        return self.shelves.struct

    @property
    def options(self) -> dict[str, Any]:
        return {}

    def ladder(self, k: int) -> Iterator[float]:
        return iter(())

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(0, sigmas=1e6)

    def work_cost(self) -> float:
        return self.struct.size / 14
