"""The files that a path stands for, and the format of each."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nearish.errors import FileError, InputError
from nearish.readers.request import listing, reading

NOTES = (".txt", ".json")  # in a folder of other formats, these describe the data and are not part of it
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    path: Path
    ending: str
    partition: dict[str, str | None]  # from folders named like lang=en


def ending_of(path: Path, endings: Collection[str]) -> str | None:
    """The format's ending, which may come before that of a compression or of a slice of a benchmark set."""
    name = re.sub(r"(\.(gz|bz2|zst|lz4)|\.crop_nb_\d+)$", "", path.name.lower())
    return ending if (ending := Path(name).suffix) in endings else None


def _in_order(path: Path) -> list[str | int]:
    """part-2 comes before part-10."""
    return [int(each) if at % 2 else each for at, each in enumerate(re.split(r"([0-9]+)", path.name))]


def _walk(folder: Path, endings: Collection[str], partition: dict[str, str | None]) -> Iterator[File]:
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files include deleted rows; pass its rows as an Arrow table"
        )
    for path in sorted(folder.iterdir(), key=_in_order):
        if path.name.startswith(("_", ".")):
            continue
        if path.is_dir():
            name, equals, value = map(unquote, path.name.partition("="))
            more = {name: None if value == HIVE_NULL else value} if equals else {}
            yield from _walk(path, endings, partition | more)
        elif path.is_file() and (ending := ending_of(path, endings)):
            yield File(path, ending, partition)


def files_of(given: str | os.PathLike[str], endings: Collection[str], what: str) -> list[File]:
    path = Path(given)
    with reading(path, ValueError):
        if not path.exists():
            raise FileError(f"{path} does not exist")
        if path.is_dir():
            found = list(_walk(path, endings, {}))
            found = [file for file in found if file.ending not in NOTES] or found
            if len(formats := sorted({file.ending for file in found})) > 1:
                raise InputError(f"the folder {path} mixes the formats {listing(formats)}; name the files to read")
            if not found:
                raise InputError(f"the folder {path} has no {what} files, which end in {', '.join(endings)}")
            return found
    if (ending := ending_of(path, endings)) is None:
        raise InputError(f"cannot tell the format of {path}: {what} files end in {', '.join(endings)}")
    if not path.is_file():
        raise FileError(f"{path} is a pipe or a device, which cannot be read twice; save it to a file")
    return [File(path, ending, {})]
