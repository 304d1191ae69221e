"""One writer for each index file. The operating system holds the lock, so it ends with its process."""

import contextlib
import os
import sys
import weakref
from io import FileIO
from pathlib import Path

from nearish.errors import FileError, LockedError
from nearish.storage import disk, log

if sys.platform == "win32":
    import msvcrt

    def _try_lock(stream: FileIO) -> bool:
        try:
            msvcrt.locking(stream.fileno(), msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _release(stream: FileIO, path: Path) -> None:
        stream.close()
        with contextlib.suppress(OSError):  # the next writer has it open already
            path.unlink()

else:
    import fcntl

    def _try_lock(stream: FileIO) -> bool:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _release(stream: FileIO, path: Path) -> None:
        with stream, contextlib.suppress(OSError):
            if _is_at(stream, path):
                path.unlink()  # while it is still locked, or it could be the next writer's

    def _disown_all() -> None:
        """A forked child must neither write, nor keep the lock alive after its parent is killed."""
        for lock in _locks:
            lock._finalizer.detach()
            lock._stream.close()

    os.register_at_fork(after_in_child=_disown_all)

_locks: "weakref.WeakSet[WriterLock]" = weakref.WeakSet()


def _is_at(stream: FileIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _acquire(index: Path, path: Path) -> FileIO:
    while True:
        with contextlib.ExitStack() as unless_kept:
            stream = unless_kept.enter_context(FileIO(path, "a"))
            if not _try_lock(stream):
                raise LockedError(
                    f"{index} is locked by another writer; close that one first, or open the file without write=True"
                )
            if _is_at(stream, path):  # or else the last writer deleted it between our opening and locking it
                unless_kept.pop_all()
                return stream


class WriterLock:
    """The right to change the file `index` and its log, until it is released or collected."""

    def __init__(self, index: Path) -> None:
        with disk.explained("write", index):
            disk.refuse_special(index)
            if index.exists() and not os.access(index, os.W_OK):
                raise FileError(f"cannot write {index}: it is read-only; change its permissions or use another path")
            path = disk.beside(index, "lock")
            self._stream = _acquire(index, path)
            self._finalizer = weakref.finalize(self, _release, self._stream, path)
            _locks.add(self)
            for target in (index, log.path_of(index)):
                disk.delete(disk.draft_of(target))  # left by a writer that was killed

    @property
    def held(self) -> bool:
        return self._finalizer.alive

    def release(self) -> None:
        self._finalizer()
