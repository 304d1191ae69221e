"""A graph's edges as a matrix of targets: reading them, following them and measuring them."""

from collections.abc import Callable, Iterator
from functools import singledispatch

import numpy as np

from nearish.codecs.store import WINDOW, Store
from nearish.jobs import Job
from nearish.kernels.lengths import measure_edges
from nearish.kernels.scratch import scratch
from nearish.kinds.base import Structure
from nearish.kinds.diskann import DiskGraph
from nearish.kinds.graph import Graph
from nearish.kinds.layered import Layered
from nearish.kinds.records import RecordGraph
from nearish.memory import Array

Walked = RecordGraph | Layered
"""The structures that are graphs."""

Lists = Callable[[Array], Array]
"""The targets of some nodes, with −1 in empty slots. A writer may add targets past the last node."""

NODES = 2048  # whose lists are read at a time, which bounds the memory that a graph on disk takes


@singledispatch
def adjacency(structure: Structure) -> Lists:
    raise TypeError(f"{type(structure).__name__} has no edges")


@adjacency.register
def _(structure: Graph) -> Lists:
    return structure.targets.__getitem__


@adjacency.register
def _(structure: DiskGraph) -> Lists:
    return structure.targets_of


@adjacency.register
def _(structure: Layered) -> Lists:
    return structure.layers[0].targets.__getitem__


def in_pieces(lists: Lists, nodes: Array, count: int) -> Iterator[tuple[Array, Array]]:
    """Some nodes at a time, with their targets. A target that is not one of the `count` nodes is −1 or `count`."""
    for start in range(0, len(nodes), NODES):
        yield nodes[start : start + NODES], np.minimum(lists(nodes[start : start + NODES]), count)


def stand_ins(structure: Walked, rows: Array) -> Array:
    """The node that holds each row's vector: the row itself, unless it is a twin."""
    twins = structure.twins
    if not len(twins.rows):
        return rows
    among = np.isin(twins.rows, rows)
    nodes = dict(zip(twins.rows[among].tolist(), twins.nodes[among].tolist(), strict=True))
    return np.array([nodes.get(row, row) for row in rows.tolist()])


def closed_up(targets: Array) -> Array:
    """The same matrix, once the empty slots of each list have been moved to its end."""
    empty = targets < 0
    gapped = np.flatnonzero((empty[:, :-1] > empty[:, 1:]).any(axis=1))
    targets[gapped] = np.take_along_axis(targets[gapped], empty[gapped].argsort(axis=1, kind="stable"), 1)
    return targets


def reachable(lists: Lists, count: int, starts: Array) -> Array:
    """For each node, whether edges lead to it from any of the starts."""
    reached, frontier = np.zeros(count + 1, bool), starts  # the last stands for every slot that is no node
    reached[starts] = reached[-1] = True
    while len(frontier):
        found = []
        for _, targets in in_pieces(lists, frontier, count):
            found.append(np.unique(targets[~reached[targets]]))
            reached[found[-1]] = True
        frontier = np.sort(np.concatenate(found))
    return reached[:-1]


def sources_of(lists: Lists, count: int, nodes: Array) -> dict[int, Array]:
    """For each of some nodes, those that have an edge to it."""
    wanted, found = np.zeros(count + 1, bool), []
    wanted[nodes] = True
    for some, targets in in_pieces(lists, np.arange(count, dtype=np.int32), count):
        places, slots = np.divmod(np.flatnonzero(wanted.take(targets, mode="wrap")), targets.shape[1])
        found.append((some[places], targets[places, slots]))
    sources, ends = np.hstack(found)
    order = ends.argsort(kind="stable")
    sources, ends = sources[order], ends[order]
    spans = zip(nodes.tolist(), ends.searchsorted(nodes), ends.searchsorted(nodes, "right"), strict=True)
    return {node: sources[start:stop] for node, start, stop in spans}


def edge_distances(store: Store, sources: Array, targets: Array, job: Job) -> Array:
    """The distance from each source row to each of its target rows. Empty slots get NaN."""
    distances, degree = np.full(targets.shape, np.nan, np.float32), targets.shape[1]
    step = max(1, WINDOW // ((degree + 1) * store.struct.stride))  # what a store on disk reads at a time

    def work(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            some = slice(first, min(stop, first + step))
            rows = np.column_stack((sources[some], targets[some])).astype(np.int32)
            held, rows[rows >= 0] = store.holding(rows[rows >= 0])
            measure_edges(held.struct, scratch().work, rows, len(rows), degree, distances[some])

    job.run(work, len(sources), "Measuring edges", 256)
    return distances
