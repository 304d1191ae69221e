"""What commands write: tables of hits or edges, or a row of ids for each query."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearish.cli.output import say, to_json
from nearish.errors import InputError
from nearish.memory import Array
from nearish.storage.exports import exporting

ROWS = 8192  # written at a time
FORMULA = r"^(\s*[-=+@]|[\t\r])"  # what a spreadsheet would run


def cell(value: Any) -> str:
    return "" if value is None else to_json(value) if isinstance(value, list | dict | bool) else str(value)


def _for_spreadsheets(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_():
        return column
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_null(), None, _as_json(column))
    return pc.replace_substring_regex(_as_text(column), FORMULA, r"'\1")


def _as_text(column: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_timestamp(kind) and kind.tz in (None, "UTC"):
        return pc.replace_substring(column.cast(pa.string()), " ", "T")
    if kind in (pa.string(), pa.large_string(), pa.date32()):
        return column.cast(pa.string())
    return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())


def _csv(table: Any, file: BinaryIO) -> None:
    import pyarrow as pa
    from pyarrow import csv

    names = _for_spreadsheets(pa.array(table.column_names, pa.string())).to_pylist()
    csv.write_csv(pa.table([[]] * len(names), names=names), file)
    for batch in table.to_batches(ROWS):
        rows = pa.table(list(map(_for_spreadsheets, batch.columns)), names=names)
        csv.write_csv(rows, file, csv.WriteOptions(include_header=False))


def _as_json(column: Any) -> Any:
    """Each value as JSON text. Python spells only those that Arrow's own spelling would get wrong."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_floating(kind):
        words = pc.if_else(pc.is_finite(column), column, None).cast(pa.string())
    elif pa.types.is_integer(kind) or kind == pa.bool_():
        words = column.cast(pa.string())
    elif pa.types.is_list(kind):
        offsets = pc.subtract(column.offsets, column.offsets[0])
        items = _as_json(column.values[column.offsets[0].as_py() : column.offsets[-1].as_py()])
        lists = pa.ListArray.from_arrays(offsets, items, mask=column.is_null())
        words = pc.binary_join_element_wise("[", pc.binary_join(lists, ", "), "]", "")
    elif pa.types.is_nested(kind):
        words = pa.array(map(to_json, column.to_pylist()), pa.string())
    else:
        column = _as_text(column)
        words = pc.binary_join_element_wise('"', column, '"', "")
        special = pc.match_substring_regex(column, r"[^ !#-\[\]-~]").fill_null(False)
        if special.true_count:
            escaped = json.dumps(np.asarray(column.filter(special)).tolist(), separators=("\n", ":"))[1:-1]
            words = pc.replace_with_mask(words, special, pc.split_pattern(escaped, "\n").values)
    return words.fill_null("null")


def _json_rows(table: Any, ending: str = "\n") -> Iterator[memoryview]:
    """The rows as JSON objects in ASCII, each followed by `ending`, many at a time."""
    import pyarrow.compute as pc

    for batch in filter(len, table.to_batches(ROWS)):
        parts: list[Any] = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            parts += [f"{', ' if parts else '{'}{to_json(name)}: ", _as_json(column)]
        lines = pc.binary_join_element_wise(*parts, "}" + ending, "")
        yield memoryview(lines.buffers()[2])[: pc.sum(pc.binary_length(lines)).as_py()]


def print_json(table: Any) -> None:
    sys.stdout.write("[")
    for at, rows in enumerate(_json_rows(table, ",")):
        sys.stdout.write("," * bool(at) + str(rows[:-1], "ascii"))
    say("]")


def _json_lines(table: Any, file: BinaryIO) -> None:
    file.writelines(_json_rows(table))


def _parquet(table: Any, file: BinaryIO) -> None:
    from pyarrow import parquet

    parquet.write_table(table, file)


def _npy(ids: Array, file: BinaryIO) -> None:
    np.save(file, ids.astype(str) if ids.dtype == object else ids, allow_pickle=False)


def _ivecs(ids: Array, file: BinaryIO) -> None:
    if ids.size and (ids.dtype == object or (ids.astype(np.int32) != ids).any()):
        raise InputError(".ivecs holds only ids that are 32-bit integers; write .npy, .parquet or .csv")
    file.write(np.insert(ids.astype("<i4"), 0, ids.shape[1], axis=1).tobytes())


TABLE_WRITERS: dict[str, Callable[[Any, BinaryIO], None]] = {".csv": _csv, ".jsonl": _json_lines, ".parquet": _parquet}
ID_WRITERS: dict[str, Callable[[Array, BinaryIO], None]] = {".npy": _npy, ".ivecs": _ivecs}
WRITERS = (*TABLE_WRITERS, *ID_WRITERS)


def write_table(table: Any, path: Path) -> None:
    """Writes an Arrow table in the format that the name ends in: one of `TABLE_WRITERS`."""
    with exporting(path) as file:
        TABLE_WRITERS[path.suffix.lower()](table, file)


def write_ids(ids: Array | list[Array], path: Path) -> None:
    """Writes a row of ids for each query, in the format that the name ends in: one of `ID_WRITERS`."""
    if isinstance(ids, list) and len(set(map(len, ids))) > 1:
        raise InputError(f"the queries have different numbers of hits, which {path.suffix} cannot hold; write .parquet")
    with exporting(path) as file:
        ID_WRITERS[path.suffix.lower()](np.atleast_2d(ids), file)
