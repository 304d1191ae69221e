"""The result of a search."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from nearish.catalog import Catalog
from nearish.catalog.catalog import chosen
from nearish.extras import require
from nearish.memory import Array

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Hits:
    """The `ids` that were found and their `distances`, nearest first.

    Each is a flat array for one query and a matrix for a batch. Where the queries of a batch can have different
    numbers of results, each is a list of arrays.
    """

    __slots__ = ("_items", "_rows", "distances", "ids")

    def __init__(self, ids: Any, distances: Any, rows: Any, items: "Catalog | pa.Table") -> None:
        self.ids = ids
        self.distances = distances
        self._rows = rows
        self._items = items  # as they were at the search, whatever has been written since

    def __repr__(self) -> str:
        return f"Hits(ids={self.ids!r}, distances={self.distances!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Hits, (self.ids, self.distances, None, self._table())  # these items only, not the whole catalog

    def _table(self) -> "pa.Table":
        return self.items() if isinstance(self._items, Catalog) else self._items

    def items(self, columns: Iterable[str] | None = None, *, max_bytes: int | None = None) -> "pa.Table":
        """The id and attributes of each hit, query after query: all the attributes, or only `columns`.

        It refuses to copy more than `max_bytes` out of the index.
        """
        if isinstance(self._items, Catalog):
            return self._items.table(_flat(self._rows, np.int64), columns, max_bytes)
        return self._items.select(["id", *chosen(columns, self._items.column_names[1:])])

    def to_arrow(self) -> "pa.Table":
        """A row for each hit: `query` (from 0), `rank` (from 1), `id`, `distance`, then the attributes."""
        import pyarrow as pa

        if isinstance(self.distances, list):
            counts = np.array([len(each) for each in self.distances], np.int64)
        else:
            counts = np.full(len(np.atleast_2d(self.distances)), self.distances.shape[-1])
        query = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(query)) - (counts.cumsum() - counts)[query] + 1
        items = self._table()
        columns = {"query": query, "rank": rank, "id": items["id"], "distance": _flat(self.distances, np.float32)}
        for name in items.column_names[1:]:
            label = name
            while label in columns or (label != name and label in items.column_names):
                label += "_"
            columns[label] = items[name]
        return pa.table(columns)

    def to_pandas(self) -> "pd.DataFrame":
        """`to_arrow()` as a data frame."""
        require("pandas", extra="pandas", purpose="to_pandas()")
        return self.to_arrow().to_pandas()


def _flat(values: Array | list[Array], dtype: type) -> Array:
    return np.concatenate([np.empty(0, dtype), *values]) if isinstance(values, list) else values.flatten()
