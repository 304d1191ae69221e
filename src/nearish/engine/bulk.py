"""Building from more rows than memory holds: they are streamed to a file, and the structure is built from there."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import chain
from typing import TypeVar

import numpy as np
import xxhash

from nearish.codecs.store import WINDOW, Store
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
    if settings.memory is not None:
        return settings
    memory = sizes.machine_memory()
    limited = replace(settings, memory=memory)
    needed = settings.kind == "auto" or sizes.file_bytes(settings.kind, settings, count) > sizes.budget(memory)
    return limited if needed and on_disk(limited, count) else settings


def _check_room(settings: Settings, count: int, workspace: Workspace, written: int = 0) -> None:
    check_memory(settings, count)
    workspace.require_space(sizes.working_bytes(expected_kind(settings, count), settings, count) - written)


def _written(like: Store, kept: Iterable[Array], added: Iterable[Array], workspace: Workspace, job: Job) -> Store:
    """A store on disk, of rows that are packed already and then of vectors, whose rounding it adds to the tally."""
    empty = like.over(np.empty((0, like.struct.stride), np.uint8))

    def packed() -> Iterator[Array]:
        nonlocal empty
        for vectors in added:
            some = empty.appended(vectors, Job(job.threads))
            empty = replace(empty, squares=some.squares, rounding=some.rounding)
            yield some.extra[: len(vectors)]

    rows = workspace.spool(chain(kept, packed()), like.struct.stride)
    return empty.over(rows)


def spooled(empty: Version, batches: Iterable[Array], count: int | None, workspace: Workspace, job: Job) -> Version:
    """An empty version with these vectors, checked and on disk, and as yet without a structure."""

    def checked() -> Iterator[Array]:
        done = 0
        for vectors in batches:
            empty.check(vectors, done)
            yield vectors
            done += len(vectors)
            job.report("Reading vectors", done, max(done, count or 0))

    if count is not None:
        _check_room(capped(empty.settings, count), count, workspace)
    store = _written(empty.store, (), checked(), workspace, job)
    settings = capped(empty.settings, store.count)
    _check_room(settings, store.count, workspace, store.base.nbytes)
    return replace(empty, settings=settings, store=store, live=store.count)


def _key(version: Rows, budget: float) -> str:
    """A digest of all that the steps of a build depend on, the kernels included."""
    key = xxhash.xxh3_64(repr((cache_folder().name, asdict(version.settings), budget, version.rows)).encode())
    key.update(version.store.digest)
    key.update(b"" if version.queries is None else version.queries.tobytes())
    return key.hexdigest()


def built(version: Version, workspace: Workspace, job: Job) -> Version:
    """A spooled version with its structure. Steps that an earlier run finished for the same rows are not repeated."""
    workspace.claim(_key(version, workspace.budget))
    store = version.store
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
    _check_room(version.settings, len(kept) + len(added), workspace)
    earlier = (old.packed(kept[start : start + step]) for start in range(0, len(kept), step))
    later = (added[start : start + step] for start in range(0, len(added), step))
    store = _written(old, earlier, later, workspace, job)
    return built(replace(version, store=store), workspace, job), np.append(kept, old.count + np.arange(len(added)))
