"""`lsh`: random-hyperplane signatures (Charikar), scanned whole or looked up in several hash tables.

Its effort is the number of a signature's bits that may disagree with the query's.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nearish.codecs.space import fit_space, padded, place
from nearish.codecs.store import Store
from nearish.errors import InputError
from nearish.jobs import Job
from nearish.kernels.buckets import Buckets, insert_keys, search_buckets
from nearish.kernels.scratch import scratch
from nearish.kernels.space import Space
from nearish.kinds.base import SAMPLE, Knobs, Materials, Option, State, Structure, require, within
from nearish.kinds.geometry import Neighbourhoods
from nearish.kinds.signatures import MOST_BITS, SignatureScan, independent_planes, orthogonal_planes, principal_planes
from nearish.memory import aligned, allocate, round_up, with_room

KEY_BITS = 20  # at most, in a table
INDEPENDENT_BITS = 32  # signatures short enough to be keys keep the classic, independent hyperplanes


@dataclass(frozen=True)
class HashTables(Structure):
    space: Space
    buckets: Buckets
    count: int

    kernel = search_buckets

    @classmethod
    def build(cls, materials: Materials) -> Self:
        store, tables, rng = materials.store, materials.options["tables"], materials.rng(4)
        bits = materials.options.get("bits", int(np.clip(math.log2(store.count) - 2, 1, KEY_BITS)))
        space = fit_space(store, materials.training[:SAMPLE], None, whiten=False)
        points = place(store, space, materials.training[:SAMPLE])[0]
        buckets = Buckets(
            planes=independent_planes(store.dim, bits * tables, rng),
            tilts=padded(rng.standard_normal(bits * tables) / math.sqrt(store.dim), bits * tables),
            longest=float((points**2).sum(axis=1).max()),
            bits=bits,
            tables=tables,
            heads=allocate(tables << bits, np.int32),
            nexts=allocate((0, tables), np.int32),
        )
        return cls(space, buckets, 0).extended(store, materials.job, ExitStack())

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        parts = self.buckets.state()
        heads, nexts = aligned(parts["heads"]), with_room(parts["nexts"], self.count, store.count)
        buckets = self.buckets.replace(heads=heads, nexts=nexts)

        def insert(start: int, stop: int) -> None:
            insert_keys(buckets, store.struct, self.space, scratch(), self.count + start, self.count + stop)

        Job(1, job.progress).run(insert, store.count - self.count, "Hashing rows", 256)  # chains take rows in order
        return replace(self, buckets=buckets, count=store.count)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return 5 * int(options["tables"])

    def state(self) -> State:
        buckets = self.buckets.state()
        return {"space": self.space.state(), "buckets": buckets | {"nexts": buckets["nexts"][: self.count]}}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        buckets, heads, nexts = Buckets.restore(state["buckets"]), state["buckets"]["heads"], state["buckets"]["nexts"]
        require(len(heads) == buckets.tables << buckets.bits and within(heads, 0, len(nexts) + 1))
        require(nexts.shape[1] == buckets.tables and within(nexts, 0, len(nexts) + 1))
        return cls(Space.restore(state["space"]), buckets, len(nexts))

    @property
    def struct(self) -> Buckets:
        return self.buckets

    @property
    def capacity(self) -> int:
        return self.count

    @property
    def options(self) -> dict[str, Any]:
        return {"bits": self.buckets.bits, "tables": self.buckets.tables}

    def ladder(self, k: int) -> Iterator[float]:
        return iter(range(1, self.buckets.bits + 2))  # the radius, plus 1

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(math.ceil(effort - 1e-6) - 1)

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(min(effort, self.buckets.bits))

    def efforts(self, k: int) -> list[float]:
        return list(range(self.buckets.bits + 1))

    def work_cost(self) -> float:
        return 60


class Lsh(SignatureScan):
    """With one table it is a scan. Asked for a recall, that weighs each bit by the query's distance from its plane."""

    OPTIONS: ClassVar = {"bits": Option(1, MOST_BITS), "tables": Option(1, 64)}

    @classmethod
    def check_options(cls, options: Mapping[str, Any], dim: int) -> None:
        if options.get("tables", 1) > 1 and options.get("bits", 1) > KEY_BITS:
            raise InputError(f"with several tables, bits must be at most {KEY_BITS}; got {options['bits']}")

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return (HashTables if options.get("tables", 1) > 1 else SignatureScan).bytes_a_row(dim, options)

    @classmethod
    def build(cls, materials: Materials) -> Any:
        if materials.options.get("tables", 1) > 1:
            return HashTables.build(materials)
        store, space = materials.store, materials.space()
        if "bits" not in materials.options:
            near = Neighbourhoods(materials, space)
            if (bits := near.edge_bits()) < store.dim:
                return cls.over(materials, space, principal_planes(near.axes[:, :bits], materials.rng(4)))
        bits = materials.options.get("bits", round_up(store.dim, 64))
        planes = independent_planes if bits <= INDEPENDENT_BITS else orthogonal_planes
        return cls.over(materials, space, planes(store.dim, bits, materials.rng(4)))

    @classmethod
    def restore(cls, state: State, store: Store) -> Any:
        return HashTables.restore(state, store) if "buckets" in state else super().restore(state, store)
