"""Linking nodes into a graph, a batch at a time (after ParlayANN).

A batch finds its candidates while nothing is changing, and then each node's edges are written by one thread. So
the graph needs no locks, and is the same on any number of threads.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels import links
from nearish.kernels.bytes import Codes
from nearish.kernels.links import Edges, Pruner
from nearish.kernels.nodes import Twins
from nearish.kernels.scratch import Scratch, scratch
from nearish.kernels.space import Space
from nearish.kinds.base import State, require, within
from nearish.kinds.leaves import Carving, candidates
from nearish.memory import Array, distinct_rows

Explore = Callable[[Scratch, Array, Array], object]
"""Fills a row of candidates for each of some nodes."""

ADMITTED = 512  # new rows linked at a time; each is compared with all the others
MATES = 16  # of which this many become candidates
EXPLORER = 1 << 18  # bytes that hold any one query


def pruner(store: Store, space: Space, codes: Codes, *, exact: bool, pool: int, alpha: float, loosest: float) -> Pruner:
    return Pruner(
        stored=store.struct,
        codes=codes,
        exact=exact,
        gain=space.gain,
        pool=pool,
        alpha=alpha,
        loosest=loosest,
        anchor_bytes=links.anchor_bytes(codes.size or 0, space.width),
    )


def check_targets(targets: Array, count: int) -> None:
    """Check a restored graph's edges. An addition that was interrupted twice can leave some to rows that never came."""
    if not within(targets, -1, count):
        require(targets.min() >= -1)
        targets[targets >= count] = -1


def batches(rows: Array, present: int, growth: float) -> Iterator[Array]:
    """The rows, in batches of `growth` times the nodes that are there by then. A batch's rows do not see each other."""
    done = 0
    while done < len(rows):
        size = max(1, int((present + done) * growth))
        yield rows[done : done + size]
        done += size


def arrivals(first: int, stop: int, job: Job) -> Iterator[Array]:
    """New rows, in batches for `Linker.admit`."""
    for start in range(first, stop, ADMITTED):
        yield np.arange(start, min(stop, start + ADMITTED), dtype=np.int32)
        job.report("Linking nodes", min(stop, start + ADMITTED) - first, stop - first)


@dataclass(frozen=True)
class TwinTable:
    """The rows that are not nodes because a node has the same vector."""

    nodes: Array
    rows: Array

    @classmethod
    def of(cls, nodes: Array, rows: Array) -> Self:
        order = np.lexsort((rows, nodes))
        return cls(nodes[order].astype(np.int32), rows[order].astype(np.int32))

    @classmethod
    def among(cls, distinct: Array) -> Self:
        rows = np.flatnonzero(distinct != np.arange(len(distinct), dtype=np.int32))
        return cls.of(distinct[rows], rows)

    def joined(self, nodes: Array, rows: Array) -> Self:
        """With those of the rows that are not their own node."""
        twins = nodes != rows
        return self.of(np.append(self.nodes, nodes[twins]), np.append(self.rows, rows[twins])) if twins.any() else self

    def struct(self) -> Twins:
        return Twins(nodes=self.nodes, rows=self.rows, size=len(self.rows))

    def state(self) -> State:
        return {"nodes": self.nodes, "rows": self.rows}

    @classmethod
    def restore(cls, state: State) -> Self:
        require(len(state["nodes"]) == len(state["rows"]))
        return cls(state["nodes"], state["rows"])


def _find_twins(store: Store, rows: Array, nearest: Array, job: Job) -> Array:
    """For each new row, the node with the same vector: one of its `nearest`, an earlier new row, or itself."""
    hashes = store.fingerprints(rows, 0, job)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    nodes = rows[first]
    for column in nearest.T:
        same = (column >= 0) & (store.fingerprints(np.maximum(column, 0), 0, job) == hashes)
        nodes[group[same]] = column[same]
    found: Array = nodes[group]
    return found


