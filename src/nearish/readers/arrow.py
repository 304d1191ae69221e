"""Parquet and Arrow files, and tables, record batch readers and data frames in memory."""

import itertools
from abc import abstractmethod
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearish.errors import InputError
from nearish.readers.request import Request, reading
from nearish.readers.sheets import PIECE_BYTES, SAMPLE_ROWS, Piece, Sheet


class Batched(Sheet):
    """A sheet that Arrow gives as record batches."""

    @abstractmethod
    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]: ...

    def _place(self, start: int, row: int) -> str:
        return f"{self.name}, row {start + row}"

    def sample(self) -> Piece:
        first = next(self.pieces(None), None) or Piece(self.schema.empty_table(), partial(self._place, 0))
        return first._replace(table=first.table.slice(0, SAMPLE_ROWS))

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        start = 0
        with reading(self.name, pa.ArrowException):
            for batch in self._batches(names):
                step = max(1, 2 * PIECE_BYTES * len(batch) // max(1, batch.nbytes))
                for at in range(0, len(batch), step):
                    yield Piece(pa.Table.from_batches([batch.slice(at, step)]), partial(self._place, start + at))
                start += len(batch)


class Parquet(Batched):
    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.name = path, str(path)
        with reading(path, pa.ArrowException, UnicodeError), self._open() as file:
            self.count, self.schema = file.metadata.num_rows, file.schema_arrow

    def _open(self) -> Any:
        from pyarrow import parquet

        return parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False)  # never a whole row group

    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            columns = None if names is None else [name for name in self.schema.names if name in names]
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                values = sum(group.column(at).num_values for at in range(group.num_columns))
                rows = PIECE_BYTES * group.num_rows // max(1, group.total_byte_size, 4 * values)
                yield from file.iter_batches(max(1, rows), [number], columns)


class Ipc(Batched):
    """Arrow's file format (Feather), or its stream format, which Hugging Face's data sets use."""

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.name = path, str(path)
        with reading(path, pa.ArrowException, UnicodeError), pa.memory_map(str(path)) as file:
            self._seekable = file.read_at(min(6, file.size()), 0) == b"ARROW1"
            reader = pa.ipc.open_file(file) if self._seekable else pa.ipc.open_stream(file)
            self.schema = reader.schema

    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self.path)) as file:
            if self._seekable:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = pa.ipc.open_stream(file)
            for batch in batches:
                batch.validate(full=True)  # Arrow trusts a file's offsets, and a damaged one would crash it
                yield batch


class InMemory(Batched):
    """A table or a data frame."""

    name = "the table"

    def __init__(self, given: Any) -> None:
        try:
            self._table = _from_pandas(given) if hasattr(given, "iloc") else pa.table(given)
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise InputError(f"cannot read a table from this {type(given).__name__}: {error}") from error
        self.count, self.schema = len(self._table), self._table.schema

    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        return iter(self._table.to_batches())


def _from_pandas(frame: Any) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))  # an index with a name is a column


class Once(Batched):
    """A record batch reader, such as a query's result. Its first batch is kept as the sample."""

    name = "the table"

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.schema = reader.schema
        with reading(self.name, pa.ArrowException):
            self._first = list(itertools.islice(filter(len, reader), 1))
        self._rest: pa.RecordBatchReader | None = reader

    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        yield from self._first
        rest, self._rest = self._rest, None
        if rest is None:
            raise InputError("a record batch reader can be read only once; pass reader.read_all() to read it again")
        yield from rest


def in_memory(given: Any) -> Sheet:
    return Once(given) if isinstance(given, pa.RecordBatchReader) else InMemory(given)
