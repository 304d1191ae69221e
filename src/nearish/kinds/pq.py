"""`ivfpq` and `pq`: product codes of residuals, in k-means lists or in one. Memory holds the codes alone.

How many candidates are read from the stored vectors is not a setting: each has a lower bound on its cost, which allows
for more of the codes' error the fewer neighbours may be missed.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np

from nearish.codecs.products import train_products
from nearish.codecs.space import directions, place
from nearish.codecs.store import Store
from nearish.errors import InputError
from nearish.jobs import Job
from nearish.kernels.lists import Lists
from nearish.kernels.nibbles import LONGEST
from nearish.kernels.planes import Projection
from nearish.kernels.products import Codebook, Products, encode_products, search_products
from nearish.kernels.scratch import scratch
from nearish.kinds.base import Knobs, Materials, Option, State, Structure, require, sigmas_for_effort, steps
from nearish.kinds.ivf import Ivf, list_count
from nearish.kinds.lists import Shelves
from nearish.kinds.popularity import favouring_popular
from nearish.memory import Array

BOUND_MISSES = 0.005  # of the 0.05 that recall 0.95 allows; scoring more rows is cheaper than probing more lists
TRIAL_ROWS = 25_000  # that a query scans, at most, when the noise is measured
TRAINING_VALUES = 4_000_000
WIDEST_SUBSPACE = 512
MOST_SUBSPACES = 2 * LONGEST


def _sigmas(miss: float) -> float:
    """Few neighbours lie right at the k-th distance, so a bound may fail there more often than `miss`."""
    return NormalDist().inv_cdf(1 - min(0.4, max(2 * miss, 1e-6)))


def _subspaces(dim: int, options: Mapping[str, Any]) -> int:
    """By default, as many as give two bits a dimension."""
    return int(options.get("subspaces", min(math.ceil(2 * dim / options.get("bits", 4)), MOST_SUBSPACES)))


@dataclass(frozen=True)
class IvfPq(Ivf):
    book: Codebook
    rotation: Projection
    noise: float
    subspaces: int

    OPTIONS: ClassVar = Ivf.OPTIONS | {"subspaces": Option(1, MOST_SUBSPACES), "bits": Option(4, 8, 4)}
    MAPS_VECTORS = True
    kernel = search_products

    @classmethod
    def check_options(cls, options: Mapping[str, Any], dim: int) -> None:
        if options.get("subspaces", 1) > dim:
            raise InputError(f"subspaces must be at most the {dim} dimensions; got {options['subspaces']}")
        if options.get("subspaces", dim) * WIDEST_SUBSPACE < dim:
            raise InputError(f"a subspace spans at most {WIDEST_SUBSPACE} dimensions; use more subspaces")

    @classmethod
    def _lists(cls, materials: Materials, crowd: int) -> int:
        """Longer codes repay more lists, whose centroids and padding short codes have no memory for."""
        return list_count(materials, crowd, min(max(materials.store.dim / 64, 2), 4))

    @classmethod
    def build(cls, materials: Materials) -> Self:
        trained = materials.workspace.remembered("model", lambda: cls._trained(materials).state())
        return cls.restore(trained, materials.store)._filled(materials)

    @classmethod
    def _trained(cls, materials: Materials) -> Self:
        materials, crowd = favouring_popular(materials)
        space, store, job, quiet = materials.space(), materials.store, materials.job, Job(materials.job.threads)
        partition, farthest = cls._partitioned(materials, space, cls._lists(materials, crowd))
        bits = materials.options.get("bits", 4)
        subspaces = _subspaces(store.dim, materials.options)
        rows = materials.training[: min(TRAINING_VALUES // max(store.dim, 128), len(materials.training) * 3 // 4 + 1)]
        residuals = place(store, space, rows)[0] - partition.centroids[partition.homes(store, space, rows, quiet)]
        unit, mixed = directions(residuals[:, : store.dim]), space.item_matrix is not None
        book, rotation, noise = train_products(unit, subspaces, bits, mixed, materials.rng(2), job)
        shelves = Shelves.empty(partition.centroids, book.subspaces * bits // 8)
        return cls(space, partition, shelves, 0, farthest, book, rotation, noise, subspaces)

    def adjusted(self, search: Callable[[Structure, Knobs], Array]) -> Self:
        """Scale the noise, which was estimated for queries in any direction, to what real ones meet."""
        probes = min(
            math.ceil(len(self.shelves.sizes) / 32), math.ceil(TRIAL_ROWS * len(self.shelves.sizes) / self.count)
        )
        reach = search(self, Knobs(probes, 8))[:, -1:]
        for scale in 0.4 * 1.2 ** np.arange(14):
            if (search(self, Knobs(probes, scale * _sigmas(0.05))) > reach).mean() <= BOUND_MISSES:
                break
        return replace(self, noise=float(self.noise * scale))

    def _products(self, lists: Lists) -> Products:
        inverted = self.partition.over(self.shelves).replace(lists=lists)
        return Products(inverted=inverted, book=self.book, rotation=self.rotation, noise=self.noise)

    def _with_rows(self, store: Store, rows: Array, homes: Array, job: Job) -> Shelves:
        def encode(lists: Lists, rows: Array, homes: Array, slots: Array) -> None:
            encode_products(self._products(lists), store.struct, self.space, scratch(), rows, homes, slots, len(rows))

        return self.shelves.with_rows(rows, homes, encode, job)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return 1.08 * (_subspaces(dim, options) * int(options.get("bits", 4)) / 8 + 12)

    def state(self) -> State:
        codes = {"book": self.book.state(), "rotation": self.rotation.state()}
        return super().state() | codes | {"noise": self.noise, "subspaces": self.subspaces}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        book, rotation = Codebook.restore(state["book"]), Projection.restore(state["rotation"])
        restored = cls(*cls._restore_lists(state, store), book, rotation, state["noise"], state["subspaces"])
        require(state["book"]["words"].shape == (book.subspaces, book.span, book.entries))
        require(restored.shelves.struct.size * 8 == book.subspaces * restored.options["bits"])
        return restored

    @cached_property
    def struct(self) -> Products:
        return self._products(self.shelves.struct)

    @property
    def options(self) -> dict[str, Any]:
        return super().options | {"subspaces": self.subspaces, "bits": int(math.log2(self.book.entries))}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(1, 64 * len(self.shelves.sizes))  # past the last list, effort still widens the bounds

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        surplus = math.log(max(1.0, effort / len(self.shelves.sizes)))
        return Knobs(super().chosen_knobs(effort, k, miss).effort, _sigmas(miss) + surplus)

    def code_bytes(self) -> int:
        return max(super().code_bytes(), self.book.subspaces * (16 if self.book.entries == 16 else 1024))

    def work_cost(self) -> float:
        return (self.shelves.struct.size + 8) / (25 if self.book.entries == 16 else 3)


class Pq(IvfPq):
    """Its effort sets how much of the codes' error the bounds allow for."""

    OPTIONS: ClassVar = IvfPq.OPTIONS | {"lists": Option(1, 1)}
    SCANS = True
    room = 4096

    @classmethod
    def _lists(cls, materials: Materials, crowd: int) -> int:
        return 1

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in super().options.items() if name != "lists"}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(2, 50_000, 1.5)

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(1, sigmas_for_effort(effort))
