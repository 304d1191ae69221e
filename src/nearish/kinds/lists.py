"""The storage of lists of codes (see `kernels.lists`), and how rows are added to them while they are searched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearish.jobs import Job
from nearish.kernels.lists import Lists
from nearish.kernels.nibbles import BLOCK
from nearish.kinds.base import State, require, within
from nearish.memory import Array, aligned, allocate, release, with_room

Encode = Callable[[Lists, Array, Array, Array], object]
"""Writes the codes of some rows, given their lists and their slots."""


def whole_blocks(sizes: Array) -> Array:
    rounded: Array = (sizes + BLOCK - 1).astype(np.int32) & -BLOCK
    return rounded


def runs(starts: Array, sizes: Array) -> Array:
    """The slots of consecutive runs."""
    slots: Array = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return slots


@dataclass(frozen=True)
class Shelves:
    """New rows go after a list's end, where no earlier version looks. A full list moves to the end, with room."""

    centroids: Array
    starts: Array
    sizes: Array
    rooms: Array
    columns: dict[str, Array]  # by slot
    used: int = 0

    @classmethod
    def empty(cls, centroids: Array, code_size: int, lengths: bool = False) -> Self:
        columns = {name: allocate(0, np.float32) for name in ["biases", "steps", "lengths"][: 2 + lengths]}
        columns |= {"rows": allocate(0, np.int32), "codes": allocate((0, code_size), np.uint8)}
        nothing = np.zeros(len(centroids), np.int32)
        return cls(aligned(centroids), nothing, nothing, nothing, columns)

    @cached_property
    def struct(self) -> Lists:
        return Lists(
            count=len(self.sizes),
            starts=self.starts,
            sizes=self.sizes,
            centroids=self.centroids,
            size=self.columns["codes"].shape[1],
            **self.columns,
        )

    def reserved(self, sizes: Array, allocate: Callable[[tuple[int, ...], Any], Array] = allocate) -> Self:
        """Empty shelves, with room for lists of these sizes."""
        rooms = whole_blocks(sizes)
        used = int(rooms.sum())
        columns = {name: allocate((used, *column.shape[1:]), column.dtype) for name, column in self.columns.items()}
        return type(self)(self.centroids, (np.cumsum(rooms) - rooms).astype(np.int32), 0 * rooms, rooms, columns, used)

    def release(self) -> None:
        for column in self.columns.values():
            release(column)

    def enlarged(self, added: Array) -> Self:
        """With `added` more slots in each list, which are yet to be written."""
        sizes = (self.sizes + added).astype(np.int32)
        full = np.flatnonzero(sizes > self.rooms)
        starts, rooms = self.starts.copy(), self.rooms.copy()
        if len(sizes) == 1:  # a lone list grows where it is
            rooms[0] = used = int(whole_blocks(sizes)[0])
        else:
            rooms[full] = whole_blocks(sizes[full] + self.sizes[full] // 2)
            starts[full] = self.used + np.cumsum(rooms[full]) - rooms[full]
            used = self.used + int(rooms[full].sum())
        columns = {
            name: with_room(column if column.flags.writeable else aligned(column), self.used, used)
            for name, column in self.columns.items()
        }
        if len(sizes) > 1 and self.used:
            held = whole_blocks(self.sizes[full])
            old, new = runs(self.starts[full], held), runs(starts[full], held)
            for column in columns.values():
                column[new] = column[old]
        return replace(self, starts=starts, sizes=sizes, rooms=rooms, columns=columns, used=used)

    def with_rows(self, rows: Array, homes: Array, encode: Encode, job: Job, stage: str = "Encoding") -> Self:
        added = np.bincount(homes, minlength=len(self.sizes))
        grown = self.enlarged(added)
        order = np.argsort(homes, kind="stable")
        rows, homes = rows[order].astype(np.int32), homes[order].astype(np.int32)
        slots, lists = runs(grown.starts + self.sizes, added).astype(np.int32), grown.struct
        job.run(lambda a, b: encode(lists, rows[a:b], homes[a:b], slots[a:b]), len(rows), stage, 256)
        return grown

    def state(self) -> State:
        held = whole_blocks(self.sizes)
        packed = np.array_equal(self.starts, np.cumsum(held) - held)
        taken = slice(held.sum()) if packed else runs(self.starts, held)
        return {
            "centroids": self.centroids,
            "sizes": self.sizes,
            "columns": {name: column[taken] for name, column in self.columns.items()},
        }

    @classmethod
    def restore(cls, state: State, rows: int, width: int) -> Self:
        sizes, columns = state["sizes"], state["columns"]
        rooms = whole_blocks(sizes)
        used = int(rooms.sum())
        require(within(sizes, 0, rows + 1) and state["centroids"].shape == (len(sizes), width))
        require(all(len(column) == used for column in columns.values()))
        return cls(state["centroids"], (np.cumsum(rooms) - rooms).astype(np.int32), sizes, rooms, columns, used)
