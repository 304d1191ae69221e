"""Search results as files: a row for each hit, or in .npy a row of ids for each query."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nearish import Hits
from nearish.cli.output import to_json
from nearish.errors import InputError


def cell(value: Any) -> str:
    return "" if value is None else to_json(value) if isinstance(value, list | bool) else str(value)


def _records(table: Any) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()


def _csv(hits: Hits, table: Any, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(table.column_names)
        writer.writerows(map(cell, record.values()) for record in _records(table))


def _json_lines(hits: Hits, table: Any, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{to_json(record)}\n" for record in _records(table))


def _parquet(hits: Hits, table: Any, path: Path) -> None:
    from pyarrow import parquet

    parquet.write_table(table, path)


def _npy(hits: Hits, table: Any, path: Path) -> None:
    if len({len(row) for row in hits.ids}) > 1:
        raise InputError("the queries have different numbers of hits, which .npy cannot hold; write .parquet or .csv")
    ids = np.asarray(hits.ids)
    with path.open("wb") as file:
        np.save(file, ids.astype(str) if ids.dtype == object else ids, allow_pickle=False)


WRITERS: dict[str, Callable[[Hits, Any, Path], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".npy": _npy,
}
