"""Users' vector files. A format gives either an array (arrays.py) or rows with columns (sheets.py)."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from nearish.errors import InputError
from nearish.readers.arrays import ArraySource
from nearish.readers.folders import files_of
from nearish.readers.formats import ARRAYS, FORMATS
from nearish.readers.request import Column, Request
from nearish.readers.source import Batch, Source

__all__ = ["FORMATS", "Batch", "Source", "read"]


def read(
    path: Any,
    vector: Column | Sequence[Column] | None = None,
    id: Column | None = None,
    columns: Sequence[Column] | None = None,
    skip_null: bool = False,
    *,
    text: Collection[str] = (),
    encoding: str | None = None,
) -> Source:
    """The vectors, ids and attributes of a file, a folder, a list of either, an Arrow table or reader, or a data frame.

    `vector` names the column or array of vectors, where several could be it, or lists a column for each dimension.
    `id` names the ids (default: a column called id; False: none), and `columns` the attributes (default: all the
    rest). `skip_null` passes over rows that have no vector. `text` names columns of a text file to keep as they were
    written, and `encoding` its encoding, if that is not Unicode. docs/formats.md describes the formats.
    """
    columns = [columns] if isinstance(columns, str | int) else columns
    request = Request(vector, id, columns, skip_null, [text] if isinstance(text, str) else text, encoding)
    paths = list(path) if isinstance(path, list | tuple) else [path]
    if not (paths and all(isinstance(each, str | os.PathLike) for each in paths)):
        return _from_table(path, request)
    files = [file for each in paths for file in files_of(each, FORMATS, "vector")]
    if all(file.ending in ARRAYS for file in files):
        return ArraySource([ARRAYS[file.ending](file.path, request) for file in files])
    if array := next((file for file in files if file.ending in ARRAYS), None):
        raise InputError(f"{array.path} holds an array and other files hold tables; read them separately")

    from nearish.readers.records import RecordSource
    from nearish.readers.tables import sheet_of

    return RecordSource([sheet_of(file, request) for file in files], request, [file.path for file in files])


def _from_table(given: Any, request: Request) -> Source:
    if not any(hasattr(given, name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "iloc")):
        raise InputError(f"read takes a path, a list of paths, an Arrow table or a data frame; got {given!r:.80}")

    from nearish.readers.arrow import in_memory
    from nearish.readers.records import RecordSource

    return RecordSource([in_memory(given)], request)
