"""Ids and attributes from the files that accompany a vector file."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from nearish import Index
from nearish.errors import FileError, InputError
from nearish.readers import npy

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # as Python writes one, so that 007 stays text


def _is_integer(text: str) -> bool:
    return INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63


def typed_ids(texts: Sequence[str], index: Index | None) -> list[int] | list[str]:
    """Ids of the type that the index holds. Where it has none yet, they are integers if every one reads as one."""
    id_type = None if index is None else index.info()["id_type"]
    if id_type == "string":
        return list(texts)
    other = next((text for text in texts if not _is_integer(text)), None)
    if other is None:
        return [int(text) for text in texts]
    if id_type == "integer":
        raise InputError(f"the index has integer ids, and {other!r} is not one")
    return list(texts)


def read_ids(path: Path, index: Index | None = None) -> Any:
    if not path.exists():
        raise FileError(f"{path} does not exist")
    if path.suffix.lower() == ".npy":
        return npy.load(path)
    try:
        text = path.read_text("utf-8-sig").rstrip("\n")
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text; ids come one a line, or as a .npy array") from error
    lines = text.split("\n") if text else []
    if "" in lines:
        raise InputError(f"line {lines.index('') + 1} of {path} is empty; give one id a line")
    return typed_ids(lines, index)


def text_columns(index: Index) -> set[str]:
    """The attributes that the index holds as text, which a file's numbers and dates must stay."""
    return {field.name for field in index.items([]).schema if str(field.type).endswith("string")}


def read_attributes(path: Path, text: Collection[str], encoding: str | None) -> Any:
    from nearish.readers.tables import read_table

    return read_table(path, text, encoding, empty_rows=True)
