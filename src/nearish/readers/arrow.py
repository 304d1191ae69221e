"""Parquet and Arrow files, and tables, record batch readers and data frames in memory."""

import itertools
import mmap
from abc import abstractmethod
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearish.errors import InputError
from nearish.readers.request import Request, reading
from nearish.readers.sheets import PIECE_BYTES, Piece, Sheet, no_rows

MOST_ROWS = 1 << 15
FEWEST_ROWS = 256  # in a piece, since a column's dictionary counts in the size of every slice


class Batched(Sheet):
    """A sheet that Arrow gives as record batches."""

    @abstractmethod
    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]: ...

    def _place(self, start: int, row: int) -> str:
        return f"{self.name}, row {start + row}"

    def sample(self) -> Piece:
        first = next(self.pieces(None), None) or Piece(no_rows(self.schema), partial(self._place, 0))
        return first.head()

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        start = 0
        with reading(self.name, pa.ArrowException):
            for batch in itertools.chain.from_iterable(map(_slices, self._batches(names))):
                yield Piece(pa.Table.from_batches([batch]), partial(self._place, start))
                start += len(batch)


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    step = max(FEWEST_ROWS, 2 * PIECE_BYTES * len(batch) // max(1, batch.nbytes))
    return (batch.slice(at, step) for at in range(0, len(batch), step))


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
            first = next(file.iter_batches(16, columns=columns), None)
            decoded = first.nbytes // len(first) if first else 1  # a row's size in the file can be far less
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                row_bytes = max(decoded, group.total_byte_size // max(1, group.num_rows), PIECE_BYTES // MOST_ROWS, 1)
                for batch in file.iter_batches(max(1, PIECE_BYTES // row_bytes), [number], columns):
                    batch.validate(full=True)  # its text is UTF-8
                    yield batch


class Ipc(Batched):
    """Arrow's file format (Feather), or its stream format, which Hugging Face's data sets use.

    One record batch can be the whole file, so it is mapped, and its pages are given back as the reading moves on.
    """

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.name = path, str(path)
        with reading(path, pa.ArrowException, ValueError):
            self.schema = _ipc_reader(self._mapped()).schema

    def _mapped(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _batches(self, names: Collection[str] | None) -> Iterator[pa.RecordBatch]:
        reader = _ipc_reader(mapping := self._mapped())
        seekable = isinstance(reader, pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if seekable else reader:
            batch.validate(full=True)  # Arrow trusts a file's offsets, and a damaged one would crash it
            for rows in _slices(batch):
                yield rows
                if hasattr(mmap, "MADV_DONTNEED"):
                    mapping.madvise(mmap.MADV_DONTNEED)


def _ipc_reader(mapping: mmap.mmap) -> Any:
    return (pa.ipc.open_file if mapping[:6] == b"ARROW1" else pa.ipc.open_stream)(pa.py_buffer(mapping))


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
        yield from self._table.to_batches()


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
