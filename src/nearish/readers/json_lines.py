"""JSON Lines. Arrow reads a regular block; any other is read line by line, which can name the one at fault."""

import bisect
import contextlib
import functools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from nearish.errors import InputError
from nearish.readers.column_types import QUOTED
from nearish.readers.lines import Block, blocks, first_block
from nearish.readers.request import Request
from nearish.readers.sheets import MAX_COLUMNS, Piece, Sheet, in_threads

REFUSALS = (pa.ArrowException, OverflowError, UnicodeError, TypeError, RecursionError)
MOST_BRACKETS = 200  # on a line that Arrow is given: its stack overflows on deep nesting
NOT_STRUCTURE = bytes(set(range(256)).difference(b"[{:\n"))


class JsonLines(Sheet):
    """The keys of an object inside a row's are columns too, such as `metadata.brand`."""

    ragged = True

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request, self.name = path, request, str(path)
        self._order: list[str] = []
        self._strings: pa.Schema = None  # the keys whose text Arrow would turn into timestamps

    def sample(self) -> Piece:
        block = first_block(self._path, self._request.encoding)
        return self._piece(None, block, lenient=True).head()

    def labels(self, names: Collection[str] | None, vector: Collection[str]) -> Iterator[Piece]:
        """The vectors are nearly all of the parsing, so they are cut out of the text."""
        key = json.dumps(next(iter(vector))).encode()
        numbers = re.compile(re.escape(key) + rb": ?\[[^\]]*+\]")

        def piece(block: Block) -> Piece:
            data, cuts = numbers.subn(lambda _: key + b":null", block.data)
            once_a_line = cuts == data.count(b"\n") + (not data.endswith(b"\n"))
            with contextlib.suppress(InputError):  # the whole line shows the fault better
                return self._piece(names, block._replace(data=data) if once_a_line else block)
            return self._piece(names, block)

        return in_threads(piece, blocks(self._path, self._request.encoding) if names is None or names else ())

    def pieces(self, names: Collection[str] | None, numbers: Collection[str] = ()) -> Iterator[Piece]:
        return in_threads(functools.partial(self._piece, names), blocks(self._path, self._request.encoding))

    def _piece(self, names: Collection[str] | None, block: Block, lenient: bool = False) -> Piece:
        table = None
        if _is_regular(block):
            with contextlib.suppress(*REFUSALS):
                table = self._quickly(block)
        if table is None:
            table = _slowly(names, block, lenient)
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        fields = [each.with_metadata(QUOTED) if each.type == pa.string() else each for each in table.schema]
        return Piece(pa.table(table.columns, schema=pa.schema(fields)) if fields else table, block.place_of_filled)

    def _quickly(self, block: Block) -> pa.Table:
        whole = arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)

        def read(schema: pa.Schema) -> pa.Table:
            return arrow_json.read_json(pa.BufferReader(block.data), whole, arrow_json.ParseOptions(schema))

        table = read(strings := self._strings)
        self._order = self._order or table.column_names
        if dated := [each.with_type(kind) for each in table.schema if (kind := _undated(each.type)) != each.type]:
            fields = {each.name: each for each in [*(strings or ()), *dated]}
            self._strings = strings = pa.schema(fields.values())
            table = read(strings)
        table.validate(full=True)  # the text is UTF-8
        names = dict.fromkeys(table.column_names)  # those of `strings` have come first
        return table.select([name for name in dict.fromkeys(self._order) | names if name in names])


def _is_regular(block: Block) -> bool:
    """Whether Arrow can be trusted with the block. Its memory grows with the rows times the keys."""
    structure = block.data.translate(None, NOT_STRUCTURE)
    if structure.count(b":") > MAX_COLUMNS and len(set(re.findall(rb'"[^"]*+"(?=\s*:)', block.data))) > MAX_COLUMNS:
        raise InputError(f"{block.place(0)}: the rows from here on have more than {MAX_COLUMNS:,} different keys")
    lines = structure.replace(b":", b"").split(b"\n")
    objects = all(line.startswith(b"{") for line in lines if line) and sum(map(bool, lines)) >= len(lines) - 1
    return objects and max(map(len, lines)) <= MOST_BRACKETS


def _undated(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_undated(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_undated(each.type)) for each in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _record(block: Block, at: int, line: str) -> dict[str, Any]:
    try:
        value = json.loads(line)
        if isinstance(value, list) and not any(isinstance(each, dict) for each in value):
            return {"vector": value}
        if isinstance(value, dict):
            return dict(_flat(value))
        cause = f"it is {line!r:.40}"
    except json.JSONDecodeError as error:
        cause = f"{error.msg}, at character {error.pos + 1}"
        if line.strip() in ("[", "{"):
            cause = "the file looks like one JSON document, and not JSON Lines"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{block.place(at)}: this is not a JSON object ({cause}); write one whole object on each line")


def _slowly(names: Collection[str] | None, block: Block, lenient: bool) -> pa.Table:
    """A `lenient` reading leaves out the values from a change of type on, as that key may not be wanted."""
    lines = list(block.filled())
    records = [_record(block, at, line) for at, line in lines]
    columns = {}
    for name in dict.fromkeys(key for record in records for key in record if names is None or key in names):
        values = [record.get(name) for record in records]
        if (column := _array(values)) is None:
            row = _first_misfit(values)
            if not lenient:
                raise InputError(
                    f"{block.place(lines[row][0])}: {name!r} is {values[row]!r:.60}, which does not fit the type of "
                    "the values before it; give it one type, or leave it out with columns= (--columns)"
                )
            column = pa.array(values[:row] + [None] * (len(values) - row))
        columns[name] = column
    return pa.table(columns) if columns else pa.table({"": pa.nulls(len(records))}).select([])


def _array(values: list[Any]) -> pa.Array | None:
    try:
        return None if {bool, float} <= set(map(type, values)) else pa.array(values)
    except REFUSALS:
        return None


def _first_misfit(values: list[Any]) -> int:
    return bisect.bisect_left(range(len(values)), True, key=lambda row: _array(values[: row + 1]) is None)