@dataclass(frozen=True)
class Linker:
    """One graph, or one layer of one, while its edges are being chosen."""

    targets: Array  # a view of each list of targets
    places: Array | None  # each row's list, where that is not its number
    pruner: Pruner
    write: Callable[[Scratch, Array, Array], object]  # gives some nodes new targets
    capacity: int
    job: Job
    undo: ExitStack | None = None  # for a graph that is being searched
    regions: Array | None = None  # a number for each row, which nearby rows tend to share

    def in_order(self, nodes: Array) -> Array:
        """Region by region, so that the work on one node finds in cache much of what the last one read."""
        return nodes if self.regions is None else nodes[np.argsort(self.regions[nodes], kind="stable")]

    def _edges(self) -> Edges:
        first = self.targets[0] if len(self.targets) else None
        return Edges(
            targets=first, stride=self.targets.strides[0] // 4, degree=self.targets.shape[1], places=self.places
        )

    def scratch(self) -> Scratch:
        anchors = (self.targets.shape[1] + 1) * self.pruner.anchor_bytes
        return scratch(self.capacity, max(anchors, EXPLORER))

    def _lists(self, nodes: Array) -> Array:
        return np.ascontiguousarray(self.targets[nodes if self.places is None else self.places[nodes]])

    def _few(self, nodes: Array) -> bool:
        """Whether a pass over all nodes would cost more than the work on these."""
        return 64 * len(nodes) < self.capacity

    def write_all(self, nodes: Array, targets: Array, stage: str = "") -> None:
        self.job.run(lambda a, b: self.write(self.scratch(), nodes[a:b], targets[a:b]), len(nodes), stage)

    def _remember(self, nodes: Array) -> None:
        if self.undo is not None:
            self.undo.callback(self.write_all, nodes, self._lists(nodes))

    def choose(self, nodes: Array, explore: Explore, width: int, degree: int, stage: str = "", step: int = 8) -> Array:
        """The edges that each node would like: the best `degree` of its candidates and of the edges that it has.

        It explores for `step` nodes at a time: few, so that the prune finds in cache what the walks have read.
        """
        edges, chosen = self._edges(), np.full((len(nodes), self.targets.shape[1]), -1, np.int32)

        def work(start: int, stop: int) -> None:
            memory, found = self.scratch(), np.empty((step, width), np.int32)
            for first in range(start, stop, step):
                some = nodes[first : min(stop, first + step)]
                explore(memory, some, found)
                links.choose.unchecked(
                    self.pruner, edges, memory, some, len(some), found, width, chosen[first:], degree
                )

        self.job.run(work, len(nodes), stage, 8)
        return chosen

    def link(self, nodes: Array, chosen: Array, ranks: int, stage: str = "") -> None:
        """Give the nodes their chosen edges, and offer the reverse of the first `ranks` of each."""
        self.write_all(nodes, chosen)
        degree, edges = chosen.shape[1], self._edges()
        slots = np.zeros(self.capacity + 1, np.int32)
        if self._few(nodes):
            hosts = distinct_rows(chosen[:, :ranks])
        else:
            slots[chosen[:, :ranks]] = 1
            hosts = self.in_order(np.flatnonzero(slots[:-1]).astype(np.int32))
        slots[hosts] = np.arange(1, len(hosts) + 1)
        width = min(2 * degree, len(nodes)) + 1
        offers = np.full((len(hosts), width), -1, np.int32)
        for rank in range(ranks):
            links.reverse(nodes, len(nodes), chosen, degree, rank, slots, offers, width)
        self._remember(hosts)

        def accept(start: int, stop: int) -> None:
            memory, targets = self.scratch(), np.empty((64, degree), np.int32)
            for first in range(start, stop, len(targets)):
                some = hosts[first : min(stop, first + len(targets))]
                links.accept.unchecked(self.pruner, edges, memory, some, len(some), offers[first:], width, targets)
                self.write(memory, some, targets[: len(some)])

        self.job.run(accept, len(hosts), stage, 32)

    def link_by_leaves(self, points: Array, nodes: Array, how: Carving) -> Self:
        """Link nodes among themselves, with the edges that they have in the running. Returns itself with regions."""
        stage, nodes, regions = f"Linking {len(nodes):,} nodes", np.sort(nodes), np.zeros(len(points), np.int16)
        found, regions[nodes] = candidates(points, nodes, how, self.job, f"Finding candidates for {len(nodes):,} nodes")
        linker = replace(self, regions=regions)
        ordered = linker.in_order(nodes)

        def explore(_: Scratch, some: Array, out: Array) -> None:
            out[: len(some)] = found[np.searchsorted(nodes, some)]

        chosen = linker.choose(ordered, explore, found.shape[1], self.targets.shape[1], stage, 128)
        found = np.empty(0)  # the reverse edges need its memory
        linker.link(ordered, chosen, chosen.shape[1], f"{stage}, in reverse")
        linker.adopt(ordered, chosen)
        return linker

    def _entries(self, nodes: Array, chosen: Array) -> Array:
        """The edges into each row, or for few nodes those from nearby. Empty slots count as the last and most."""
        entries = np.zeros(self.capacity + 1, np.int32)
        nearby = distinct_rows(chosen[:, :8]) if self._few(nodes) else slice(None)
        np.add.at(entries, self.targets[nearby], np.int32(1))
        entries[-1] = 1 << 30
        return entries

    def _impose(self, hosts: Array, nodes: Array, entries: Array) -> None:
        """Give each host an edge to the first of its nodes, in place of that to the node with the most edges in."""
        wanting = (hosts >= 0) & (self._lists(hosts) != nodes[:, None]).all(axis=1)
        hosts, first = np.unique(hosts[wanting], return_index=True)
        self._remember(hosts)
        targets, nodes = self._lists(hosts), nodes[wanting][first]
        slots = np.arange(len(hosts)), entries[targets].argmax(axis=1)
        np.subtract.at(entries, targets[slots], np.int32(1))
        targets[slots] = nodes
        entries[nodes] += 1
        self.write_all(hosts, targets)

    def adopt(self, nodes: Array, chosen: Array) -> Array:
        """Give each node that no edge leads to one from a chosen neighbour. Returns the edges into each row."""
        entries = self._entries(nodes, chosen)
        for hosts in chosen.T[:4]:
            orphans = entries[nodes] == 0
            if orphans.any():
                self._impose(hosts[orphans], nodes[orphans], entries)
        return entries

    def admit(self, store: Store, rows: Array, found: Array, degree: int, ranks: int) -> Array:
        """Link consecutive new rows, given the edges that each chose among the old nodes. Returns the node of each.

        Rows that arrive together are often each other's neighbours, so they choose again with one another in view.
        """
        homes = _find_twins(store, rows, found[:, :2], self.job)
        nodes, found = rows[homes == rows], found[homes == rows]

        def explore(_: Scratch, some: Array, out: Array) -> None:
            out[: len(some), : found.shape[1]], out[:, found.shape[1] :] = found[np.searchsorted(nodes, some)], nodes

        again = replace(self, pruner=self.pruner.replace(pool=found.shape[1] + MATES))
        chosen = again.choose(nodes, explore, found.shape[1] + len(nodes), degree)
        self.link(nodes, chosen, ranks)
        entries = self.adopt(nodes, chosen)
        apart = ((chosen[:, :4] >= rows[0]) | (chosen[:, :4] < 0)).all(axis=1)  # a new cluster needs ways in
        if apart.any():
            self._impose(found[apart, 0], nodes[apart], entries)
        return homes
