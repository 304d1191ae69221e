"""The files that a path stands for, and the format of each."""

import os
import re
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from nearish.errors import FileError, InputError
from nearish.readers.formats import STREAMED
from nearish.readers.request import listing, reading

NOTES = (".txt", ".json")  # in a folder of other formats, these describe the data and are not part of it
COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".zst": b"\x28\xb5\x2f\xfd", ".lz4": b"\x04\x22\x4d\x18"}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    path: Path
    ending: str
    partition: dict[str, str | None]  # from folders named like lang=en


def ending_of(path: Path, endings: Collection[str]) -> str | None:
    """The format's ending, which may come before that of a compression or of a slice of a benchmark set."""
    name = re.sub(rf"({'|'.join(map(re.escape, COMPRESSIONS))}|\.crop_nb_\d+)$", "", path.name.lower())
    return ending if (ending := Path(name).suffix) in endings else None


def _file(path: Path, ending: str, partition: dict[str, str | None]) -> File:
    """Its first bytes say if it is compressed: some writers add .gz to a Parquet file that only has gzip inside."""
    if ending not in STREAMED and (magic := COMPRESSIONS.get(path.suffix.lower())):
        with reading(path), path.open("rb") as file:
            if file.read(len(magic)) == magic:
                raise InputError(f"{path} is compressed, and a {ending} file cannot be read so; decompress it first")
    return File(path, ending, partition)


def _in_order(path: Path) -> list[list[str | int]]:
    """part-2 comes before part-10."""
    parts = (re.split(r"([0-9]+)", name) for name in path.parts)
    return [[int(each) if at % 2 else each for at, each in enumerate(part)] for part in parts]


def _partition_of(folder: Path) -> dict[str, str | None]:
    name, equals, value = map(unquote, folder.name.partition("="))
    return {name: None if value == HIVE_NULL else value} if equals else {}


def _walk(root: Path, endings: Collection[str]) -> list[File]:
    """Each file once. Links are followed last, so a file that has a path without any is known by that."""
    found, seen = [], set()
    waiting: deque[tuple[Path, dict[str, str | None]]] = deque([(root, {})])
    while waiting:
        path, partition = waiting.popleft()
        ending = ending_of(path, endings) if path.is_file() else None
        if not (ending or path.is_dir()) or (real := path.resolve()) in seen:
            continue
        seen.add(real)
        if ending:
            found.append(_file(path, ending, partition))
            continue
        if (path / "_delta_log").is_dir():
            raise InputError(
                f"{path} is a Delta table, whose files include deleted rows; pass its rows as an Arrow table"
            )
        inside = partition if path == root else partition | _partition_of(path)
        for child in sorted(path.iterdir(), key=_in_order):
            if not child.name.startswith(("_", ".")):
                (waiting.append if child.is_symlink() else waiting.appendleft)((child, inside))
    return sorted(found, key=lambda file: _in_order(file.path))


def files_of(given: str | os.PathLike[str], endings: Collection[str], what: str) -> list[File]:
    path = Path(given).expanduser()
    with reading(path, ValueError):
        if not path.exists():
            raise FileError(f"{path} does not exist")
        if path.is_dir():
            found = _walk(path, endings)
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
    return [_file(path, ending, {})]
