"""How much memory and disk an index takes, before it is built."""

import contextlib
import math
import os
from pathlib import Path

from nearish.codecs.store import row_bytes
from nearish.engine.settings import Settings
from nearish.kernels.pages import PAGE
from nearish.kinds import KINDS
from nearish.kinds.signatures import SignatureScan

RESERVE = 450e6  # bytes of a cap that are left to Python, the compiler, and buffers that do not grow with the rows
RESERVE_SHARE = 0.4  # but no more than this of a small cap, which therefore bounds the index and not the process
CACHE_SHARE = 0.4  # of what a graph on disk leaves of the rest, for its pages
UNSAVED_SHARE = 0.1  # for added vectors, until they are written to the file
REBUILD_SHARE = 0.4  # for building the next version while this one serves
MACHINE_SHARE = 0.6  # of a machine's memory, that a build takes when it is given no cap
# Where a container sees its own limit, under versions 2 and 1 of Linux's control groups.
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def machine_memory() -> int:
    """What a build may take when it is given no cap."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            total = min(total, int(path.read_text()))
    return int(MACHINE_SHARE * total)


def budget(memory: float) -> float:
    """The bytes of a cap that may go to rows."""
    return memory - min(RESERVE, RESERVE_SHARE * memory)


def cap_for(size: float) -> int:
    """The least cap with such a budget."""
    return math.ceil(min(size + RESERVE, size / (1 - RESERVE_SHARE)))


def _shared(kind: str, settings: Settings) -> float:
    """A row's stored vector and signature."""
    stored = KINDS[kind].stored_bytes(settings.dim, settings.precision, settings.options)
    return stored + (0 if kind == "exact" else SignatureScan.bytes_a_row(settings.dim, {}))


def file_bytes(kind: str, settings: Settings, count: int) -> int:
    return int(count * (KINDS[kind].bytes_a_row(settings.dim, settings.options) + _shared(kind, settings)))


def serving_bytes(kind: str, settings: Settings, count: int) -> int:
    if KINDS[kind].MAPS_VECTORS:
        return int(count * KINDS[kind].bytes_a_row(settings.dim, settings.options))
    return file_bytes(kind, settings, count)


def resident_bytes(kind: str, settings: Settings, count: int) -> int:
    """`serving_bytes`, and the small parts that a cap leaves to its reserve: checksums of pages, and centroids."""
    structure = KINDS[kind]
    pages_only_vectors = structure.MAPS_VECTORS and not structure.PAGED and settings.memory is not None
    checksums = 4 * file_bytes(kind, settings, count) // PAGE if pages_only_vectors else 0
    centroids = int(8 * count**0.5 * settings.dim) if kind in ("ivf", "ivfpq") else 0
    return serving_bytes(kind, settings, count) + checksums + centroids


def cache_bytes(kind: str, settings: Settings, count: int) -> int:
    """For the pages of a structure that is on disk. Without a cap, the system's cache serves instead."""
    if not (KINDS[kind].PAGED and settings.memory):
        return 0
    return max(0, int(CACHE_SHARE * (budget(settings.memory) - serving_bytes(kind, settings, count))))


def building_bytes(kind: str, settings: Settings, count: int) -> int:
    return serving_bytes(kind, settings, count) + int(
        count * KINDS[kind].building_bytes(settings.dim, settings.options)
    )


def working_bytes(kind: str, settings: Settings, count: int) -> int:
    """The disk that a build takes at its peak: the index, and a working copy of all that is not held in memory."""
    size = file_bytes(kind, settings, count) + count * _shared(kind, settings)
    if KINDS[kind].PAGED:  # the parts' edges may outweigh the records that they are merged into
        vectors = count * row_bytes(settings.dim, settings.precision)
        size = vectors + max(size, 1.5 * size - 2 * vectors)
    return int(1.02 * size)
