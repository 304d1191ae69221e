"""Buffers for kernels: aligned, on huge pages where the system has them, and safe to read a little past the end."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

VECTOR = 64  # bytes in one vector operation, and in a cache line
HUGE_PAGE = 2 << 20


class FileMap(mmap.mmap):
    """A shared mapping of a file, whose pages can be dropped and read again."""


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


def allocate(shape: int | tuple[int, ...], dtype: DTypeLike, alignment: int = VECTOR) -> Array:
    """Zeroed memory that starts on a cache line and has one readable vector after its end.

    Large buffers cost nothing until they are touched. Random reads from 2 MiB pages miss the TLB far less.
    """
    size = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    if size < HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        raw = np.zeros(size + VECTOR + alignment, np.uint8)
    else:
        mapping = mmap.mmap(-1, size + VECTOR + HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        raw, alignment = np.frombuffer(mapping, np.uint8), HUGE_PAGE
        with contextlib.suppress(OSError):  # a kernel built without huge pages
            mapping.madvise(mmap.MADV_HUGEPAGE, -raw.ctypes.data % HUGE_PAGE, size - size % HUGE_PAGE)
    start = -raw.ctypes.data % alignment
    return raw[start : start + size].view(dtype).reshape(shape)


def mapping_of(array: Array) -> Array | None:
    """All the bytes of the mapped file that an array is part of, if it is."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(getattr(array.base, "obj", None), FileMap) else None


def release(array: Array) -> None:
    """If the array is part of a mapped file, take that file's pages out of the resident set."""
    whole: Any = mapping_of(array)
    if whole is not None and hasattr(mmap, "MADV_DONTNEED"):
        whole.base.obj.madvise(mmap.MADV_DONTNEED)


def distinct_rows(rows: Array) -> Array:
    """The distinct values other than −1, ascending. On short arrays this is several times quicker than `np.unique`."""
    ordered = np.concatenate((np.array([-1], rows.dtype), rows), axis=None)
    ordered.sort()
    return ordered[1:].compress(ordered[1:] != ordered[:-1])


def aligned(values: Array, dtype: DTypeLike | None = None) -> Array:
    """A copy of `values` in a buffer from `allocate`."""
    copy = allocate(values.shape, dtype or values.dtype)
    copy[...] = values
    return copy


def with_room(buffer: Array, used: int, needed: int) -> Array:
    """`buffer` if it has `needed` rows, or else a larger one that starts with its first `used` rows.

    The old buffer stays as it is, so whoever still reads it is safe. Room that is never used costs nothing.
    """
    if needed <= len(buffer):
        return buffer
    larger = allocate((max(needed + needed // 64, 2 * used), *buffer.shape[1:]), buffer.dtype)
    larger[:used] = buffer[:used]
    return larger
