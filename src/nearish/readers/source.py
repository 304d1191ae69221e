"""Vectors with their ids and attributes, whole or in batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearish.errors import InputError
from nearish.kernels.scratch import MAX_DIM
from nearish.memory import Array

BATCH_BYTES = 16 << 20
MOST_COMPRESSION = 8  # in allocating, a header is believed up to this many times the size of its file


class Batch(NamedTuple):
    """Consecutive items: a matrix, and their ids and attributes or `None`."""

    vectors: Array
    ids: Any = None
    attributes: Any = None


class Source:
    """Vectors, one a row, with whatever else their file holds; `None` where it holds nothing.

    `dim`, `count` and `files` are known at once. `vectors`, `ids` and `attributes` read everything, on first use;
    `batches()` keeps nothing.
    """

    files: tuple[Path, ...] = ()
    metric: str | None = None
    queries: Array | None = None  # samples to build and tune with
    test: Array | None = None  # queries to measure with
    neighbors: Array | None = None  # the true nearest rows of each test query, nearest first
    dim: int
    count: int | None  # None where only reading all of the file would tell

    def __init__(
        self,
        vectors: Array,
        ids: Any = None,
        attributes: Any = None,
        metric: str | None = None,
        queries: Array | None = None,
        test: Array | None = None,
        neighbors: Array | None = None,
    ) -> None:
        self._whole = Batch(np.asanyarray(vectors), ids, attributes)
        self.count, self.dim = np.atleast_2d(self.vectors).shape
        self.metric, self.queries, self.test, self.neighbors = metric, queries, test, neighbors

    def __repr__(self) -> str:
        return f"Source(count={self.count}, dim={self.dim}, files={len(self.files)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (*self._whole, self.metric, self.queries, self.test, self.neighbors)

    @property
    def vectors(self) -> Array:
        return self._whole.vectors

    @property
    def ids(self) -> Any:
        return self._whole.ids

    @property
    def attributes(self) -> Any:
        return self._whole.attributes

    def batches(self) -> Iterator[Batch]:
        """The items in order, some 16 MB at a time, with the same types throughout."""
        vectors, step = np.atleast_2d(self.vectors), batch_rows(self.dim, self.vectors.itemsize)
        blocks = (Batch(vectors[start : start + step]) for start in range(0, len(vectors), step))
        return labelled(blocks, self.ids, self.attributes)


class Stream(Source, ABC):
    """A source that is read when it is needed."""

    @abstractmethod
    def __init__(self) -> None: ...

    @abstractmethod
    def _stream(self) -> Iterator[Batch]: ...

    @abstractmethod
    def _collect(self) -> Batch: ...

    @cached_property
    def _whole(self) -> Batch:  # type: ignore[override]
        whole = self._collect()
        self.count = len(whole.vectors)
        return whole

    def batches(self) -> Iterator[Batch]:
        collected = "_whole" in vars(self) and not isinstance(self.vectors, np.memmap)  # mapped pages stay resident
        return super().batches() if collected else self._stream()


def batch_rows(dim: int, itemsize: int) -> int:
    return max(1, BATCH_BYTES // max(1, dim * max(4, itemsize)))  # narrower values become float32 later


def labelled(batches: Iterable[Batch], ids: Any, attributes: Any) -> Iterator[Batch]:
    """The batches with their shares of `ids` and `attributes`, which replace their own unless they are None."""
    ids, attributes = _sliceable(ids), _sliceable(attributes)
    start = 0
    for batch in batches:
        rows = slice(start, start := start + len(batch.vectors))
        yield Batch(
            batch.vectors,
            batch.ids if ids is None else _share(ids, rows, "ids"),
            batch.attributes if attributes is None else _share(attributes, rows, "attributes"),
        )
    for name, given in (("ids", ids), ("attributes", attributes)):
        for column in given.values() if isinstance(given, Mapping) else [given]:
            if _is_column(column) and len(column) != start:
                raise InputError(f"got {name} for {len(column):,} items, but there are {start:,} vectors")


def _is_column(values: Any) -> bool:
    """Whether there is a value for each item, rather than one for all."""
    sized = isinstance(values, Iterable) or hasattr(values, "num_rows")
    return sized and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) > 0


def _sliceable(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {name: _sliceable(values) for name, values in given.items()}
    return list(given) if _is_column(given) and not hasattr(given, "__getitem__") else given


def _share(given: Any, rows: slice, name: str) -> Any:
    if isinstance(given, Mapping):
        return {column: _share(values, rows, name) for column, values in given.items()}
    if not _is_column(given):
        return given
    if len(given) < rows.stop:
        raise InputError(f"got {name} for {len(given):,} items, but there are more vectors; give one for each")
    return getattr(given, "iloc", given)[rows]


def stacked(blocks: Iterable[Array], dim: int, dtype: Any, expected: int = 0) -> Array:
    """The blocks as one matrix. It grows in place, so the peak is near its final size."""
    whole, used = np.empty((expected, dim), dtype), 0
    for block in blocks:
        if (end := used + len(block)) > len(whole):
            whole.resize((end + end // 8, dim), refcheck=False)
        whole[used:end], used = block, end
    whole.resize((used, dim), refcheck=False)
    return whole


def checked_dim(dim: int, name: object) -> int:
    if not 1 <= dim <= MAX_DIM:
        raise InputError(f"{name} has vectors of {dim:,} dimensions; nearish takes from 1 to {MAX_DIM:,}")
    return dim


def matrix_shape(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> tuple[int, int]:
    """The count and dimension of an array of vectors. A flat array is one vector."""
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {dtype}; vectors must be real numbers")
    if len(shape) not in (1, 2):
        raise InputError(f"{name} has shape {shape}; vectors must be a matrix, one vector a row")
    return shape[0] if len(shape) == 2 else 1, checked_dim(shape[-1], name)
