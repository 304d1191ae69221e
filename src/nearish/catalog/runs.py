"""Immutable collections that are cheap to add to: a few runs of falling size, merged as in an LSM tree.

A write makes a new tuple of runs and shares all but the smallest with the old one. The old collection stays
valid, and whatever a large run has cached survives the write.
"""

from bisect import bisect_right
from collections.abc import Callable, Sized
from typing import TypeVar

import numpy as np

from nearish.memory import Array

RATIO = 8  # between the sizes of neighbouring runs: higher leaves fewer runs to read, and copies each row more often
SMALL = 256  # below this size, copying a run costs less than keeping it apart

NO_ROWS = np.empty(0, np.int64)

R = TypeVar("R", bound=Sized)


def pushed(runs: tuple[R, ...], newest: R, merge: Callable[[R, R], R]) -> tuple[R, ...]:
    """`runs` followed by `newest`, with `merge(older, newer)` applied until the sizes fall steeply again."""
    if not len(newest):
        return runs
    while runs and len(runs[-1]) <= max(SMALL, RATIO * len(newest)):
        runs, newest = runs[:-1], merge(runs[-1], newest)
    return (*runs, newest)


def locate(ascending: Array, values: Array) -> tuple[Array, Array]:
    """The last position of each value in an array that is not empty, and whether the value is there at all."""
    positions = ascending.searchsorted(values, "right") - 1
    return positions, ascending[positions] == values


def position(ascending: Array, value: int) -> int | None:
    """`locate` for one value, in a third of the time: its last position, if it is there."""
    at = bisect_right(ascending.data, value) - 1
    return at if at >= 0 and ascending.item(at) == value else None


def absent(ascending: Array, values: Array) -> Array:
    """Whether each value is missing from an ascending array."""
    return ~locate(ascending, values)[1] if len(ascending) else np.ones(len(values), bool)


def union(parts: list[Array]) -> Array:
    """The distinct values of ascending arrays, ascending."""
    values = np.concatenate([NO_ROWS, *parts])
    values.sort(kind="stable")  # it finds the ascending stretches and merges them
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return values[first]
