"""The build's Ray tasks that stream the user's files: to describe them, to survey them, and to deal out their rows."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from nearish.catalog.id_arrays import as_ids
from nearish.cluster.cells import Cells
from nearish.codecs.store import check
from nearish.engine import Settings
from nearish.errors import InputError
from nearish.memory import Array
from nearish.readers import FORMATS, Source, folders
from nearish.readers.column_types import POINT, Types
from nearish.readers.formats import SHEETS
from nearish.readers.records import RecordSource
from nearish.readers.request import Request
from nearish.readers.sheets import Piece
from nearish.readers.tables import sheet_of
from nearish.storage import disk

ID, VECTOR = "$id", "$vector"  # in the staged files. No attribute's name starts with $
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class File:
    found: folders.File
    request: Request
    partition: dict[str, pa.Scalar]  # the columns that its folders' names stand for, in the types of all the files
    first: int = 0  # its first row's number among all the files' rows, which is also its default id

    @property
    def path(self) -> Path:
        return self.found.path

    def source(self) -> Source | None:
        """None if the file has no rows."""
        sheet = sheet_of(self.found, self.request)
        return RecordSource([sheet], self.request, [self.path]) if sheet.count else None

    def batches(self, source: Source | None = None) -> Iterator[tuple[int, Array, Array | None, pa.Table]]:
        """The first row's number, vectors, ids and attributes of some rows at a time."""
        first, source = self.first, source or self.source()
        for vectors, ids, given in source.batches() if source else ():
            attributes = pa.table({} if given is None else given)
            for place, name in enumerate(attributes.column_names):
                if name in self.partition:
                    attributes = attributes.set_column(place, name, pa.repeat(self.partition[name], len(vectors)))
            yield first, vectors, None if ids is None else as_ids(ids), attributes
            first += len(vectors)

    def numbered(self) -> Iterator[tuple[int, Array, Array, pa.Table]]:
        """The same, with default ids where the file has none."""
        for first, vectors, ids, attributes in self.batches():
            yield first, vectors, np.arange(first, first + len(vectors)) if ids is None else ids, attributes


def listed(given: Any, request: Request) -> list[File]:
    """The Parquet files of a path or a list of paths, in the order that `nearish.read` takes them."""
    paths = list(given) if isinstance(given, list | tuple) else [given]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise InputError(f"files must be a Parquet file, a folder of them or a list of either; got {given!r:.80}")
    # Absolute, as workers have another working folder.
    found = [file for path in paths for file in folders.files_of(Path(path).absolute(), FORMATS, "vector")]
    if other := next((file for file in found if SHEETS.get(file.ending) != "Parquet"), None):
        raise InputError(f"{other.path} is not a Parquet file; a sharded index is built from Parquet")
    names = list(dict.fromkeys(name for file in found for name in file.partition))
    schema = pa.schema([pa.field(name, pa.string(), metadata=POINT) for name in names])
    values, types = pa.Table.from_pylist([file.partition for file in found], schema), Types(())
    types.see(Piece(values, lambda row: str(found[row].path)))
    typed = types.joined([values])
    return [File(file, request, {name: typed[name][row] for name in file.partition}) for row, file in enumerate(found)]


@dataclass(frozen=True)
class Shape:
    """What must agree among the files."""

    count: int
    dim: int
    id_type: str | None  # None without ids
    attributes: pa.Schema


def shape_of(file: File) -> Shape | None:
    """None if the file has no rows."""
    if (source := file.source()) is None:
        return None
    _, _, ids, attributes = next(file.batches(source))
    id_type = None if ids is None else "string" if ids.dtype == object else "integer"
    return Shape(cast(int, source.count), source.dim, id_type, attributes.schema)


def describe(files: list[File]) -> list[Shape | None]:
    return [shape_of(file) for file in files]


def _buckets_of(ids: Array, buckets: int) -> Array:
    if ids.dtype == object:
        return np.array([xxhash.xxh32_intdigest(each.encode()) % buckets for each in ids.tolist()], np.int64)
    return (ids.view(np.uint64) * MIXER >> np.uint64(32)).astype(np.int64) % buckets


