"""Tables about indexes, which are read afresh each time that DuckDB scans them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from nearish import Index
from nearish.sql.macros import id_type

INDEXES = pa.schema(
    {
        "name": pa.string(),
        "kind": pa.string(),
        "metric": pa.string(),
        "precision": pa.string(),
        "count": pa.int64(),
        "dim": pa.int64(),
        "bytes": pa.int64(),
        "recall": pa.float64(),
        "measured_recall": pa.float64(),
        "seed": pa.int64(),
        "options": pa.string(),
        "start": pa.string(),  # indexes differ in their type of id
    }
)


@dataclass(frozen=True)
class LiveTable:
    """An Arrow stream. DuckDB asks for the schema whenever it binds a query, so that must cost little."""

    read: Callable[[], pa.Table]
    columns: Callable[[], pa.Schema]

    @classmethod
    def of_items(cls, current: Callable[[], Index]) -> Self:
        return cls(lambda: current().items(), lambda: current().items([]).schema)

    @classmethod
    def of_edges(cls, current: Callable[[], Index]) -> Self:
        def columns() -> pa.Schema:
            ids = id_type(current())
            return pa.schema({"source": ids, "target": ids, "rank": pa.int32(), "distance": pa.float32()})

        return cls(lambda: current().edges().select(columns().names).cast(columns()), columns)

    def __arrow_c_schema__(self) -> object:
        return self.columns().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.read().__arrow_c_stream__(requested_schema)


def indexes_table(indexes: Mapping[str, Index]) -> pa.Table:
    rows = []
    for name, index in indexes.items():
        info = index.info()
        start = None if info["start"] is None else str(info["start"])
        rows.append(info | {"name": name, "options": json.dumps(info["options"]), "start": start})
    return pa.Table.from_pylist(rows, INDEXES)
