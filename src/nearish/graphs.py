"""The graph inside an index, by the users' ids."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearish.engine import Snapshot
from nearish.engine.given import borrowed, with_edges
from nearish.engine.topology import Walked, adjacency, closed_up, edge_distances, in_pieces, reachable
from nearish.errors import InputError, UnknownIdError
from nearish.jobs import Job
from nearish.kinds.base import within
from nearish.memory import Array
from nearish.state import State

if TYPE_CHECKING:
    import pyarrow as pa


def graph_structure(snapshot: Snapshot, purpose: str) -> Walked:
    layout = snapshot.layout
    if layout is None:
        raise InputError(f"{purpose} needs a graph, but this index is empty; add items first")
    if not isinstance(layout.structure, Walked):
        raise InputError(
            f"{purpose} needs a graph, but this index's kind is {layout.choice.kind!r}; "
            "build one with a kind such as 'graph', 'vamana' or 'hnsw'"
        )
    return layout.structure


def _frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


class Graph:
    """The items of a graph index as nodes 0, 1, 2 and so on, and the edges among them. Later writes do not change it.

    `ids` has each node's id. `targets` has a row for each node, with the nodes that it leads to in order of rank, and
    then −1. `start` is the node that walks start at, or None if there is no such item.
    """

    def __init__(self, state: State, threads: int | None = None) -> None:
        snapshot = state.snapshot
        structure = graph_structure(snapshot, "a list of edges")
        self._store, self._threads, self._rows = snapshot.store, threads, snapshot.everything.rows
        self._linked = int(self._rows.searchsorted(structure.count))  # the others were added too lately to have edges
        self.ids = _frozen(state.catalog.ids_of(self._rows))

        lists, nodes = adjacency(structure), np.full(structure.count + 1, -1, np.int32)
        nodes[self._rows[: self._linked]] = np.arange(self._linked)
        twins = structure.twins
        for node, row in zip(
            *(part[nodes[twins.nodes] < 0].tolist() for part in (twins.nodes, twins.rows)), strict=True
        ):
            nodes[node] = nodes[row] if nodes[node] < 0 else nodes[node]  # a removed node lives on in its first twin
        owners = np.flatnonzero(nodes[:-1] >= 0)
        owners = owners[~np.isin(owners, twins.rows)]
        targets = np.full((len(self._rows), lists(np.array([0])).shape[1]), -1, np.int32)
        for some, ends in in_pieces(lists, owners, structure.count):
            targets[nodes[some]] = nodes[ends]
        self.targets = _frozen(closed_up(targets))
        self.start = None if structure.start is None or nodes[structure.start] < 0 else int(nodes[structure.start])

        stand_ins, alive = np.arange(len(self._rows), dtype=np.int32), nodes[twins.rows] >= 0
        stand_ins[nodes[twins.rows[alive]]] = nodes[twins.nodes[alive]]
        self.stand_ins = _frozen(stand_ins)
        """For each node, the one that has the edges for its vector: itself, unless it is a copy of another."""

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<nearish.Graph of {len(self):,} nodes and {np.count_nonzero(self.targets >= 0):,} edges>"

    @cached_property
    def listed(self) -> Array:
        """For each node, whether it has an adjacency list."""
        return _frozen(self.targets[:, 0] >= 0)

    def _checked(self, nodes: Any, name: str) -> Array:
        numbers = np.atleast_1d(nodes)
        if numbers.ndim > 1 or (numbers.size and not (numbers.dtype.kind in "iu" and within(numbers, 0, len(self)))):
            raise InputError(f"{name} takes node numbers from 0 to {len(self) - 1}, not ids; got {nodes!r:.80}")
        return numbers.astype(np.int64)

    def distances(self, nodes: Any = None, *, threads: int | None = None) -> Array:
        """The length of each edge of these nodes (by default, all), laid out like `targets`. Empty slots are NaN."""
        some = slice(None) if nodes is None else self._checked(nodes, "distances")
        targets = self.targets[some]
        if len(self) < self._store.count:
            targets = np.append(self._rows, np.int32(-1))[targets]
        return edge_distances(
            self._store, self._rows[some], targets, Job(self._threads if threads is None else threads)
        )

    def reachable(self, start: Any = None) -> Array:
        """For each node, whether edges lead to it (or to its stand-in) from the nodes `start`, or the graph's own."""
        if start is None and self.start is None:
            raise InputError("this graph has no single start; give the number of a node to start from")
        starts = self._checked(self.start if start is None else start, "reachable")
        reached: Array = reachable(self.targets.__getitem__, len(self), self.stand_ins[starts])[self.stand_ins]
        return reached

    def edges(self) -> "pa.Table":
        """A row for each edge: `source` and `target` (ids), `rank` (from 1) and `distance`."""
        import pyarrow as pa

        filled = self.targets >= 0
        ids = pa.array(self.ids, pa.large_string() if self.ids.dtype == object else pa.int64())
        ranks = np.broadcast_to(np.arange(1, filled.shape[1] + 1, dtype=np.int32), filled.shape)
        sources = np.repeat(np.arange(len(self), dtype=np.int32), filled.sum(axis=1))
        ends = {"source": ids.take(sources), "target": ids.take(self.targets[filled])}
        return pa.table(ends | {"rank": ranks[filled], "distance": self.distances()[filled]})


def transplant(state: State, other: State, job: Job) -> State:
    """The graph of one index over the vectors of another."""
    graph = Graph(state)
    rows = other.catalog.rows_of(graph.ids)
    if (rows < 0).any():
        first, count = graph.ids.item(int(rows.argmin())), np.count_nonzero(rows < 0)
        raise UnknownIdError(
            f"the other index lacks {count:,} of this one's ids, such as {first!r:.80}; add them to it"
        )
    options = {"degree": graph.targets.shape[1], "start": graph.start}
    empty = Snapshot.empty(replace(other.snapshot.settings, kind="vamana", memory=None, options=options))
    store, linked = borrowed(other.snapshot.store, rows, job), slice(graph._linked or 1)
    snapshot = with_edges(empty, store, graph.targets[linked], graph.stand_ins[linked], job, measured=False)
    return State(snapshot, state.catalog.taken(graph._rows))
