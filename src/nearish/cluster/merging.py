"""The shards' answers, and the hits that they merge into."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearish.hits import Hits
from nearish.memory import Array


def packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def joined(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


class Part(NamedTuple):
    """One shard's hits, flat."""

    queries: Array
    ids: Array
    distances: Array
    items: bytes | None  # their ids and attributes. They come along so that hits outlive a refresh or a close

    @classmethod
    def of(cls, hits: Hits, queries: Array, described: bool) -> Self:
        items = packed(hits.items()) if described else None
        if not isinstance(hits.ids, list):
            return cls(queries.repeat(hits.ids.shape[1]), hits.ids.ravel(), hits.distances.ravel(), items)
        if not hits.ids:  # no queries, and so no array to take the ids' type from
            return cls(queries, np.asarray(hits.items([])["id"]), np.empty(0, np.float32), items)
        counts = [len(ids) for ids in hits.ids]
        return cls(queries.repeat(counts), np.concatenate(hits.ids), np.concatenate(hits.distances), items)


class ClusterHits(Hits):
    """Hits that also tell the number of `shards` that each query visited."""

    __slots__ = ("_fetch", "shards")

    def __init__(self, ids: Any, distances: Any, shards: Any, fetch: Callable[[], pa.Table]) -> None:
        super().__init__(ids, distances, None, None)
        self.shards = shards
        self._fetch = fetch

    def _table(self) -> pa.Table:
        return self._fetch()

    def items(self, columns: Iterable[str] | None = None, *, max_bytes: int | None = None) -> pa.Table:
        return Hits(self.ids, self.distances, None, self._table()).items(columns, max_bytes=max_bytes)


class Merged:
    """The nearest `k` of each of `count` queries, flat and in order, without each one's `own` id."""

    def __init__(self, parts: list[Part], count: int, k: int | None, own: Array | None = None) -> None:
        queries, ids, distances = (np.concatenate([part[field] for part in parts]) for field in range(3))
        order = np.lexsort((distances, queries))
        if own is not None:
            order = order[(ids != own[queries])[order]]
        self.counts = np.bincount(queries[order], minlength=count)
        if k is not None:
            order = order[np.arange(len(order)) - (self.counts.cumsum() - self.counts).repeat(self.counts) < k]
            self.counts = np.minimum(self.counts, k)
        self.ids, self.distances = ids[order], distances[order]
        self._order, self._items = order, [part.items for part in parts if part.items]

    def kth(self, k: int) -> Array:
        """Each query's k-th distance, or infinity if it has fewer hits."""
        distances, full = np.full(len(self.counts), np.inf), self.counts == k
        distances[full] = self.distances[self.counts.cumsum()[full] - 1]
        return distances

    def _table(self) -> pa.Table:
        if not self._items:
            return pa.table({"id": pa.array(self.ids, pa.large_string() if self.ids.dtype == object else pa.int64())})
        return joined([pa.ipc.open_stream(items).read_all() for items in self._items]).take(self._order)

    def hits(self, shards: Array, lone: bool, ragged: bool) -> ClusterHits:
        """In the shapes that an Index gives."""
        if lone:
            return ClusterHits(self.ids, self.distances, int(shards[0]), self._table)
        if ragged or len(set(self.counts.tolist())) > 1:
            ids, distances = (np.split(flat, self.counts.cumsum())[:-1] for flat in (self.ids, self.distances))
            return ClusterHits(ids, distances, shards, self._table)
        shape = len(self.counts), self.counts.max(initial=0)
        return ClusterHits(self.ids.reshape(shape), self.distances.reshape(shape), shards, self._table)
