"""Building from more rows than memory holds: they are streamed to a file, and the structure is built from there."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import xxhash

from nearish.codecs.store import WINDOW
from nearish.engine import sizes
from nearish.engine.choice import check_memory, expected_kind, on_disk
from nearish.engine.rows import Rows
from nearish.engine.settings import Settings
from nearish.jobs import Job
from nearish.memory import Array
from nearish.simd.jit import cache_folder
from nearish.storage.workspace import Workspace

Version = TypeVar("Version", bound=Rows)


def capped(settings: Settings, count: int) -> Settings:
    """With a cap, if none was given and the rows would not otherwise fit in this machine."""
    if settings.memory is None and on_disk(limited := replace(settings, memory=sizes.machine_memory()), count):
        kind = expected_kind(limited, count)
        needed = sizes.file_bytes(kind, settings, count) > sizes.budget(limited.memory)
        return limited if needed or settings.kind == "auto" else settings
    return settings


def check_room(settings: Settings, count: int, workspace: Workspace, written: int = 0) -> None:
    check_memory(settings, count)
    workspace.require_space(sizes.working_bytes(expected_kind(settings, count), settings, count) - written)


def spooled(empty: Version, batches: Iterable[Array], count: int | None, workspace: Workspace, job: Job) -> Version:
    """An empty version with these vectors, checked and on disk, and as yet without a structure."""
    store, done = empty.store, 0

    def packed() -> Iterator[Array]:
        nonlocal store, done
        for vectors in batches:
            empty.check(vectors, done)
            some = store.appended(vectors, Job(job.threads))
            store, done = replace(store, squares=some.squares, rounding=some.rounding), done + len(vectors)
            yield some.extra[: len(vectors)]
            job.report("Reading vectors", done, max(done, count or 0))

    if count is not None:
        check_room(capped(empty.settings, count), count, workspace)
    rows = workspace.spool(packed(), store.struct.stride)
    settings = capped(empty.settings, done)
    check_room(settings, done, workspace, rows.nbytes)
    return replace(empty, settings=settings, store=store.over(rows), live=done)


def built(version: Version, workspace: Workspace, job: Job) -> Version:
    """A spooled version with its structure. Steps that an earlier run finished for the same rows are not repeated."""
    store, key = (
        version.store,
        xxhash.xxh3_64(repr((cache_folder().name, asdict(version.settings), workspace.budget, version.rows)).encode()),
    )
    key.update(store.digest)
    key.update(b"" if version.queries is None else version.queries.tobytes())
    workspace.claim(key.hexdigest())
    if store.count and on_disk(version.settings, store.count):
        return version.laid_out(store, job, workspace)
    return version.laid_out(store.taken(np.arange(store.count), job), job)


def rebuilt(
    version: Version, vectors: Array | None, removed: Array | None, workspace: Workspace, job: Job
) -> tuple[Version, Array]:
    """`Rows.changed`, by building again from the live rows and the checked vectors."""
    old, added = version.store, np.empty((0, version.store.dim)) if vectors is None else vectors
    kept, step = version.everything.rows, max(1, WINDOW // 4 // old.dim)
    kept = kept if removed is None else np.setdiff1d(kept, removed, assume_unique=True)
    check_room(version.settings, len(kept) + len(added), workspace)
    packer = old.over(np.empty((0, old.struct.stride), np.uint8))
    earlier = (old.packed(kept[start : start + step]) for start in range(0, len(kept), step))
    later = (packer.appended(added[start : start + step], Job(1)).pieces()[1] for start in range(0, len(added), step))
    store = old.over(workspace.spool(chain(earlier, later), old.struct.stride))
    return built(replace(version, store=store), workspace, job), np.append(kept, old.count + np.arange(len(added)))
