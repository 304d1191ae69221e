"""The public, read-only index over shards."""

import copy
import math
import threading
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearish.catalog.id_arrays import as_ids
from nearish.cluster import folder
from nearish.cluster.fleet import Fleet, Serving
from nearish.cluster.merging import ClusterHits, joined
from nearish.cluster.request import Request
from nearish.cluster.routing import shard_recall
from nearish.codecs.store import check
from nearish.engine.settings import checked_number, checked_recall
from nearish.errors import ClosedError, InputError, ReadOnlyError, UnknownIdError
from nearish.inputs import as_queries
from nearish.kinds.base import Option
from nearish.memory import Array
from nearish.searches import is_one_id
from nearish.storage import disk

SECONDS = Option(0.001, 10**6, 0)
NO_QUERIES = (
    "The items differ in length and no sample queries were given, so `search` visits every shard. "
    "Give about a thousand real ones (queries=) to have it routed."
)


class ClusterIndex:
    """Shards served by Ray actors, with the reading calls of an Index. Any number of threads may use it."""

    def __init__(self, path: disk.PathLike, serving: Serving) -> None:
        self._root, self._serving = disk.resolve(path), serving
        self._refreshing, self._swapping = threading.Lock(), threading.Lock()  # a close does not wait for a load
        self._current: Fleet | None = Fleet(self._root, serving)  # replaced whole; a call reads it once

    @property
    def _fleet(self) -> Fleet:
        fleet = self._current
        if fleet is None:
            raise ClosedError("the index is closed; use it before close() or inside its `with` block, or open it again")
        return fleet

    # Searching

    def search(
        self,
        queries: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> ClusterHits:
        """As `Index.search`. `effort` and `threads` apply within each shard."""
        filters = {"where": where, "among": among, "exclude": exclude}
        return _search(self._fleet, queries, None, k, recall, effort, filters, exact, threads)

    def similar(
        self,
        ids: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> ClusterHits:
        """`search` with stored items as the queries, each left out of its own results."""
        fleet, own, filters = self._fleet, as_ids(ids), {"where": where, "among": among, "exclude": exclude}
        vectors = _get(fleet, own)
        return _search(
            fleet, vectors[0] if is_one_id(ids) else vectors, own, k, recall, effort, filters, exact, threads
        )

    def within(
        self,
        query: Any,
        radius: float,
        *,
        recall: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> ClusterHits:
        """The items at a distance of at most `radius`, from every shard."""
        fleet, filters = self._fleet, {"where": where, "among": among, "exclude": exclude}
        request, lone = _request(fleet, "within", query, filters, threads, radius=radius, recall=recall, exact=exact)
        merged, shards = fleet.everywhere(request, None)
        return merged.hits(shards, lone, ragged=True)

    # Reading

    def get(self, ids: Any) -> Array:
        """The vectors of these items as float32, at the stored precision. A lone id gives a flat vector."""
        vectors = _get(self._fleet, as_ids(ids))
        return vectors.reshape(-1) if is_one_id(ids) else vectors

    def items(self, ids: Any = None, where: Any = None) -> pa.Table:
        """The id and attributes of the items that have these ids and pass this filter. By default, of all."""
        import pyarrow.compute as pc

        ids = None if ids is None else as_ids(ids)
        table = joined([table for _, table in _read(self._fleet, "items", ids, where=where)])
        return (
            table if ids is None else table.take(pc.index_in(pa.array(ids, table["id"].type), table["id"]).drop_null())
        )

    def info(self) -> dict[str, Any]:
        """What the index is, what each shard holds, and what the routing measured. Ready for JSON."""
        fleet = self._fleet
        info, basis = copy.deepcopy(fleet.manifest), fleet.router.basis()
        table = fleet.router.tables[basis] if basis else None
        rung = table.rung(10, info["recall"]) if table else None
        del info["version"]
        return info | {
            "workers": len(fleet.workers),
            "routed_by": basis,
            "shards_visited": round(float(table.visits[rung]), 2) if table and rung is not None else info["shards"],
            "notes": [NO_QUERIES] if fleet.router.tables and not basis else [],
        }

    def __len__(self) -> int:
        return int(self._fleet.manifest["count"])

    def __contains__(self, id: object) -> bool:
        if not is_one_id(id):
            raise InputError(f"`in` takes one id, an integer or a string; got {id!r:.80}")
        try:
            self.get(id)
        except UnknownIdError:
            return False
        return True

    def __repr__(self) -> str:
        if (fleet := self._current) is None:
            return "<nearish.cluster.ClusterIndex, closed>"
        shown = "{count:,} × {dim}, {metric}, {shards} shards".format_map(fleet.manifest)
        return f"<nearish.cluster.ClusterIndex of {shown}, in {str(self._root)!r}>"

    def _refuse(self, *arguments: Any, **keywords: Any) -> None:
        raise ReadOnlyError("a sharded index is read-only; build it again with nearish.cluster.build, then refresh()")

    add = upsert = update = remove = tune = _refuse

    # Generations

    def refresh(self) -> bool:
        """Swap in the newest build once it is loaded, and return whether there was one. Searches go on meanwhile."""
        with self._refreshing:
            if folder.read_manifest(self._root) == self._fleet.manifest:
                return False
            fleet = Fleet(self._root, self._serving)
            with self._swapping:
                if self._current is None:  # closed meanwhile
                    return False
                self._current = fleet
            return True

    def close(self) -> None:
        """End the actors, once the searches in flight have returned."""
        with self._swapping:
            self._current = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open(
    path: disk.PathLike,
    *,
    workers: int | None = None,
    timeout: float | None = None,
    start_timeout: float = 120,
    load_timeout: float | None = None,
    ray_options: dict[str, Any] | None = None,
) -> ClusterIndex:
    """Serve the index that `build` left in a folder, on the running Ray cluster or else on a new local one.

    `workers` actors share the shards: by default one for each shard, up to one for each core. A call that has waited
    `timeout` seconds for them raises ClusterError, and so does an open or a refresh whose actors Ray has not started
    after `start_timeout`, or have not loaded their shards after a further `load_timeout` (by default ten minutes, and a
    second for each 10 MB). `ray_options` are Ray's options for those actors.
    """
    workers = None if workers is None else checked_number("workers", workers, Option(1, math.inf))
    timeout = None if timeout is None else checked_number("timeout", timeout, SECONDS)
    start_timeout = checked_number("start_timeout", start_timeout, SECONDS)
    load_timeout = None if load_timeout is None else checked_number("load_timeout", load_timeout, SECONDS)
    return ClusterIndex(path, Serving(workers, timeout, start_timeout, load_timeout, dict(ray_options or {})))


def _request(
    fleet: Fleet, call: str, queries: Any, filters: dict[str, Any], threads: int | None, **arguments: Any
) -> tuple[Request, bool]:
    """The request, and whether it is for a lone query."""
    facts = fleet.manifest
    queries = as_queries(queries, facts["dim"])
    batch = np.atleast_2d(queries)
    check(batch, facts["dim"], facts["metric"], "query row")  # here, where rows have the user's numbers
    threads = fleet.threads if threads is None else threads
    return Request.of(call, batch, bool(facts["attributes"]), filters, threads=threads, **arguments), queries.ndim == 1


def _search(
    fleet: Fleet,
    queries: Any,
    own: Array | None,
    k: int,
    recall: float | None,
    effort: float | None,
    filters: dict[str, Any],
    exact: bool,
    threads: int | None,
) -> ClusterHits:
    """`own` are the ids of the queries, if they are stored items."""
    k = min(checked_number("k", k, Option(1, math.inf)), fleet.manifest["count"])
    if effort is not None and recall is not None:
        raise InputError("give recall or effort, not both")
    recall = checked_recall(fleet.manifest["recall"] if recall is None else recall)
    depth, within_shards = k, shard_recall(recall)
    if own is not None:  # a query finds itself too, and the k others may suffer all the misses
        depth, within_shards = k + 1, 1 - (1 - within_shards) * k / (k + 1)
    accuracy = {"recall": within_shards} if effort is None else {"effort": effort}
    request, lone = _request(fleet, "search", queries, filters, threads, k=depth, exact=exact, **accuracy)
    if exact or request.filtered or not len(request.queries):
        merged, shards = fleet.everywhere(request, k, own)
    else:
        merged, shards = fleet.routed(request, k, recall, own)
    return merged.hits(shards, lone, ragged=bool(request.each))


def _read(fleet: Fleet, call: str, ids: Array | None, **arguments: Any) -> list[tuple[Array, Any]]:
    answers = fleet.read(call, ids, arguments)
    if ids is not None:
        unknown = np.delete(ids, np.concatenate([held for held, _ in answers]))
        if len(unknown):
            raise UnknownIdError.of(unknown.item(0))
    return answers


def _get(fleet: Fleet, ids: Array) -> Array:
    vectors = np.empty((len(ids), fleet.manifest["dim"]), np.float32)
    for held, found in _read(fleet, "get", ids):
        vectors[held] = found
    return vectors
