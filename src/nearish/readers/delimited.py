"""CSV and its relatives. Arrow reads a regular block; any other is read row by row, which can name a line."""

import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nearish.errors import InputError
from nearish.readers.column_types import COMMA, POINT
from nearish.readers.dialect import dialect_of
from nearish.readers.lines import Block, blocks, first_block
from nearish.readers.quotes import NULLS
from nearish.readers.request import Request
from nearish.readers.sheets import Piece, Sheet, check_names, in_threads


def parsed(block: Block, names: list[str], parse: csv.ParseOptions, convert: csv.ConvertOptions) -> pa.Table | None:
    """Arrow's reading of the block, or None if it has a row that Arrow refuses."""
    whole = csv.ReadOptions(use_threads=False, block_size=len(block.data) + 1, column_names=names)
    try:
        return csv.read_csv(pa.BufferReader(block.data), whole, parse, convert)
    except pa.ArrowInvalid:
        return None


class Delimited(Sheet):
    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._encoding, self.name = path, request.encoding, str(path)
        self._dialect = dialect = replace(dialect_of(first_block(path, self._encoding)), empty_rows=request.empty_rows)
        self._names = [name or f"column{at}" for at, name in enumerate(dialect.names)]
        check_names(self._names, self.name)
        self.headed = dialect.headed
        self.key = "column0" if dialect.names[:1] == ("",) else None

    def names(self) -> list[str]:
        return self._names

    def sample(self) -> Piece:
        block = first_block(self._path, self._encoding, self._dialect.quotes.cut).after(self._dialect.skipped)
        return self._piece(self._names, (), block).head()

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        wanted = [name for name in self._names if names is None or name in names]
        found = blocks(self._path, self._encoding, self._dialect.quotes.cut)
        rows = (block.after(max(0, self._dialect.skipped + 1 - block.line)) for block in found)
        return in_threads(functools.partial(self._piece, wanted, frozenset(numbers)), rows if wanted else ())

    def _piece(self, wanted: list[str], numbers: Collection[str], block: Block) -> Piece:
        def place(row: int) -> str:
            return block.place(next(itertools.islice(self._dialect.rows(block), row, None), (0,))[0])

        mark = COMMA if self._dialect.decimal == "," else POINT
        text = pa.schema([pa.field(name, pa.string(), metadata=mark) for name in wanted])
        schema = pa.schema([pa.field(each.name, pa.float32()) if each.name in numbers else each for each in text])
        table = None if self._dialect.padded or not wanted else self._quickly(schema, block)
        return Piece(self._slowly(text, block) if table is None else table, place)

    def _quickly(self, schema: pa.Schema, block: Block) -> pa.Table | None:
        dialect = self._dialect
        parse = csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True)
        convert = csv.ConvertOptions(
            column_types=schema,
            include_columns=schema.names,
            null_values=NULLS,
            strings_can_be_null=True,
            decimal_point=dialect.decimal,
        )
        if len(self._names) == 1 and not block.data.rstrip().endswith((b"]", b'"')):
            return None  # a footer or a row of spaces would pass for a value
        table = parsed(dialect.quoted(block), self._names, parse, convert)
        if table is None or (not dialect.empty_rows and _has_blank_row(table)):
            return None
        return pa.table(table.columns, schema=schema)

    def _slowly(self, schema: pa.Schema, block: Block) -> pa.Table:
        width, rows = len(self._names), []
        for line, fields in self._dialect.rows(block):
            if len(fields) < width or any(map(str.strip, fields[width:])):
                hint = (
                    "is it cut short?" if len(fields) < width else "put quotes around a field that holds the separator"
                )
                model = "the header has" if self.headed else "the others have"
                raise InputError(
                    f"{block.place(line)}: the row has {len(fields):,} fields and {model} {width:,}; {hint}"
                )
            rows.append(fields)
        columns = dict(zip(self._names, zip(*rows, strict=False), strict=False))
        values = [[None if each in NULLS else each for each in columns.get(name, ())] for name in schema.names]
        return pa.table(values, schema=schema)


def _has_blank_row(table: pa.Table) -> bool:
    columns = table.columns
    if not all(column.null_count for column in columns):
        return False
    return bool(pc.any(functools.reduce(pc.and_, (column.is_null() for column in columns))).as_py())
