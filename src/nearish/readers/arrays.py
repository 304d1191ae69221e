"""Files that hold plain arrays: where an array lies, which of several is meant, and the source that it makes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from nearish.errors import FileError, InputError
from nearish.memory import Array
from nearish.readers.request import NoSuchColumnError, Request, id_name, listing, named, reading
from nearish.readers.source import MOST_COMPRESSION, Batch, Stream, batch_rows, labelled, matrix_shape, stacked

READ_BYTES = 1 << 20  # an archive copies what it reads, which is cheap while that is in cache


class Stored(Protocol):
    """An array in a file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def whole(self) -> Array:
        """Mapped, where the format allows."""

    def blocks(self, rows: int) -> Iterator[Array]:
        """A matrix, by plain reads: the pages of a mapping would stay resident."""


@dataclass(frozen=True)
class Region:
    """An array whose bytes start at `offset` of a file, or of the `member` of an archive."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False
    member: Callable[[], AbstractContextManager[IO[bytes]]] | None = None

    def check_size(self, available: int) -> None:
        if min(self.shape, default=0) < 0 or self.offset + math.prod(self.shape) * self.dtype.itemsize > available:
            raise FileError(f"{self.path} is cut short or damaged: it is too small for an array of shape {self.shape}")

    def whole(self) -> Array:
        size = math.prod(self.shape)
        with reading(self.path, ValueError):
            if self.member is None and size:
                return np.memmap(self.path, self.dtype, "r", self.offset, self.shape, "F" if self.fortran else "C")
            parts = (part[:, None] for part in self._parts(size, 1 << 18))
            believed = self.path.stat().st_size * MOST_COMPRESSION // max(1, self.dtype.itemsize)
            return stacked(parts, 1, self.dtype, min(size, believed)).reshape(
                self.shape, order="F" if self.fortran else "C"
            )

    def blocks(self, rows: int) -> Iterator[Array]:
        count, dim = self.shape
        if not self.fortran:
            yield from (part.reshape(-1, dim) for part in self._parts(count * dim, rows * dim))
        elif self.member:  # an archive cannot seek
            whole = self.whole()
            yield from (whole[start : start + rows] for start in range(0, count, rows))
        else:
            with reading(self.path), self.path.open("rb") as file:
                for start in range(0, count, rows):
                    block = np.empty((dim, min(rows, count - start)), self.dtype)
                    for column, values in enumerate(block):
                        file.seek(self.offset + (column * count + start) * self.dtype.itemsize)
                        self._fill(values, file)
                    yield block.T

    def _parts(self, size: int, step: int) -> Iterator[Array]:
        with reading(self.path), self.member() if self.member else self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, size, step):
                yield self._fill(np.empty(min(step, size - start), self.dtype), file)

    def _fill(self, values: Array, file: Any) -> Array:
        raw = values.view(np.uint8)
        if sum(file.readinto(raw[at : at + READ_BYTES]) for at in range(0, len(raw), READ_BYTES)) != len(raw):
            raise FileError(f"{self.path} is cut short, or changed while it was read")
        return values


@dataclass(frozen=True)
class Part:
    """One file's vectors, with the arrays that label them and the other facts of a `Source`."""

    path: Path
    vectors: Stored
    ids: Stored | None = None
    columns: Mapping[str, Stored] | None = None
    facts: Mapping[str, Any] | None = None

    def blocks(self, rows: int) -> Iterator[Array]:
        return self.vectors.blocks(rows) if len(self.vectors.shape) == 2 else iter([self.vectors.whole()[None]])


def chosen(path: Path, arrays: Mapping[str, Stored], request: Request) -> Part:
    """The matrix among several arrays. Flat arrays of its length are its ids and attributes."""
    names = list(arrays)
    if isinstance(request.vector, str | int):
        vector = named(request.vector, names, path, "array")
    elif request.vector is not None:
        raise NoSuchColumnError(f"vector must be the name of one array of {path}; it has {listing(names)}")
    else:
        matrices = [name for name, each in arrays.items() if len(each.shape) == 2 and each.dtype.kind in "biuf"]
        if len(matrices := matrices or names) != 1:
            raise InputError(f"name the array of vectors in {path} with vector= (--vector): {listing(matrices)}")
        vector = matrices[0]
    count = matrix_shape(arrays[vector].shape, arrays[vector].dtype, f"{vector!r} in {path}")[0]
    fitting = [name for name in names if name != vector and arrays[name].shape == (count,)]
    ids = id_name(request, fitting if request.id is None else names, path, "array")
    columns = [name for name in fitting if name != ids and not arrays[name].dtype.hasobject]
    if request.columns is not None:
        columns = [named(name, names, path, "array") for name in request.columns]
    for name in [*columns, *([] if ids is None else [ids])]:
        if arrays[name].dtype.hasobject:
            raise InputError(f"{name!r} in {path} holds Python objects, which are never unpickled; use .astype(str)")
        if arrays[name].shape[:1] != (count,):
            raise InputError(f"{name!r} in {path} has shape {arrays[name].shape}, but there are {count:,} vectors")
    return Part(path, arrays[vector], None if ids is None else arrays[ids], {name: arrays[name] for name in columns})


class ArraySource(Stream):
    def __init__(self, parts: Sequence[Part]) -> None:
        first = parts[0]
        shapes = [matrix_shape(part.vectors.shape, part.vectors.dtype, str(part.path)) for part in parts]
        self.count, self.dim = sum(count for count, _ in shapes), shapes[0][1]
        for part, (_, dim) in zip(parts, shapes, strict=True):
            if dim != self.dim:
                raise InputError(f"{part.path} has {dim} dimensions and {first.path} has {self.dim}")
            if (part.ids is None, set(part.columns or ())) != (first.ids is None, set(first.columns or ())):
                raise InputError(f"{part.path} and {first.path} do not have the same ids and attributes")
        self.files = tuple(part.path for part in parts)
        self._parts = parts
        self._dtype = np.result_type(*{part.vectors.dtype for part in parts})
        vars(self).update(first.facts or {})
        if len(parts) > 1:
            self.neighbors = None  # they are the nearest of one file only

    def _blocks(self) -> Iterator[Array]:
        rows = batch_rows(self.dim, self._dtype.itemsize)
        return (block.astype(self._dtype, copy=False) for part in self._parts for block in part.blocks(rows))

    def _labels(self) -> tuple[Array | None, dict[str, Array] | None]:
        ids = _joined([part.ids for part in self._parts if part.ids])
        columns = [part.columns for part in self._parts if part.columns]
        attributes = {name: _joined([each[name] for each in columns]) for name in self._parts[0].columns or ()}
        return ids, attributes or None

    def _stream(self) -> Iterator[Batch]:
        return labelled(map(Batch, self._blocks()), *self._labels())

    def _collect(self) -> Batch:
        if len(self._parts) == 1:
            return Batch(np.atleast_2d(self._parts[0].vectors.whole()), *self._labels())
        believed = sum(path.stat().st_size for path in self.files) * MOST_COMPRESSION // self.dim
        return Batch(stacked(self._blocks(), self.dim, self._dtype, min(self.count or 0, believed)), *self._labels())


def _joined(arrays: list[Stored]) -> Any:
    if not arrays:
        return None
    return decoded(arrays[0].whole() if len(arrays) == 1 else np.concatenate([each.whole() for each in arrays]))


def decoded(values: Array) -> Array:
    """With text in place of strings of bytes."""
    return np.strings.decode(values, "utf-8", "backslashreplace") if values.dtype.kind == "S" else values
