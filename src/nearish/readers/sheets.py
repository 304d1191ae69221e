"""What the formats with rows and columns have in common: Arrow tables in pieces that know where their rows are."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from nearish.errors import InputError
from nearish.jobs import cores
from nearish.memory import Array

PIECE_BYTES = 4 << 20  # several are in flight at once
SAMPLE_ROWS = 1000
MAX_COLUMNS = 16_384
MAX_WORKERS = 8  # bounds the memory in flight

Given = TypeVar("Given")
Made = TypeVar("Made")


class Piece(NamedTuple):
    table: pa.Table
    place: Callable[[int], str]  # a row's file and line, which may be slow to find

    @staticmethod
    def at(table: pa.Table, place: str) -> "Piece":
        return Piece(table, lambda _: place)

    def fault(self, row: int, what: str) -> InputError:
        return InputError(f"{self.place(row)}: {what}")

    def head(self, rows: int = SAMPLE_ROWS) -> "Piece":
        return Piece(self.table.slice(0, rows), self.place)

    def where(self, wanted: Array) -> "Piece":
        kept = np.flatnonzero(wanted).tolist()
        try:
            table = self.table.filter(wanted)
        except pa.ArrowNotImplementedError:  # Arrow cannot filter string views, which Polars makes
            table = pa.concat_tables([self.table[:0], *(self.table.slice(row, 1) for row in kept)]).combine_chunks()
        return Piece(table, lambda row: self.place(kept[row] if kept else 0))

    def detached(self) -> "Piece":
        """A copy that keeps neither the text nor the buffer that these rows were read from alive."""
        columns = [pa.concat_arrays(column.chunks) if column.num_chunks else column for column in self.table.columns]
        return Piece.at(pa.table(columns, schema=self.table.schema) if columns else self.table, self.place(0))


class Sheet(ABC):
    """One file of rows, or one table in memory."""

    name: str
    schema: pa.Schema = None  # where the format states one
    count: int | None = None
    key: str | None = None  # the column that is the id by the format's own custom
    vector: str | None = None  # and the one that is the vector
    headed = True
    ragged = False  # whether later rows can have columns that the first do not

    @abstractmethod
    def sample(self) -> Piece:
        """The first rows, with all their columns."""

    def names(self) -> list[str]:
        return list((self.sample().table.schema if self.schema is None else self.schema).names)

    def labels(self, names: Collection[str] | None, vector: Collection[str]) -> Iterator[Piece]:
        """Like `pieces`, for a reader that has no use for the `vector` columns."""
        wanted = set(self.names()).difference(vector) if names is None else names
        return self.pieces(wanted) if wanted else iter(())

    @abstractmethod
    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        """Every row, with at least the columns `names` (None: all). Those in `numbers` are wanted as numbers."""


def in_threads(work: Callable[[Given], Made], items: Iterable[Given]) -> Iterator[Made]:
    """`map`, a few items ahead on other cores. Arrow works without the GIL."""
    workers = min(cores(), MAX_WORKERS)
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Made]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def no_rows(schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([], schema)  # `empty_table` fails on a tensor column


def check_names(names: list[str], where: str) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{where} has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{where} has two columns named {name!r:.80}; rename one")


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return is_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def first_refused(values: pa.Array, convert: Callable[[pa.Array], object]) -> int:
    """The position of the first value that makes `convert` fail, which Arrow does not report."""
    good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            convert(values[good:middle])
            good = middle
        except pa.ArrowException:
            bad = middle
    return good
