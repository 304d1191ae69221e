"""The true neighbours that traced searches missed, and the reason for each."""

from typing import NamedTuple

import numpy as np

from nearish.engine.topology import Walked, adjacency, reachable, sources_of, stand_ins
from nearish.engine.tracing import Attempt, Traced, Tracer, found_only
from nearish.memory import Array


class Lost(NamedTuple):
    row: int
    rank: int  # among the true neighbours, from 1
    distance: float
    reason: str
    sources: int = 0  # for a node that was not reached: the nodes that have an edge to it,
    nearest: int = -1  # the one of them that is nearest to the query,
    nearest_distance: float = 0.0  # and how near that is


def _absent(found: Traced, rows: Array, distances: Array) -> list[Lost]:
    """A row that was found in place of a true neighbour at the same distance is as good."""
    rows, distances = found_only(rows, distances)
    count = len(rows) - int(np.count_nonzero(found.distances <= distances[-1])) if len(rows) else 0
    if count <= 0:
        return []
    places = np.flatnonzero(~np.isin(rows, found.rows))[:count].tolist()
    return [Lost(int(rows[at]), at + 1, float(distances[at]), "misjudged") for at in places]


class _Walks:
    """Why walks missed some rows. It takes one pass over the edges for all of them."""

    def __init__(self, tracer: Tracer, structure: Walked, rows: Array) -> None:
        rows = rows[rows < structure.count]
        self._tracer, self._graph, nodes = tracer, (adjacency(structure), structure.count), stand_ins(structure, rows)
        self._nodes = dict(zip(rows.tolist(), nodes.tolist(), strict=True))
        self._sources = sources_of(*self._graph, nodes)
        self._reached: dict[bytes, Array] = {}  # by the entries, and only the latest: each has a flag for every node

    def _leads_to(self, node: int, walk: Attempt) -> bool:
        entries = walk.visit.entries
        if (key := entries.tobytes()) not in self._reached:
            self._reached = {key: reachable(*self._graph, entries)}
        return bool(self._reached[key][node])

    def explained(self, lost: Lost, walk: Attempt, query: Array) -> Lost:
        if lost.row not in self._nodes:  # it came after the graph, and a scan of signatures considered it
            return lost
        node = self._nodes[lost.row]
        sources = self._sources[node]
        if node in walk.visit.met:
            return lost
        if not len(sources):
            return lost._replace(reason="no_edge_in")
        assert walk.plan
        near = np.isin(sources, walk.visit.met).any()  # which spares following every edge
        apart = self._tracer.distances(walk.plan, query, sources)
        return lost._replace(
            reason="not_reached" if near or self._leads_to(node, walk) else "unreachable",
            sources=len(sources),
            nearest=int(sources[apart.argmin()]),
            nearest_distance=float(apart.min()),
        )


def misses(tracer: Tracer, queries: Array, traces: list[Traced], rows: Array, distances: Array) -> list[list[Lost]]:
    """For each query, given its true nearest rows and their distances."""
    absent = list(map(_absent, traces, rows, distances))
    lasts = [traced.attempts[-1] for traced in traces]
    walked = [lost.row for last, some in zip(lasts, absent, strict=True) if len(last.visit.path) for lost in some]
    structure = tracer.structure
    walks = _Walks(tracer, structure, np.unique(walked)) if walked and isinstance(structure, Walked) else None
    for number, (query, last, some) in enumerate(zip(queries, lasts, absent, strict=True)):
        if walks and len(last.visit.path):
            some[:] = [walks.explained(lost, last, query) for lost in some]
        elif some and last.plan:
            seen = tracer.candidates(last.plan, query, number, np.array([lost.row for lost in some]))
            some[:] = [
                lost if candidate else lost._replace(reason=last.visit.passed_over)
                for lost, candidate in zip(some, seen, strict=True)
            ]
    return absent
