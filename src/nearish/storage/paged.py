"""Rows of bytes that stay in a file and are read by pages, so that they never count as resident memory."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearish.errors import DamagedFileError
from nearish.kernels.pages import PAGE, Pages, checksum_pages, gather_rows
from nearish.kernels.scratch import scratch
from nearish.memory import Array, allocate
from nearish.storage import disk
from nearish.storage.sections import BLOCK, Streamed


def page_sums(pages: bytes | bytearray | memoryview) -> Array:
    sums = np.empty(len(pages) // PAGE, np.int32)
    checksum_pages(np.frombuffer(pages, np.uint8), len(sums), sums)
    return sums


class Paged(Streamed):
    """It is indexed like a matrix, by a slice or an array of rows. It keeps its file open, even if that is replaced."""

    def __init__(
        self, path: Path, descriptor: int, offset: int, shape: tuple[int, ...], sums: Array, cache: int = 0
    ) -> None:
        """With a `cache` of some bytes it goes around the system's, where that is allowed."""
        self.path, self.shape, self.sums, self._fault = path, shape, sums, np.zeros(1, np.int64)
        direct, slots = -1, min(cache // (PAGE + 8), len(sums))
        descriptor = self._owned(os.dup(descriptor))
        if slots and hasattr(os, "O_DIRECT"):
            with contextlib.suppress(OSError):
                direct = self._owned(os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY | os.O_DIRECT))
        self.struct = Pages(
            descriptor=descriptor,
            direct=direct,
            offset=offset,
            sums=sums,
            cache=np.empty((slots, PAGE), np.uint8),
            tags=np.zeros(slots, np.int64),
            slots=slots,
            fault=self._fault,
        )
        self._uncached = self.struct.replace(slots=0)

    def _owned(self, descriptor: int) -> int:
        weakref.finalize(self, os.close, descriptor).atexit = False  # threads may search while Python exits
        return descriptor

    def cached(self, size: int) -> Self:
        return type(self)(self.path, self.struct.descriptor, self.struct.offset, self.shape, self.sums, size)

    def damage(self) -> DamagedFileError:
        at = self.struct.offset + (int(self._fault[0]) - 1) * PAGE
        return disk.damaged(self.path, f"bytes {at:,} to {at + PAGE:,} cannot be read or fail their checksum")

    def read(self, rows: Array, out: Array) -> Array:
        """Fill `out` with the start of each row."""
        rows = np.ascontiguousarray(rows, np.int64)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError("a row is out of range")
        if not gather_rows(self._uncached, scratch().reader, rows, len(rows), self.shape[1], out.shape[1], out):
            raise self.damage()
        return out

    def __getitem__(self, rows: slice | Array) -> Array:
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return self.read(rows, allocate((len(rows), self.shape[1]), np.uint8))

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self[:]

    def blocks(self) -> Iterator[Array]:
        step = max(1, BLOCK // self.shape[1])
        return (self[start : start + step] for start in range(0, len(self), step))
