"""What commands read: vectors, queries, and the ids and attributes that accompany them."""

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import typer

from nearish import Index
from nearish.cli.options import names_in
from nearish.errors import FileError, InputError
from nearish.memory import Array
from nearish.readers import Source, npy, read
from nearish.readers.arrays import decoded
from nearish.readers.request import NoSuchColumnError, reading

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")  # as Python writes one, so that 007 stays text


def source_of(
    path: Path,
    vector: str | None = None,
    id: str | None = None,
    no_id: bool = False,
    columns: str | None = "",
    skip_null: bool = False,
    encoding: str | None = None,
    text: Collection[str] = (),
) -> Source:
    """`nearish.read`, from the options' values. Unless `columns` is given, it takes no attributes."""
    if no_id and id is not None:
        raise typer.BadParameter("give only one of --id and --no-id")
    return read(
        path,
        names_in(vector) if vector and "," in vector else vector,
        False if no_id else id,
        None if columns is None else names_in(columns),
        skip_null,
        text=text,
        encoding=encoding,
    )


def metric_of(source: Source, given: str | None) -> str:
    if (metric := given or source.metric) is None:
        raise typer.BadParameter("the file names no metric: give cosine, euclidean or dot", param_hint="--metric")
    return metric


def _query_source(path: Path, vector: str | None = None, encoding: str | None = None) -> Source:
    """Queries that accompany a file of items. That file's `--vector` applies if they have such a column."""
    try:
        return source_of(path, vector, encoding=encoding)
    except NoSuchColumnError as absent:
        try:
            return source_of(path, encoding=encoding)
        except InputError as error:
            raise InputError(f"{absent}. Without --vector: {error}") from error


def queries_of(source: Source) -> Array:
    return source.vectors if source.test is None else source.test


def read_queries(path: Path, vector: str | None = None, encoding: str | None = None) -> Array:
    return queries_of(_query_source(path, vector, encoding))


def read_samples(path: Path, vector: str | None, encoding: str | None) -> Array:
    source = _query_source(path, vector, encoding)
    return next(part for part in (source.queries, source.test, source.vectors) if part is not None)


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


def read_ids(path: Path, index: Index | None, encoding: str | None) -> Any:
    if path.suffix.lower() == ".npy":
        return decoded(npy.load(path))
    with reading(path, LookupError):
        data = path.read_bytes()
        try:
            text = re.sub(r"\r\n?", "\n", data.decode(encoding or json.detect_encoding(data)))
        except UnicodeError as error:
            raise FileError(f"cannot read the ids in {path}: {error}; give --encoding, such as cp1252") from error
    text = text.removeprefix("\ufeff").rstrip("\n")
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
