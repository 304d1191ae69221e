"""A graph's edges as a matrix of targets: reading them, following them and measuring them."""

from functools import singledispatch

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.plans import Plan
from nearish.jobs import Job
from nearish.kernels.scratch import scratch
from nearish.kernels.shortlist import measure_rows
from nearish.kinds.base import Structure
from nearish.kinds.graph import Graph
from nearish.kinds.layered import Layered
from nearish.memory import Array

Walked = Graph | Layered
"""The structures that are graphs."""

DECODED = 256  # sources turned into floats at a time


@singledispatch
def adjacency(structure: Structure) -> Array:
    """A view of each row's targets, with −1 in empty slots. A writer may add targets past `structure.count`."""
    raise TypeError(f"{type(structure).__name__} has no edges")


@adjacency.register
def _(structure: Graph) -> Array:
    return structure.targets


@adjacency.register
def _(structure: Layered) -> Array:
    return structure.layers[0].targets[: structure.count]


def stand_ins(structure: Walked, rows: Array) -> Array:
    """The node that holds each row's vector: the row itself, unless it is a twin."""
    twins, nodes = structure.twins, rows.copy()
    for at in np.flatnonzero(np.isin(twins.rows, rows)):
        nodes[rows == twins.rows[at]] = twins.nodes[at]
    return nodes


def closed_up(targets: Array) -> Array:
    """The same matrix, once the empty slots of each list have been moved to its end."""
    empty = targets < 0
    gapped = np.flatnonzero((empty[:, :-1] > empty[:, 1:]).any(axis=1))
    targets[gapped] = np.take_along_axis(targets[gapped], empty[gapped].argsort(axis=1, kind="stable"), 1)
    return targets


def reachable(targets: Array, starts: Array) -> Array:
    """For each node, whether edges lead to it from any of the starts."""
    reached, frontier = np.zeros(len(targets) + 1, bool), starts  # the last stands for every slot that is no node
    reached[starts] = reached[-1] = True
    while len(frontier):
        met = np.minimum(targets[frontier].ravel(), len(targets))
        frontier = np.unique(met[~reached[met]])
        reached[frontier] = True
    return reached[:-1]


def sources_of(targets: Array, nodes: Array) -> dict[int, Array]:
    """For each of some distinct nodes, those that have an edge to it."""
    wanted = np.zeros(len(targets) + 1, bool)
    wanted[nodes] = True
    sources, slots = wanted[np.minimum(targets, len(targets))].nonzero()
    ends = targets[sources, slots]
    order = ends.argsort(kind="stable")
    sources, ends = sources[order], ends[order]
    spans = zip(nodes.tolist(), ends.searchsorted(nodes), ends.searchsorted(nodes, "right"), strict=True)
    return {node: sources[start:stop] for node, start, stop in spans}


def edge_distances(store: Store, sources: Array, targets: Array, job: Job) -> Array:
    """The distance from each source row to its target rows, which end in −1. Empty slots get NaN."""
    plan, distances = Plan.scoring(store, np.empty(0, np.int32), 1), np.full(targets.shape, np.nan, np.float32)
    degrees, measure = (targets >= 0).sum(axis=1), measure_rows.unchecked
    listed, targets = np.flatnonzero(degrees), np.ascontiguousarray(targets, np.int32)

    def work(start: int, stop: int) -> None:
        memory = scratch(0, plan.arena)
        for first in range(start, stop, DECODED):
            some = listed[first : min(stop, first + DECODED)]
            held, ends = store.holding(np.maximum(targets[some], 0).ravel())
            request = plan.request.replace(stored=held.struct) if store.paged else plan.request
            lists = ends.reshape(len(some), -1), degrees[some].tolist(), store.vectors(sources[some])
            for at, rows, degree, vector in zip(some.tolist(), *lists, strict=True):
                measure(request, memory, vector, rows, degree, distances[at])

    job.run(work, len(listed), "Measuring edges", DECODED)
    return distances