def _grouped(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each key, with its ascending positions."""
    order = keys.argsort(kind="stable")
    used, starts = np.unique(keys[order], return_index=True)
    return zip(used.tolist(), np.split(order, starts[1:]), strict=True)


class _Spill:
    """Rows dealt out to numbered folders, as one Parquet file in each."""

    def __init__(self, root: Path, task: int, closing: contextlib.ExitStack) -> None:
        self._root, self._task, self._closing = root, task, closing
        self._writers: dict[int, pq.ParquetWriter] = {}

    def write(self, table: pa.Table, folders: Array) -> None:
        for number, rows in _grouped(folders):
            if number not in self._writers:
                path = self._root / str(number) / f"{self._task:06}.parquet"  # a repeated task writes over its own
                path.parent.mkdir(parents=True, exist_ok=True)
                writer = pq.ParquetWriter(path, table.schema, compression="none", use_dictionary=False)
                self._writers[number] = self._closing.enter_context(writer)
            self._writers[number].write_table(table.take(rows))


@contextlib.contextmanager
def _spilling(root: Path, task: int) -> Iterator[_Spill]:
    with disk.explained("write to", root), contextlib.ExitStack() as closing:
        yield _Spill(root, task, closing)


def survey(
    files: list[File], task: int, settings: Settings, sampled: Array, root: Path, buckets: int
) -> tuple[Array, Array]:
    """Check every vector, deal the ids out to `buckets` by hash, and return the vectors and ids of the sampled rows."""
    vectors_kept, ids_kept = [], []
    with _spilling(root, task) as spill:
        for file in files:
            for first, vectors, ids, _ in file.numbered():
                _check(vectors, settings, file, first)
                rows = sampled[slice(*np.searchsorted(sampled, [first, first + len(ids)]))] - first
                vectors_kept.append(vectors[rows].astype(np.float32))
                ids_kept.append(ids[rows])
                if buckets:
                    spill.write(pa.table({ID: ids, "row": first + np.arange(len(ids))}), _buckets_of(ids, buckets))
    return np.concatenate(vectors_kept), np.concatenate(ids_kept)


def _check(vectors: Array, settings: Settings, file: File, first: int) -> None:
    try:
        check(vectors, settings.dim, settings.metric, "row", settings.precision)
    except InputError as error:  # it counts from the batch's start
        fault = re.sub(r"\d+", lambda row: f"{int(row[0]) + first - file.first} of {file.path}", str(error), count=1)
        raise InputError(fault) from None


def repeated_id(bucket: Path) -> tuple[Any, int, int] | None:
    """An id that a bucket has twice, with two of its rows."""
    table = pq.read_table(bucket).sort_by([(ID, "ascending"), ("row", "ascending")])
    ids, rows = table[ID].to_numpy(), table["row"].to_numpy()
    (same,) = np.nonzero(ids[1:] == ids[:-1])
    return (ids.item(same[0]), rows.item(same[0]), rows.item(same[0] + 1)) if len(same) else None


def scatter(files: list[File], task: int, cells: Cells, schema: pa.Schema, seed: int, root: Path) -> None:
    """Write each row to its shard's folder, with the attributes of all the files."""
    with _spilling(root, task) as spill:
        for file in files:
            rng = np.random.default_rng([seed, file.first])
            for _, given, ids, attributes in file.numbered():
                vectors = np.ascontiguousarray(given, np.float32)
                columns = {ID: ids, VECTOR: pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])}
                columns |= {field.name: _column(attributes, field, len(ids), file) for field in schema}
                spill.write(pa.table(columns), cells.homes(vectors, rng))


def _column(attributes: pa.Table, field: pa.Field, count: int, file: File) -> Any:
    if field.name not in attributes.column_names:
        return pa.nulls(count, field.type)
    try:
        return attributes[field.name].cast(field.type)
    except pa.ArrowException as error:
        raise InputError(
            f"the column {field.name!r} of {file.path} does not fit the other files' type, {field.type} ({error}); "
            "give it one type, or leave it out of `columns`"
        ) from None
