"""Users' vector files. A format is one module with a `read(path) -> Source`, and one line in `FORMATS`."""

import os
from collections.abc import Callable
from pathlib import Path

from nearish.errors import FileError, InputError, NearishError
from nearish.readers import hdf5, npy
from nearish.readers.source import Source

__all__ = ["FORMATS", "Source", "read"]

FORMATS: dict[str, Callable[[Path], Source]] = {
    ".npy": npy.read,
    ".hdf5": hdf5.read,
    ".h5": hdf5.read,
}


def read(path: str | os.PathLike[str]) -> Source:
    """The vectors of a file, mapped rather than loaded where the format allows, and what it says about them."""
    path = Path(path)
    if not path.exists():
        raise FileError(f"{path} does not exist")
    reader = FORMATS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"cannot tell the format of {path}: vector files end in {', '.join(FORMATS)}")
    try:
        return reader(path)
    except NearishError:
        raise
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from error
