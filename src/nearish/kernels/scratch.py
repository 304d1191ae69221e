"""The working memory of one thread, which all of its searches and builds share."""

import contextlib
import os
import threading
import weakref

import numpy as np

from nearish.kernels.pages import DEPTH, PAGE, SLOT, Read, Reader
from nearish.kernels.pools import Pool
from nearish.memory import Array, allocate, round_up
from nearish.simd.pointers import F32, I32, I64, U8, Struct

MAX_DIM = 4096
MAX_K = 1024  # larger answers are picked from all the distances
MAX_LISTS = 1 << 16
POOL = 1 << 16  # a walk that outgrows this gives way to a scan
SPARE = 512  # lanes that a pool may be overrun by between checks


class Scratch(Struct):
    work: F32  # a vector on its way to being a point
    point: F32
    other: F32
    codes: U8  # a vector as bytes
    top: F32  # the k least costs so far, in order
    hot: Pool  # the most promising nodes to expand
    cold: Pool  # and the others
    trail: Pool  # the nodes expanded
    chosen: Pool  # the rows being scored exactly
    keys: I64
    tables: U8
    floats: F32  # tables before they are rounded; costs of many rows
    marks: I32  # all zero between uses
    visited: I32  # a bit for each row, all zero between uses
    arena: U8  # sized by the caller
    reader: Reader


_idle_readers: list[Reader] = []  # of threads that have ended: the system has few contexts for asynchronous reads


def _reader() -> Reader:
    with contextlib.suppress(IndexError):
        return _idle_readers.pop()
    return Reader(
        reads=Read.joined([Read() for _ in range(DEPTH)]),
        buffers=allocate(DEPTH * SLOT, np.uint8, PAGE),
        **{name: np.zeros(4 * DEPTH, np.int64) for name in ("waiting", "events", "counts")},
    )


def _fixed_parts() -> dict[str, Array | Pool]:
    memory, used = allocate(6 << 20, np.uint8), 0

    def carve(count: int, dtype: type[np.generic]) -> Array:
        nonlocal used
        start, size = used, count * np.dtype(dtype).itemsize
        used += round_up(size, 64) + 64 * 5  # staggered, so that the starts of the parts use different cache sets
        return memory[start : start + size].view(dtype)

    parts: dict[str, Array | Pool] = {name: carve(2 * MAX_DIM + 64, np.float32) for name in ("work", "point", "other")}
    parts |= {"codes": carve(MAX_DIM + 64, np.uint8), "top": carve(MAX_K + 64, np.float32)}
    for name in ("hot", "cold", "trail", "chosen"):
        parts[name] = Pool(rows=carve(POOL + SPARE, np.int32), values=carve(POOL + SPARE, np.float32))
    parts |= {"keys": carve(POOL + SPARE, np.int64), "tables": carve(32 * MAX_DIM, np.uint8)}
    return parts | {"floats": carve(4 * (MAX_LISTS + 64), np.float32), "marks": carve(2 * MAX_LISTS + 16, np.int32)}


class _Local(threading.local):
    scratch: Scratch
    rows = arena = -1


_local = _Local()


def _after_fork() -> None:
    """A child has none of its parent's contexts."""
    global _local
    _local = _Local()
    _idle_readers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def scratch(rows: int = 0, arena: int = 0) -> Scratch:
    """This thread's scratch, with a visited bit for `rows` rows and an arena of `arena` bytes."""
    local = _local
    if rows > local.rows or arena > local.arena:
        if local.rows < 0:
            local.scratch = Scratch(**_fixed_parts(), reader=_reader())
            weakref.finalize(local.scratch.hot, _idle_readers.append, local.scratch.reader)
        grown = local.scratch
        if rows > local.rows:
            grown = grown.replace(visited=allocate(rows // 32 + 1, np.int32))
        if arena > local.arena:
            grown = grown.replace(arena=allocate(arena, np.uint8))
        local.scratch = grown
        local.rows, local.arena = max(rows, local.rows), max(arena, local.arena)
    return local.scratch
