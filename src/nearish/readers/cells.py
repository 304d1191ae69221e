"""A piece's vectors as a float32 matrix, from lists, from text or from a column for each dimension."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearish.memory import Array
from nearish.readers.column_types import mark_of, parsed
from nearish.readers.sheets import Piece, first_refused, is_number, is_text

VECTOR_TEXT = r"^\s*[\[{]\s*([-+]?\.?\d|(?i:nan|-?inf))"
SQLCMD_WIDTH = 256


def is_list(kind: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    return isinstance(kind, lists)


def plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, in a type that Arrow's functions take."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(values.type, pa.BaseExtensionType):
        return values.storage
    if pa.types.is_dictionary(values.type):
        return plain(pa.chunked_array([values.dictionary])).take(values.indices)
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def is_missing(piece: Piece, names: list[str]) -> Array:
    """Which rows have no vector at all."""
    columns = [piece.table[name] for name in names if piece.table.schema.get_field_index(name) >= 0]
    missing = np.ones(len(piece.table), bool)
    for column in columns:
        values = plain(column)
        missing &= np.asarray(values.is_null()) | _is_null_word(values)
        if not missing.any():
            break
    return missing


def _is_null_word(values: pa.Array) -> Any:
    if not is_text(values.type):
        return False
    return np.asarray(pc.is_in(pc.ascii_trim_whitespace(values), pa.array(["", "NULL", "null", r"\N"], values.type)))


def _split(piece: Piece, words: pa.Array) -> pa.Array:
    """Text such as [1,2,3], {1,2,3} or [1 2 3] as lists of words."""
    words = pc.ascii_trim_whitespace(words)
    opened = pc.or_(pc.starts_with(words, "["), pc.starts_with(words, "{"))
    closed = pc.or_(pc.ends_with(words, "]"), pc.ends_with(words, "}"))
    if (row := pc.index(pc.and_not(opened, closed), True).as_py()) >= 0:
        length = len(words[row].as_py())
        cause = "it has no closing bracket"
        if abs(length - SQLCMD_WIDTH) <= 1:
            cause = f"sqlcmd keeps {SQLCMD_WIDTH} characters unless it is run with -y 0"
        raise piece.fault(row, f"the vector is cut off after {length:,} characters: {cause}; export it again")
    words = pc.ascii_trim(words, "[]{} \t\r\n")
    if len(words) and "," not in words[0].as_py() and not pc.any(pc.match_substring(words, ",")).as_py():
        return pc.ascii_split_whitespace(words)
    return pc.split_pattern(words, ",")


def as_lists(piece: Piece, name: str) -> pa.Array:
    values = plain(piece.table[name])
    if is_text(values.type):
        return _split(piece, values)
    if not (is_list(values.type) and (is_number(kind := values.type.value_type) or is_text(kind) or kind == pa.null())):
        raise piece.fault(0, f"the column {name!r} holds {values.type}; a vector is a list of numbers")
    return values


def _parsed(piece: Piece, words: pa.Array, row_of: Callable[[int], int], mark: bytes | None) -> pa.Array:
    def numbers(words: pa.Array) -> pa.Array:
        return parsed(pc.ascii_trim_whitespace(words), pa.float32(), mark)

    with contextlib.suppress(pa.ArrowInvalid):
        if mark != b",":
            words[:16].cast(pa.float32())  # spaces show at once, and spare a long attempt
            return words.cast(pa.float32())
    try:
        return numbers(words)
    except pa.ArrowInvalid as error:
        word = words[at := first_refused(words, numbers)].as_py()
        hint = "; NumPy printed it shortened, so export lists, not arrays" if word == "..." else ""
        raise piece.fault(row_of(at), f"{word!r:.60} in the vector is not a number{hint}") from error


def _floats(piece: Piece, values: pa.Array, each_row: int, mark: bytes | None = None) -> Array:
    if is_text(values.type):
        values = _parsed(piece, values, lambda at: at // each_row, mark)
    elif not is_number(values.type) and values.type != pa.null():
        raise piece.fault(0, f"the vector holds {values.type}; it must be numbers")
    return np.asarray(values.cast(pa.float32(), safe=False))  # a null becomes NaN


def from_lists(piece: Piece, name: str, dim: int) -> Array:
    lists = as_lists(piece, name)
    lengths = np.asarray(pc.list_value_length(lists))
    if len(odd := np.flatnonzero(lengths != dim)):
        row = int(odd[0])
        if lengths[row] and is_text(lists.type.value_type):  # a word among the numbers is the likelier cause
            _parsed(piece, lists[row].values, lambda _: row, None)
        raise piece.fault(row, f"the vector has {lengths[row]:,} values and the others have {dim:,}")
    return _floats(piece, pc.list_flatten(lists), dim).reshape(-1, dim)  # unlike `values`, this respects slices


def from_columns(piece: Piece, names: list[str]) -> Array:
    if absent := set(names).difference(piece.table.column_names):
        raise piece.fault(0, f"the column {min(absent)!r} is missing")
    table = piece.table.select(names)
    if set(table.schema.types) <= {pa.float32(), pa.float64()}:
        tensor = table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True)
        with np.errstate(over="ignore"):
            return np.asarray(tensor.to_numpy(), np.float32)
    return np.column_stack([_floats(piece, plain(table[field.name]), 1, mark_of(field)) for field in table.schema])
