"""The formats with rows and columns, and plain tables in them: edges, attributes."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pyarrow as pa

from nearish.readers import arrow, delimited, json_lines, words
from nearish.readers.column_types import POINT, Types
from nearish.readers.folders import File, files_of
from nearish.readers.formats import SHEETS
from nearish.readers.request import Request
from nearish.readers.sheets import Piece, Sheet, check_names

OPENERS: dict[str, Callable[[Path, Request], Sheet]] = {
    "Parquet": arrow.Parquet,
    "Arrow": arrow.Ipc,
    "CSV": delimited.Delimited,
    "JSON Lines": json_lines.JsonLines,
    "text": words.words_or_delimited,
}


class Partition(Sheet):
    """A sheet with the columns that its folders' names stand for."""

    def __init__(self, sheet: Sheet, values: dict[str, str | None]) -> None:
        self._sheet, self._values = sheet, values
        self.name, self.count, self.key = sheet.name, sheet.count, sheet.key
        self.vector, self.headed, self.ragged = sheet.vector, sheet.headed, sheet.ragged

    def _extended(self, piece: Piece) -> Piece:
        table = piece.table
        for name, value in self._values.items():
            if name not in table.column_names:
                column = pa.repeat(pa.scalar(value, pa.string()), len(table))
                table = table.append_column(pa.field(name, pa.string(), metadata=POINT), column)
        return piece._replace(table=table)

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._sheet.names(), *self._values]))

    def labels(self, names: Collection[str] | None, vector: Collection[str]) -> Iterator[Piece]:
        yield self.sample().head(1)  # the sheet may have no labels of its own
        yield from map(self._extended, self._sheet.labels(names, vector))

    def sample(self) -> Piece:
        return self._extended(self._sheet.sample())

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        return map(self._extended, self._sheet.pieces(names, numbers))


def sheet_of(file: File, request: Request, opener: str | None = None) -> Sheet:
    sheet = OPENERS[opener or SHEETS[file.ending]](file.path, request)
    return Partition(sheet, file.partition) if file.partition else sheet


def read_table(
    path: str | os.PathLike[str], text: Collection[str] = (), encoding: str | None = None, empty_rows: bool = False
) -> pa.Table:
    """A table with no vectors, from a file or a folder. The columns in `text` stay as they were written.

    With `empty_rows`, a row of empty fields is a row of nulls, and is not passed over.
    """
    request, types, tables = Request(text=text, encoding=encoding, empty_rows=empty_rows), Types(text), []
    for file in files_of(path, SHEETS, "table"):
        sheet = sheet_of(file, request, "CSV" if SHEETS[file.ending] == "text" else None)
        check_names(sheet.names(), sheet.name)
        types.see(sheet.sample().head(0))  # a file with no rows still has columns
        for piece in sheet.pieces(None):
            types.see(piece)
            tables.append(piece.table)
    return types.joined(tables)
