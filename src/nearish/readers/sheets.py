"""What the formats with rows and columns have in common: Arrow tables in pieces that know where their rows are."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import pyarrow as pa

from nearish.errors import InputError
from nearish.jobs import cores

PIECE_BYTES = 4 << 20  # several are in flight at once
SAMPLE_ROWS = 1000
MAX_WORKERS = 8  # bounds the memory in flight

Given = TypeVar("Given")
Made = TypeVar("Made")


class Piece(NamedTuple):
    table: pa.Table
    place: Callable[[int], str]  # a row's file and line; slow, except for the first row

    def fault(self, row: int, what: str) -> InputError:
        return InputError(f"{self.place(int(row))}: {what}")

    def detached(self) -> "Piece":
        """A copy that keeps neither the text nor the buffer that these rows were read from alive."""
        columns = [pa.concat_arrays(column.chunks) if column.num_chunks else column for column in self.table.columns]
        start = self.place(0)
        return Piece(pa.table(columns, schema=self.table.schema), lambda _: start)


class Sheet(ABC):
    """One file of rows, or one table in memory."""

    name: str
    schema: pa.Schema = None  # where the format states one
    count: int | None = None
    key: str | None = None  # a column that is the id by the format's own custom
    headed = True
    ragged = False  # whether later rows can have columns that the first do not

    @abstractmethod
    def sample(self) -> Piece:
        """The first rows, with all their columns."""

    def names(self) -> list[str]:
        return list(self.sample().table.column_names)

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
