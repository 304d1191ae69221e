"""What the user asks of a file, and the words for what goes wrong in reading it."""

import contextlib
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nearish.errors import FileError, InputError, NearishError

Column = str | int  # a name, or a position from 0
RENAMED_ID = "id_"  # a column called id that is not the ids, since an index keeps that name for them


class NoSuchColumnError(InputError):
    """A column or an array was named that the file does not have."""


@dataclass(frozen=True)
class Request:
    """The arguments of `nearish.read`."""

    vector: Column | Sequence[Column] | None = None
    id: Column | None = None  # False: none
    columns: Sequence[Column] | None = None
    skip_null: bool = False
    text: Collection[str] = ()
    encoding: str | None = None
    empty_rows: bool = False  # whether a row of empty fields is an item, as it is in a file of attributes

    def refuse_names(self, name: object) -> None:
        if self.vector is not None or self.columns or (self.id is not None and self.id is not False):
            raise NoSuchColumnError(f"{name} holds one matrix and no columns; leave out vector=, id= and columns=")


def listing(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def named(wanted: Column, names: Sequence[str], where: object, noun: str = "column") -> str:
    """The name that the user means: as it is written, or else in another case, or else by its position."""
    if wanted in names:
        return str(wanted)
    if len(alike := [name for name in names if name.casefold() == str(wanted).casefold()]) == 1:
        return alike[0]
    if str(wanted).isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    raise NoSuchColumnError(f"{where} has no {noun} {wanted!r:.80}; it has {listing(names)}")


def id_name(request: Request, names: Sequence[str], where: object, noun: str = "column") -> str | None:
    if request.id is None:
        return next((name for usual in ("id", "_id", "ids") for name in names if name.casefold() == usual), None)
    return None if request.id is False else named(request.id, names, where, noun)


@contextlib.contextmanager
def reading(name: object, *more: type[Exception]) -> Iterator[None]:
    """Turns the errors of the system and of a format's library into one that names the file."""
    faults: tuple[type[Exception], ...] = (OSError, EOFError, zipfile.BadZipFile, zlib.error, *more)
    try:
        yield
    except (NearishError, MemoryError):
        raise
    except faults as error:
        raise FileError(f"cannot read {name}: {getattr(error, 'strerror', None) or error!s:.300}") from error
