"""What the fast graph is in memory and on disk alike: its records (see `kernels.records`), roots and effort.

Its effort sets the walk's slack, on a scale where it is roughly the number of nodes expanded.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from nearish.codecs.store import Store
from nearish.kernels import records as layout
from nearish.kernels.bytes import Codes
from nearish.kernels.nibbles import BLOCK
from nearish.kernels.planes import Projection
from nearish.kernels.space import Space
from nearish.kinds.base import Knobs, Option, State, Structure, require, steps, within
from nearish.kinds.geometry import MOST_EDGE_BITS
from nearish.kinds.linking import TwinTable
from nearish.memory import Array, round_up

ROOTS = 512


@dataclass(frozen=True)
class RecordGraph(Structure):
    space: Space
    records: Array
    count: int
    dim: int
    degree: int
    bits: int
    projection: Projection | None  # None in a fine graph, which has `axes`
    axes: Array | None
    typical_cost: float
    hardness: float
    twins: TwinTable
    roots: Array
    root_blocks: Array

    OPTIONS: ClassVar = {"degree": Option(1, 4 * BLOCK)}  # rounded up to whole blocks

    @staticmethod
    def degree_of(options: Mapping[str, Any]) -> int:
        return round_up(options.get("degree", BLOCK), BLOCK)

    @property
    @abstractmethod
    def own(self) -> int:
        """The bytes of a record before its targets."""

    @property
    @abstractmethod
    def stride(self) -> int: ...

    @property
    def origin_bytes(self) -> int:
        """Of the projection that a fine graph's record holds."""
        return 0 if self.axes is None else 4 * self.bits

    @property
    def block_bytes(self) -> int:
        return layout.SIGNS + BLOCK * self.bits // 8

    def _struct(self, records: Array | None) -> layout.Graph:
        coarse = Codes(data=records, stride=self.stride, size=self.own, dim=self.dim)
        return layout.Graph(
            records=records,
            count=self.count,
            stride=self.stride,
            own=self.own,
            degree=self.degree,
            bits=self.bits,
            block=self.block_bytes,
            codes=coarse if self.axes is None else Codes(),
            projection=self.projection,
            axes=self.axes,
            roots=self.roots,
            root_blocks=self.root_blocks,
            root_count=len(self.roots),
            twins=self.twins.struct(),
            typical_cost=self.typical_cost,
        )

    def _model(self) -> State:
        names = ("dim", "degree", "bits", "axes", "typical_cost", "hardness", "roots", "root_blocks")
        return {name: getattr(self, name) for name in names} | {
            "space": self.space.state(),
            "projection": self.projection and self.projection.state(),
            "twins": self.twins.state(),
        }

    @staticmethod
    def _restored(state: State) -> State:
        return state | {
            "space": Space.restore(state["space"]),
            "projection": state["projection"] and Projection.restore(state["projection"]),
            "twins": TwinTable.restore(state["twins"]),
        }

    def _checked(self, store: Store) -> Self:
        require(self.dim == store.dim and self.bits <= MOST_EDGE_BITS and self.records.shape[1] == self.stride)
        require(within(self.roots, 0, self.count))
        require(len(self.root_blocks) * BLOCK == len(self.roots) * self.block_bytes)
        return self

    @property
    def options(self) -> dict[str, Any]:
        return {"degree": self.degree}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(4, 20_000, 1.4)

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(0.085 * math.log(max(effort, 1) / 15))

    def code_bytes(self) -> int:
        return self.space.width + 128
