"""What a kind of index is: a structure over row numbers that is built, extended and searched with an effort."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearish.codecs.space import fit_space
from nearish.codecs.store import Store, row_bytes
from nearish.jobs import Job
from nearish.kernels.pools import FAR
from nearish.kernels.query import Request, query_bytes
from nearish.kernels.space import Space
from nearish.memory import Array, round_up
from nearish.simd.jit import Kernel
from nearish.simd.pointers import Struct
from nearish.storage.workspace import Memory

State = dict[str, Any]
"""Nested dicts of JSON values and arrays."""

BYTE_SIGMAS = 3.0  # deviations of byte rounding that a candidate is given the benefit of
SAMPLE = 20_000  # rows that axes are fitted to
WHITENING_QUERIES = 100
LEAST_RANK = 6  # the nearest few distances vary too much to measure a slack from


class Option(NamedTuple):
    """The values that a build option may take."""

    least: float
    most: float
    step: int = 1  # 0 for any real number


@dataclass(frozen=True)
class Materials:
    """What a structure is built from."""

    store: Store
    options: Mapping[str, Any]
    seed: int
    job: Job
    training: Array  # distinct rows in random order. Any that recall is measured with come last.
    distinct: Array  # for each row, the first row with the same vector
    queries: Array | None  # typical queries, under dot
    two_towers: bool  # whether those came from the user, for items of unequal length
    neighbours: Array  # for some typical queries, the nearest rows in order
    hardness: float  # the data's local intrinsic dimension
    workspace: Memory = field(default_factory=Memory)
    _spaces: dict[bool, Space] = field(default_factory=dict, init=False)

    @property
    def sample_size(self) -> int:
        """The rows to fit axes to. That takes a few copies of them."""
        return int(np.clip(self.workspace.budget / (16 * self.store.dim), SAMPLE // 10, SAMPLE))

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])

    def space(self, whiten: bool = True) -> Space:
        whiten = whiten and self.two_towers and self.queries is not None and len(self.queries) >= WHITENING_QUERIES
        if whiten not in self._spaces:
            self._spaces[whiten] = fit_space(self.store, self.training, self.queries, whiten)
        return self._spaces[whiten]


class Knobs(NamedTuple):
    """An effort as a search kernel takes it."""

    effort: float
    sigmas: float = BYTE_SIGMAS
    farthest: float = 0


def steps(first: float, last: float, ratio: float = 1.35) -> Iterator[float]:
    """Whole numbers from `first` to `last`, each about `ratio` times the one before."""
    value = round(first)
    while value < last:
        yield value
        value = max(value + 1, round(value * ratio))
    yield last


def sigmas_for_effort(effort: float) -> float:
    """For scans of all rows, whose only knob is the error allowed for. Candidates grow about as `effort` does."""
    return 0.7 * math.log(max(effort, 1) / 8)


def require(condition: object) -> None:
    """Refuse a restored structure that would send a kernel out of bounds."""
    if not condition:
        raise ValueError("its parts do not fit together")


def within(values: Array, least: int, stop: int) -> bool:
    return not values.size or bool(least <= values.min() and values.max() < stop)


class Structure(ABC):
    """Covers the first `count` rows of a store. It never changes what an earlier version of itself could return."""

    OPTIONS: ClassVar[dict[str, Option]] = {}
    MAPS_VECTORS: ClassVar[bool] = False  # whether the stored vectors stay in the file
    PAGED: ClassVar[bool] = False  # whether it is itself kept with them there, and so takes no more rows
    HOLDS_OUT: ClassVar[bool] = True  # whether the rows that measure it may join it afterwards
    SCANS: ClassVar[bool] = False  # whether every search reads the code of every row
    GROWS: ClassVar[bool] = False  # whether it stays good, without training again, as rows like its own are added
    kernel: Kernel[int]
    space: Space
    count: int
    together = False  # whether the kernel holds all of a call's queries at once
    room = 4096  # on a query's shortlist
    start: int | None = None

    @classmethod
    @abstractmethod
    def build(cls, materials: Materials) -> Self: ...

    @abstractmethod
    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        """A structure over all rows of the store. What it changes in shared buffers, `undo` can take back."""

    def adjusted(self, search: Callable[["Structure", Knobs], Array]) -> Self:
        """With what can only be settled by searching. `search` gives the distances found for some typical queries."""
        return self

    def completed(self, store: Store, rows: Array, job: Job) -> Self:
        """With the distinct rows that were held out of `Materials.training`, if that has left them out of it."""
        return self

    def housed(self, store: Store) -> Store:
        """The store that it is searched with, given the one that it was built from."""
        return store

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State, store: Store) -> Self: ...

    @property
    @abstractmethod
    def struct(self) -> Struct:
        """The kernel's first argument."""

    @property
    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The build options as they were settled."""

    @abstractmethod
    def ladder(self, k: int) -> Iterator[float]:
        """Efforts worth measuring, from least to most."""

    @abstractmethod
    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        """How to search with an effort from the ladder, when `miss` of the neighbours may be lost in all."""

    @abstractmethod
    def work_cost(self) -> float:
        """About how many nanoseconds a unit of the work that the kernel reports takes."""

    @classmethod
    @abstractmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        """About the most that it will hold for each row."""

    @classmethod
    def building_bytes(cls, dim: int, options: Mapping[str, Any]) -> float:
        """And what a build holds besides."""
        return 16

    @classmethod
    def stored_bytes(cls, dim: int, precision: str, options: Mapping[str, Any]) -> int:
        """The size of a stored row."""
        return row_bytes(dim, precision)

    @classmethod
    def check_options(cls, options: Mapping[str, Any], dim: int) -> None:
        """Refuse options that are each in range but do not go together."""
        return

    def chosen_knobs(self, effort: float, k: int, miss: float) -> Knobs:
        """How to search with the user's `effort`."""
        return self.knobs(effort, k, miss)

    def efforts(self, k: int) -> list[float]:
        """Values of the user's `effort` that are worth sweeping."""
        return list(self.ladder(k))

    @property
    def capacity(self) -> int:
        """The rows that a search may meet, those added by later versions included."""
        return 0

    def block(self, knobs: Knobs) -> int:
        """The queries in one kernel call: few enough that it ends within a fraction of a second."""
        return int(np.clip(2e8 / (self.count * self.work_cost() + 1), 1, 16)) if self.SCANS else 32

    def code_bytes(self) -> int:
        """The room that a query needs for its own code or tables."""
        return self.space.width + 64

    def batch_bytes(self, knobs: Knobs) -> int:
        """The room that a query needs in the arena besides itself."""
        return 0

    def request(self, store: Store, k: int, knobs: Knobs, **fields: Any) -> Request:
        room = round_up(self.room + 4 * k, 16)
        defaults = {"budget": 1 << 40, "horizon": 1 << 40, "visible": self.count, "rank": max(k, LEAST_RANK)}
        limits = dict.fromkeys(("hard_reach", "strange_reach", "strange_norm"), FAR)
        codes = max(self.code_bytes(), 8 * self.space.width if "recent" in fields else 0)
        return Request(
            stored=store.struct,
            space=self.space,
            k=k,
            effort=knobs.effort,
            sigmas=knobs.sigmas,
            farthest=knobs.farthest,
            room=room,
            stride=query_bytes(self.space.width, k, room, codes),
            **(defaults | limits | fields),
        )
