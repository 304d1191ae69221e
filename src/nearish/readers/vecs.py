"""The benchmarks' formats: TEXMEX's .fvecs, with a dimension before each row, and big-ann's .fbin, with one header."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nearish.errors import FileError
from nearish.memory import Array
from nearish.readers.arrays import Part, Region
from nearish.readers.request import Request, reading
from nearish.readers.source import checked_dim


@dataclass(frozen=True)
class Prefixed:
    """Rows of `raw` whose first four bytes are the dimension."""

    raw: Region
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def whole(self) -> Array:
        return self._values(self.raw.whole(), 0)

    def blocks(self, rows: int) -> Iterator[Array]:
        return (self._values(block, number * rows) for number, block in enumerate(self.raw.blocks(rows)))

    def _values(self, block: Array, start: int) -> Array:
        dims = block[:, :4].view("<i4")[:, 0]
        if row := np.flatnonzero(dims != self.shape[1])[:1].tolist():
            raise FileError(
                f"{self.raw.path}, row {start + row[0]}: it claims {dims[row[0]]} dimensions and the first row has "
                f"{self.shape[1]}; the file is damaged, or has the wrong ending for its values"
            )
        return block[:, 4:].view(self.dtype)


def _header(path: Path, layout: str) -> tuple[Any, ...]:
    with reading(path), path.open("rb") as file:
        header = file.read(size := struct.calcsize(layout))
    if len(header) < size:
        raise FileError(f"{path} is empty or cut short: it has no header")
    return struct.unpack(layout, header)


def _whole_rows(path: Path, size: int, row_bytes: int) -> int:
    if size % row_bytes:
        raise FileError(
            f"{path} ends inside row {size // row_bytes}; it is cut short, or has the wrong ending for its values"
        )
    return size // row_bytes


def read_vecs(dtype: str, path: Path, request: Request) -> Part:
    request.refuse_names(path)
    dim = checked_dim(_header(path, "<i")[0], path)
    row_bytes = 4 + dim * np.dtype(dtype).itemsize
    count = _whole_rows(path, path.stat().st_size, row_bytes)
    return Part(path, Prefixed(Region(path, 0, (count, row_bytes), np.dtype(np.uint8)), (count, dim), np.dtype(dtype)))


def read_bin(dtype: str, path: Path, request: Request) -> Part:
    request.refuse_names(path)
    claimed, dim = _header(path, "<II")
    present = _whole_rows(path, path.stat().st_size - 8, checked_dim(dim, path) * np.dtype(dtype).itemsize)
    with_distances = dtype == "<i4" and present == 2 * claimed  # as in the files of true neighbours
    if present > claimed and not with_distances:
        raise FileError(
            f"{path} has room for {present:,} rows and its header says {claimed:,}; "
            "it is damaged, or has the wrong ending for its values"
        )
    # A slice of a larger file keeps that file's count.
    return Part(path, Region(path, 8, (min(claimed, present), dim), np.dtype(dtype)))
