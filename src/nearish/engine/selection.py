"""The rows that a search may return."""

from functools import cached_property
from typing import Any

import numpy as np

from nearish.engine.plans import Plan
from nearish.memory import Array, allocate


def bitmap(flags: Array) -> Array:
    """A bit for each flag, as kernels take them."""
    words = allocate(len(flags) // 32 + 1, np.int32)
    packed = np.packbits(flags, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


class Selection:
    """Live rows of one snapshot, and the plans for searching them. The first `built` rows are in its structure."""

    def __init__(self, rows: Array, built: int) -> None:
        self.rows, self.built = rows, built
        self.size = len(rows)
        self.tail = rows[rows.searchsorted(np.int32(built)) :]  # a plain int would have all the rows converted
        self.plans: dict[Any, Plan] = {}

    def __len__(self) -> int:
        return self.size

    @cached_property
    def allowed(self) -> Array | None:
        """A bit for each row of the structure, or None if all are selected."""
        inside = self.rows[: self.size - len(self.tail)]
        if len(inside) == self.built:
            return None
        flags = np.zeros(self.built, bool)
        flags[inside] = True
        return bitmap(flags)


class Everything(Selection):
    """All live rows. It takes no pass over them until something needs them listed."""

    def __init__(self, count: int, size: int, built: int, dead: Array | None) -> None:
        self.count, self.size, self.built, self.dead = count, size, built, dead
        self.tail = self.live_among(np.arange(built, count, dtype=np.int32))
        self.plans = {}

    def are_alive(self, rows: Array) -> Array:
        if self.dead is None:
            return np.ones(len(rows), bool)
        words = rows >> 5
        alive: Array = (words >= len(self.dead)) | (self.dead.take(words, mode="clip") >> (rows & 31) & 1 == 0)
        return alive

    def live_among(self, rows: Array) -> Array:
        return rows if self.dead is None or not len(rows) else rows[self.are_alive(rows)]

    def flags(self) -> Array:
        if self.dead is None:
            return np.ones(self.count, bool)
        return ~np.unpackbits(self.dead.view(np.uint8), count=self.count, bitorder="little").view(bool)

    @cached_property
    def rows(self) -> Array:  # type: ignore[override]
        return np.flatnonzero(self.flags()).astype(np.int32)

    @cached_property
    def allowed(self) -> Array | None:
        if self.dead is None:
            return None
        words = np.full(max(len(self.dead), self.built // 32 + 1), -1, np.int32)
        np.invert(self.dead, out=words[: len(self.dead)])
        return words
