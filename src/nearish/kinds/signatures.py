"""Signatures of all rows in one list. They are the `lsh` kind's scan, and what every other kind falls back on."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from nearish.codecs.space import byte_projection, random_rotation
from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels.lists import RUN, Lists, gather_codes
from nearish.kernels.planes import Hyperplanes, Signatures
from nearish.kernels.scratch import scratch
from nearish.kernels.signs import RESIDENT_RUNS, ROUNDS, encode_signs, search_signs
from nearish.kernels.space import Space
from nearish.kinds.base import Knobs, Materials, State, Structure, require, sigmas_for_effort, steps, within
from nearish.kinds.lists import Shelves
from nearish.memory import Array, aligned, mapping_of, round_up

MOST_BITS = 4096


def signature_cost(bits: int) -> float:
    """About how many nanoseconds a scan spends on a row."""
    return (bits / 8 + 8) / 30


def independent_planes(dim: int, bits: int, rng: np.random.Generator) -> Hyperplanes:
    gaussian = byte_projection(rng.standard_normal((dim, bits)) / math.sqrt(dim))
    return Hyperplanes(bits=bits, gaussian=gaussian, noise=math.sqrt(bits / dim))


def principal_planes(axes: Array, rng: np.random.Generator) -> Hyperplanes:
    """Random within the span of these axes. They spend no bits where the rows hardly vary, but suit no other rows."""
    dim, bits = axes.shape
    matrix = byte_projection(axes @ random_rotation(bits, rng))
    return Hyperplanes(bits=bits, gaussian=matrix, noise=math.sqrt(1 - 2 / math.pi * bits / dim))


def orthogonal_planes(dim: int, bits: int, rng: np.random.Generator) -> Hyperplanes:
    """These estimate better than independent ones, and take time and memory linear in the dimension."""
    width = round_up(max(dim, bits), 64)
    return Hyperplanes(
        bits=bits,
        width=width,
        shuffles=aligned(np.array([rng.permutation(width) for _ in range(ROUNDS)]), np.int32),
        flips=aligned(rng.choice([-0.125, 0.125], (ROUNDS, width)), np.float32),
        noise=math.sqrt(bits / width * (1 - 2 / math.pi * bits / width)),
    )


@dataclass(frozen=True)
class SignatureScan(Structure):
    space: Space
    planes: Hyperplanes
    shelves: Shelves
    count: int
    fleeting: bool = False  # whether its mapped pages are let go after they are read

    SCANS = True
    kernel = search_signs
    together = True

    @classmethod
    def over(cls, materials: Materials, space: Space, planes: Hyperplanes) -> Self:
        shelves = Shelves.empty(np.zeros((1, space.width), np.float32), round_up(planes.bits, 32) // 8)
        shelves = shelves.reserved(np.array([materials.store.count]), materials.workspace.allocate)
        return cls(space, planes, shelves, 0).extended(materials.store, materials.job, ExitStack())

    def successor(self) -> Self:
        """An empty scan, for the rows that come after this one's."""
        return replace(self, shelves=self.shelves.reserved(np.array([0])))

    @classmethod
    def build(cls, materials: Materials) -> Self:
        space = materials.space()
        planes = orthogonal_planes(space.width, space.width, materials.rng(3))
        return cls.over(materials, space, planes)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        scan = self
        for window, inner in store.windows(self.count, job, "Signing rows"):
            scan = scan._with_rows(window, inner)
            scan.shelves.release()
        return scan

    def _with_rows(self, store: Store, job: Job) -> Self:
        def encode(lists: Lists, rows: Array, homes: Array, slots: Array) -> None:
            index = Signatures(lists=lists, planes=self.planes)
            encode_signs(index, store.struct, self.space, scratch(), rows, homes, slots, len(rows))

        rows = np.arange(self.count, store.count)
        shelves = self.shelves.with_rows(rows, np.zeros(len(rows), np.int32), encode, job, "Signing rows")
        return replace(self, shelves=shelves, count=store.count)

    def of(self, rows: Array) -> Self:
        """A scan of these rows alone, with their signatures side by side."""
        shelves = Shelves.empty(self.shelves.centroids, self.shelves.struct.size).enlarged(np.array([len(rows)]))
        cuts = np.searchsorted(rows, np.arange(0, self.count, RESIDENT_RUNS * RUN)) if self.fleeting else [0]
        for start, stop in pairwise([*cuts, len(rows)]):
            gather_codes(self.shelves.struct, rows, shelves.struct, start, stop)
            if self.fleeting and start < stop:
                self.shelves.release()
        return replace(self, shelves=shelves)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return int(options.get("bits", round_up(dim, 64))) / 8 + 12

    def state(self) -> State:
        parts = {"space": self.space.state(), "planes": self.planes.state(), "signs": self.shelves.state()}
        return parts | {"count": self.count}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        space, planes = Space.restore(state["space"]), Hyperplanes.restore(state["planes"])
        shelves = Shelves.restore(state["signs"], state["count"], space.width)
        require(planes.bits <= MOST_BITS and shelves.struct.size * 8 == round_up(planes.bits, 32))
        require(not planes.width or within(state["planes"]["shuffles"], 0, planes.width))
        return cls(space, planes, shelves, state["count"], store.paged)

    @cached_property
    def struct(self) -> Signatures:
        mapping = mapping_of(self.shelves.columns["codes"]) if self.fleeting else None
        size = 0 if mapping is None else len(mapping)
        return Signatures(lists=self.shelves.struct, planes=self.planes, mapping=mapping, mapping_size=size)

    @property
    def options(self) -> dict[str, Any]:
        return {"bits": self.planes.bits, "tables": 1}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(2, 5000, 1.5)

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(self.planes.bits, sigmas_for_effort(effort))

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(effort, sigmas=4)

    def efforts(self, k: int) -> list[float]:
        return sorted({round(0.6 * self.planes.bits * step / 40) for step in range(41)})

    def code_bytes(self) -> int:
        return 64 * self.shelves.struct.size

    def work_cost(self) -> float:
        return signature_cost(self.planes.bits)
