"""Adjacency lists in the nodes that both sides share, and the matching of one side's lists with the other's."""

from collections.abc import Callable

import numpy as np

from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.pair import Pair
from nearish.memory import Array

CHUNK = 1024  # lists at a time, so that temporaries stay in cache


class Lists:
    """One graph. `targets` has a list for every node of the pair, in rank order and padded with −1.

    `index` walks it as the textbook does, whatever its kind, and so in the same way with either side's vectors.
    """

    def __init__(self, index: Index, pair: Pair) -> None:
        self.index = index.with_vectors(index)
        self._graph = graph = self.index.graph()
        nodes = pair.nodes_of(graph.ids)
        self._rows = np.zeros(len(pair.ids), np.int64)
        self._rows[nodes] = np.arange(len(nodes))
        self.start = int(nodes[graph.start])
        self.targets = np.full((len(pair.ids), graph.targets.shape[1]), -1, np.int32)
        self.targets[nodes] = np.append(nodes, np.int32(-1))[graph.targets]
        self.degrees = (self.targets >= 0).sum(axis=1)

    def distances(self, nodes: Array) -> Array:
        """The length of each edge in these nodes' lists."""
        return self._graph.distances(self._rows[nodes], threads=1)

    def reachable(self, nodes: Array, start: int) -> Array:
        return np.asarray(self._graph.reachable(int(self._rows[start]))[self._rows[nodes]])


def matched(a: Array, b: Array) -> Array:
    """For each slot in the lists `a`, the slot of the same node in the list of `b` beside it, or −1."""
    width = a.shape[1]
    keys = np.hstack([a, b], dtype=np.int64) << 32
    keys |= np.arange(keys.shape[1])
    keys.sort(axis=1)  # a node's slot in `a` now comes just before its slot in `b`
    nodes, slots = keys >> 32, keys.astype(np.int32)
    twice = (nodes[:, :-1] == nodes[:, 1:]) & (nodes[:, 1:] >= 0) & (slots[:, :-1] < width) & (slots[:, 1:] >= width)
    found = np.full(a.shape, -1, np.int32)
    found[twice.nonzero()[0], slots[:, :-1][twice]] = slots[:, 1:][twice] - width
    return found


def tally(measure: Callable[[slice], dict[str, Array]], count: int, stage: str, job: Job) -> dict[str, Array]:
    """Columns with a value for each of `count` lists, measured a chunk at a time."""
    parts: list[dict[str, Array]] = [{}] * max(1, -(-count // CHUNK))

    def work(start: int, stop: int) -> None:
        for part in range(start, stop):
            parts[part] = measure(slice(part * CHUNK, (part + 1) * CHUNK))

    job.run(work, len(parts), stage, least=1)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def spread(values: Array) -> dict[str, float | None]:
    if not len(values):
        return dict.fromkeys(("mean", "least", "greatest"))
    return {"mean": float(values.mean()), "least": values.min().item(), "greatest": values.max().item()}
