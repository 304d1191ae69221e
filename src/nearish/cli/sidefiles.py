"""Ids and attributes from the files that accompany a vector file."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nearish import Index
from nearish.errors import FileError, InputError
from nearish.readers import npy

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # as Python writes one, so that 007 stays text
NOT_A_QUANTITY = r"^\s*(\+\d|-?0[\dxX]|-?\d{19,}\s*$)"  # postcodes, telephone and serial numbers


def _require(path: Path) -> None:
    if not path.exists():
        raise FileError(f"{path} does not exist")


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
    _require(path)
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


def _read_csv(path: Path, index: Index | None) -> Any:
    """Arrow guesses the types, except where the index holds text or a guess would change what was written."""
    import pyarrow as pa
    from pyarrow import compute, csv

    def read(text_columns: Sequence[str]) -> Any:
        types = dict.fromkeys(text_columns, pa.string())
        convert = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        return csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=convert)

    guessed = read(())
    written = read(guessed.column_names)
    schema = () if index is None else index.items([]).schema
    text = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    columns = [
        words if name in text or compute.any(compute.match_substring_regex(words, NOT_A_QUANTITY)).as_py() else guess
        for name, guess, words in zip(guessed.column_names, guessed.columns, written.columns, strict=True)
    ]
    return pa.table(columns, names=guessed.column_names)


def read_attributes(path: Path, index: Index | None = None) -> Any:
    """An Arrow table of attributes for a new index, or for `index`."""
    import pyarrow as pa
    from pyarrow import json, parquet

    readers = {".parquet": parquet.read_table, ".csv": lambda path: _read_csv(path, index), ".jsonl": json.read_json}
    if (reader := readers.get(path.suffix.lower())) is None:
        raise InputError(f"cannot tell the format of {path}: attribute files end in {', '.join(readers)}")
    _require(path)
    try:
        return reader(path)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise FileError(f"cannot read attributes from {path}: {error}") from error
