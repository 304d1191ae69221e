"""File operations that survive a crash, and what differs between operating systems in doing them."""

import contextlib
import errno
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from nearish.errors import DamagedFileError, FileError, InputError, NearishError

PathLike = str | os.PathLike[str]

if sys.platform == "win32":
    _seeking = threading.Lock()

    def _read_some(stream: BinaryIO, buffer: memoryview, offset: int) -> int:
        with _seeking:
            stream.seek(offset)
            return stream.readinto(buffer)

    def sync_folder(folder: Path) -> None:
        """Windows cannot open a folder, and journals changes of names by itself."""

    def _copy_owner(stream: BinaryIO, status: os.stat_result) -> None:
        """On Windows a new file takes the access rules of its folder."""

else:
    import fcntl

    def _read_some(stream: BinaryIO, buffer: memoryview, offset: int) -> int:
        return os.preadv(stream.fileno(), [buffer], offset)

    def sync_folder(folder: Path) -> None:
        """Make the names in `folder` durable."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network file systems have no such call
                raise
        finally:
            os.close(descriptor)

    def _copy_owner(stream: BinaryIO, status: os.stat_result) -> None:
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):  # only root may give a file away
                os.fchown(stream.fileno(), *owner)
        with contextlib.suppress(PermissionError):  # FAT has no modes
            os.fchmod(stream.fileno(), stat.S_IMODE(status.st_mode))


def resolve(path: PathLike) -> Path:
    """The file's real location, so that its log and lock are the same through any symbolic link."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"path must be a file name; got {path!r}")
    return Path(os.path.realpath(Path(path).expanduser()))


def beside(path: Path, ending: str) -> Path:
    """A companion of `path`. The hyphen keeps it clear of users' own files, such as `items.nearish.log`."""
    return path.with_name(f"{path.name}-{ending}")


@contextlib.contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into a FileError that names the file and keeps the `errno`."""
    try:
        yield
    except NearishError:
        raise
    except OSError as cause:
        full = cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "free some space and try again" if full else "check the path and its permissions"
        error = FileError(f"cannot {action} {path}: {cause.strerror or cause}; {advice}")
        error.errno = cause.errno
        raise error from cause


def damaged(path: PathLike, reason: str) -> DamagedFileError:
    return DamagedFileError(f"{path} is damaged: {reason}; restore it from a copy, or build the index again")


def refuse_special(path: Path) -> None:
    """A pipe would block a reader, and a writer would replace a device."""
    if path.exists() and not path.is_file():
        raise FileError(f"{path} is a folder or a special file; give the name of an index file")


def read_at(stream: BinaryIO, buffer: memoryview, offset: int) -> bool:
    """Fill `buffer` from `offset`, from any thread. False if the file ends first."""
    while len(buffer):
        count = _read_some(stream, buffer, offset)
        if not count:
            return False
        buffer, offset = buffer[count:], offset + count
    return True


def sync(stream: BinaryIO) -> None:
    """Return once what was written would survive a power cut."""
    stream.flush()
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):  # its fsync stops at the drive's cache; not every volume can go further
            fcntl.fcntl(stream, fcntl.F_FULLFSYNC)
    os.fsync(stream.fileno())


def _patiently(action: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file for as long as a reader has it open."""
    for _ in range(200 if sys.platform == "win32" else 0):
        with contextlib.suppress(PermissionError):
            action()
            return
        time.sleep(0.05)
    action()


def delete(path: Path) -> None:
    _patiently(lambda: path.unlink(missing_ok=True))


def draft_of(path: Path) -> Path:
    """Where `replacing` writes. The name is fixed so that the next writer can clear up after a killed one."""
    return beside(path, "tmp")


@contextlib.contextmanager
def replacing(path: Path, like: Path) -> Iterator[BinaryIO]:
    """A stream that becomes `path` whole or not at all, with the permissions of `like` if that exists."""
    draft = draft_of(path)
    status = like.stat() if like.exists() else None
    delete(draft)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if status else 0o666)) as stream:
            if status:
                _copy_owner(stream, status)
            yield stream
            sync(stream)
        _patiently(lambda: draft.replace(path))
    except BaseException:
        delete(draft)
        raise
    sync_folder(path.parent)
