"""What a reader finds in a file."""

from dataclasses import dataclass
from typing import Any

from nearish.errors import InputError
from nearish.memory import Array


@dataclass(frozen=True, eq=False)
class Source:
    """Vectors, one a row, with whatever else their file holds; `None` where it holds nothing."""

    vectors: Array
    ids: Array | None = None
    attributes: Any = None
    metric: str | None = None
    queries: Array | None = None  # samples to build and tune with
    test: Array | None = None  # queries to measure with
    neighbors: Array | None = None  # the true nearest rows of each test query, nearest first


def matrix(values: Array, name: str) -> Array:
    """`values` as vectors, one a row. A flat array is one vector."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {values.dtype}; vectors must be real numbers")
    if values.ndim not in (1, 2):
        raise InputError(f"{name} has shape {values.shape}; vectors must be a matrix, one vector a row")
    return values[None] if values.ndim == 1 else values
