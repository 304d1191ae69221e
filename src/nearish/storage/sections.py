"""How the file and the log describe named arrays in JSON, and turn them into bytes."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash

from nearish.memory import Array, allocate, release


class Streamed:
    """A matrix of bytes that is not in memory, and comes a few rows at a time."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, ...], rows: Iterable[Array]) -> None:
        self.shape, self._rows = shape, rows

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape)

    def blocks(self) -> Iterator[Array]:
        return iter(self._rows)

    def joined(self) -> Array:
        whole, done = allocate(self.shape, self.dtype), 0
        for block in self.blocks():
            whole[done : done + len(block)] = block
            done += len(block)
        return whole


Meta = dict[str, Any]
Arrays = Mapping[str, Array | list[Array]]
"""A list is one array in pieces, to be joined along the first axis."""

BLOCK = 4 << 20  # the most that is copied at a time, so that a mapped or strided array is never held whole


class Section(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self, raw: Array) -> Array:
        """The array whose bytes start `raw`."""
        return raw[: self.size].view(self.dtype).reshape(self.shape)


def pieces(array: Array | list[Array]) -> list[Array]:
    return array if isinstance(array, list) else [array]


def describe(arrays: Arrays) -> list[Section]:
    """Sorted by name, so that the same contents give the same bytes."""
    sections = []
    for name in sorted(arrays):
        first, *rest = pieces(arrays[name])
        if first.dtype.hasobject or any((p.dtype, p.shape[1:]) != (first.dtype, first.shape[1:]) for p in rest):
            raise TypeError(f"the pieces of {name} must have one plain type and one row shape")
        shape = (len(first) + sum(map(len, rest)), *first.shape[1:]) if rest else first.shape
        sections.append(Section(name, first.dtype, shape))
    return sections


def encode_header(meta: Meta, sections: list[Section]) -> bytes:
    described = [{"name": s.name, "dtype": np.lib.format.dtype_to_descr(s.dtype), "shape": s.shape} for s in sections]
    return json.dumps({"meta": meta, "sections": described}, separators=(",", ":")).encode()


def decode_header(text: bytes) -> tuple[Meta, list[Section]]:
    """Raises ValueError unless `text` describes plain arrays."""
    try:
        header = json.loads(text)
        meta = dict(header["meta"])
        sections = [
            Section(str(entry["name"]), np.lib.format.descr_to_dtype(entry["dtype"]), tuple(entry["shape"]))
            for entry in header["sections"]
        ]
        for name, dtype, shape in sections:
            if dtype.hasobject or dtype.subdtype or not dtype.itemsize:
                raise ValueError(f"{name} is not a plain array")
            np.broadcast_to(np.zeros((), dtype), shape)  # NumPy's own check of a shape, without the memory
    except (LookupError, TypeError, RecursionError, SyntaxError) as error:
        raise ValueError(error) from error
    return meta, sections


def blocks(array: Array | list[Array]) -> Iterator[memoryview]:
    """The array's bytes in C order."""
    for piece in pieces(array):
        if isinstance(piece, Streamed):
            yield from (block.reshape(-1).data for block in piece.blocks())
        elif piece.size:
            rows = piece.reshape(-1) if piece.flags.c_contiguous else piece
            step = max(1, BLOCK // (rows.nbytes // len(rows)))
            for start in range(0, len(rows), step):
                yield np.ascontiguousarray(rows[start : start + step]).reshape(-1).view(np.uint8).data
                release(piece)


def in_chunks(parts: Iterable[memoryview], size: int) -> Iterator[memoryview]:
    """The same bytes, `size` at a time and then the rest. A chunk is good until the next is taken."""
    pending, used = np.empty(size, np.uint8).data, 0
    for part in parts:
        while len(part):
            head, part = part[: size - used], part[size - used :]
            if len(head) < size:
                pending[used : used + len(head)] = head
            used = (used + len(head)) % size
            if not used:
                yield head if len(head) == size else pending
    if used:
        yield pending[:used]


def checksum(*parts: bytes | memoryview) -> int:
    hasher = xxhash.xxh3_64()
    for part in parts:
        hasher.update(part)  # unlike the one-call functions, this lets other threads run
    return hasher.intdigest()


def sealed(fields: bytes) -> bytes:
    """`fields`, then their checksum."""
    return fields + checksum(fields).to_bytes(8, "little")


def is_sealed(data: bytes) -> bool:
    return data == sealed(data[:-8])
