"""The working memory of one thread, which all of its searches and builds share."""

import threading

import numpy as np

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


def scratch(rows: int = 0, arena: int = 0) -> Scratch:
    """This thread's scratch, with a visited bit for `rows` rows and an arena of `arena` bytes."""
    local = _local
    if rows > local.rows or arena > local.arena:
        grown = Scratch(**_fixed_parts()) if local.rows < 0 else local.scratch
        if rows > local.rows:
            grown = grown.replace(visited=allocate(rows // 32 + 1, np.int32))
        if arena > local.arena:
            grown = grown.replace(arena=allocate(arena, np.uint8))
        local.scratch = grown
        local.rows, local.arena = max(rows, local.rows), max(arena, local.arena)
    return local.scratch
