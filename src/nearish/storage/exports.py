"""Files other than indexes that are written for the user: tables, plots and reports."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from nearish.errors import FileError
from nearish.storage import disk


@contextlib.contextmanager
def exporting(path: disk.PathLike) -> Iterator[BinaryIO]:
    """A stream that becomes the file whole or not at all."""
    target = disk.resolve(path)
    if target.exists() and not target.is_file():
        raise FileError(f"cannot write {path}: it is a folder or a special file; give the name of a file")
    with disk.explained("write", target), disk.replacing(target, like=target) as stream:
        yield stream
