"""Approximate nearest-neighbour search at the recall you ask for."""

from nearish.errors import (
    ClosedError,
    DamagedFileError,
    FileError,
    InputError,
    LockedError,
    NearishError,
    ReadOnlyError,
    UnknownIdError,
)
from nearish.hits import Hits
from nearish.index import Index, build, open
from nearish.readers import Source, read
from nearish.tools import KINDS, recall, verify, warmup

__version__ = "0.1.0"

__all__ = [
    "KINDS",
    "ClosedError",
    "DamagedFileError",
    "FileError",
    "Hits",
    "Index",
    "InputError",
    "LockedError",
    "NearishError",
    "ReadOnlyError",
    "Source",
    "UnknownIdError",
    "build",
    "open",
    "read",
    "recall",
    "verify",
    "warmup",
]
