"""The folder of a sharded index: a generation for each build, and a manifest that names the current one.

A build fills a new generation and then replaces the manifest, so readers see the old index or the new one. A reader
holds a shared lock on its generation's router, which ends with its process, and no held generation is deleted.
"""

import contextlib
import json
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import Any

import xxhash

from nearish.errors import DamagedFileError, FileError, LockedError
from nearish.storage import disk
from nearish.storage.lock import WriterLock

VERSION = 1
MANIFEST = "nearish-cluster.json"
ROUTER = "router.npz"
GENERATION = re.compile(r"generation-[0-9a-f]{16}")

Manifest = dict[str, Any]

if sys.platform == "win32":

    def _share(stream: FileIO) -> None:
        """Having the file open is enough: Windows will not delete it."""

    def _delete_unless_held(path: Path) -> None:
        path.unlink()

else:
    import fcntl

    def _share(stream: FileIO) -> None:
        fcntl.flock(stream, fcntl.LOCK_SH)

    def _delete_unless_held(path: Path) -> None:
        with FileIO(path, "r+") as stream:  # NFS locks only a writable file exclusively
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def shard_file(generation: Path, shard: int) -> Path:
    return generation / f"shard-{shard:04}.nearish"


def _checksum(manifest: Manifest) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(manifest).encode())


def read_manifest(root: Path) -> Manifest:
    path = root / MANIFEST
    with disk.explained("read", path):
        if not path.is_file():
            raise FileError(f"{root} holds no sharded index; make one with nearish.cluster.build")
        text = path.read_bytes()
    with contextlib.suppress(ValueError, KeyError, TypeError):
        manifest: Manifest = json.loads(text)
        if manifest["version"] > VERSION:
            raise FileError(f"{root} has format version {manifest['version']}; upgrade nearish")
        checksum = manifest["checksum"]
        del manifest["checksum"]
        if checksum == _checksum(manifest) and GENERATION.fullmatch(manifest["generation"]):
            return manifest
    raise disk.damaged(path, "it fails its checksum")


def hold(root: Path) -> tuple[Manifest, FileIO]:
    """The current manifest and its router's file. The generation stays on disk until that is closed."""
    manifest = read_manifest(root)
    while True:
        path = root / manifest["generation"] / ROUTER
        with (
            disk.explained("read", path),
            contextlib.suppress(FileNotFoundError),
            contextlib.ExitStack() as unless_kept,
        ):
            stream = unless_kept.enter_context(FileIO(path))
            _share(stream)
            if path.exists():  # or else it was deleted between our opening and locking it
                unless_kept.pop_all()
                return manifest, stream
        tried, manifest = manifest, read_manifest(root)
        if tried == manifest:
            raise disk.damaged(root, f"{path} is missing")


def _sweep(root: Path) -> int:
    """Delete the generations that are neither current nor held. Call it under the builder's lock."""
    current, deleted = read_manifest(root)["generation"] if (root / MANIFEST).exists() else None, 0
    for generation in root.iterdir():
        if GENERATION.fullmatch(generation.name) and generation.name != current:
            with contextlib.suppress(OSError):  # held, or in use: the next sweep tries again
                if (generation / ROUTER).exists():
                    _delete_unless_held(generation / ROUTER)
                shutil.rmtree(generation)
                deleted += 1
    return deleted


@contextlib.contextmanager
def _locked(root: Path) -> Iterator[None]:
    try:
        lock = WriterLock(root / MANIFEST)
    except LockedError:
        raise LockedError(f"another build is writing to {root}; wait for it, or use another path") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def new_generation(root: Path) -> Iterator[Path]:
    """An empty folder for a build, which is deleted at the end unless it has been published."""
    with disk.explained("make the folder", root):
        root.mkdir(parents=True, exist_ok=True)
    with _locked(root):
        with contextlib.suppress(DamagedFileError):  # building again is the cure for a damaged manifest
            _sweep(root)  # what a killed build left
        generation = root / f"generation-{secrets.token_hex(8)}"
        try:
            with disk.explained("make the folder", generation):
                generation.mkdir()
            yield generation
        finally:
            with contextlib.suppress(DamagedFileError):
                _sweep(root)


def publish(generation: Path, router: bytes, facts: Manifest) -> None:
    """Make a generation, whose shards are on disk, the current one."""
    manifest = {"version": VERSION, "generation": generation.name} | facts
    text = json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1)
    for path, contents in ((generation / ROUTER, router), (generation.parent / MANIFEST, text.encode())):
        with disk.explained("write", path), disk.replacing(path, like=path) as stream:
            stream.write(contents)


def clean(path: disk.PathLike) -> int:
    """Delete the earlier builds in a folder that no reader has open, and return how many. A build does this too."""
    root = disk.resolve(path)
    read_manifest(root)
    with _locked(root):
        return _sweep(root)
