"""One type for each column over all the pieces of all the files, and the types of values that were written as text."""

from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nearish.errors import InputError
from nearish.readers.sheets import Piece, no_rows

# A column of text whose type is still to be found says so in its field's metadata.
WRITTEN = b"nearish.written"
POINT, COMMA = {WRITTEN: b"."}, {WRITTEN: b","}  # the decimal mark
QUOTED = {WRITTEN: b'"'}  # JSON's strings, which may be dates and are never numbers

INTEGER = r"^(0|-?[1-9]\d*)$"  # as Python writes one, so that 007 stays text
NOT_A_QUANTITY = r"^(\+\d|-?0[\dxX]|-?\d{19,}$)"  # postcodes, telephone and serial numbers
WHOLE = r"^(0|-?[1-9]\d{0,14})\.0$"  # as pandas writes integers that once had a null among them
ABSENT = pa.array(["NA", "N/A", "n/a", "#N/A", "None", "null", ""])  # null among numbers, and text among text
UNDECIDED = pa.large_string()  # stands for a column that has held only those words so far
TIMES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def mark_of(field: pa.Field) -> bytes | None:
    return (field.metadata or {}).get(WRITTEN)


def converted(words: Any, kind: pa.DataType, mark: bytes | None) -> Any:
    if kind in (pa.string(), UNDECIDED):
        return words.cast(kind)
    if kind == pa.null():
        return pa.nulls(len(words))
    words = _trimmed(words)
    if kind == pa.int64():
        words = pc.replace_substring_regex(words, r"\.0$", "") if _any(words, WHOLE) else words
    return parsed(words, kind, mark)


def _trimmed(words: Any) -> Any:
    words = pc.ascii_trim_whitespace(words)
    return pc.if_else(pc.is_in(words, ABSENT), None, words)


def parsed(words: Any, kind: pa.DataType, mark: bytes | None) -> Any:
    if mark == b"," and pa.types.is_floating(kind):
        words = pc.replace_substring(pc.replace_substring(words, ".", "?"), ",", ".")  # 1.234 may be a thousand
    return words.cast(kind)


def _any(words: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(words, pattern)).as_py())


def _all(words: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(words, pattern)).as_py())


def guessed(words: Any, mark: bytes | None, is_id: bool = False) -> pa.DataType:
    """The narrowest type that holds what was written, and changes none of it."""
    if words.null_count == len(words):
        return pa.null()
    trimmed = _trimmed(words)
    if trimmed.null_count == len(words):
        return pa.string() if is_id else UNDECIDED
    kinds: list[pa.DataType] = []
    if mark != b'"':
        if _all(words, f"{INTEGER}|{WHOLE}") if is_id else _all(trimmed, INTEGER):
            kinds = [pa.int64()]
        elif not is_id and not _any(trimmed, NOT_A_QUANTITY):
            kinds = [pa.bool_()] if _any(trimmed, r"^(?i:true|false)$") else [pa.float64()] * _any(trimmed, r"\d")
    if not is_id and _any(trimmed, r"^\d{4}-\d\d-\d\d"):
        kinds = list(TIMES)
    for kind in kinds:
        try:
            converted(words, kind, mark)
        except pa.ArrowInvalid:
            continue
        return kind
    return pa.string()


class Types:
    """The types of the tables it has seen. It gives any of them the same columns, in those types."""

    def __init__(self, text: Collection[str] = (), ids: str | None = None) -> None:
        self._text, self._ids = {str(name).casefold() for name in text}, ids
        self.found: dict[str, pa.DataType] = {}

    def see(self, piece: Piece) -> None:
        for field, column in zip(piece.table.schema, piece.table.columns, strict=True):
            kind, mark = field.type, mark_of(field)
            if mark and field.name.casefold() not in self._text and self.found.get(field.name) != pa.string():
                kind = guessed(column, mark, field.name == self._ids)
            self.found[field.name] = self._widest(field, self.found.get(field.name, kind), kind, piece)

    def _widest(self, field: pa.Field, one: pa.DataType, other: pa.DataType, piece: Piece) -> pa.DataType:
        if one == other:
            return one
        if mark_of(field) and UNDECIDED in (one, other) and pa.null() not in (one, other):
            return other if one == UNDECIDED else one
        if mark_of(field) == b'"' and one not in (pa.null(), pa.string(), *TIMES):
            other = pa.string()
        elif mark_of(field) and pa.null() not in (one, other):
            if {one, other} == {pa.int64(), pa.float64()}:
                return pa.float64()
            wider = max(one, other, key=TIMES.index) if {one, other} <= set(TIMES) else pa.string()
            zones = {getattr(kind, "tz", None) for kind in (one, other)}
            return wider if len(zones) == 1 else pa.string()
        try:
            schemas = [pa.schema([("", kind)]) for kind in (one, other)]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException as error:
            raise piece.fault(
                0,
                f"the column {field.name!r} holds {one} before this row and {other} after; "
                "give it one type, or leave it out with columns= (--columns)",
            ) from error

    def apply(self, table: pa.Table) -> pa.Table:
        columns = {}
        for name, kind in self.found.items():
            if (at := table.schema.get_field_index(name)) < 0:
                columns[name] = pa.nulls(len(table), kind)
                continue
            column, mark = table[at], mark_of(table.field(at))
            try:
                columns[name] = converted(column, kind, mark) if mark else column.cast(kind)
            except pa.ArrowException as error:
                raise InputError(f"the column {name!r} cannot be read as {kind} throughout: {error}") from error
        return pa.table(columns)

    def joined(self, tables: Iterable[pa.Table]) -> pa.Table:
        return pa.concat_tables([no_rows(pa.schema(self.found)), *map(self.apply, tables)])
