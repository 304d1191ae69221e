"""The work of every query on one index, counted by `explain`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearish.index import Index
from nearish.jobs import Job
from nearish.kernels.pages import PAGE
from nearish.lab.compare.pair import Facts
from nearish.lab.compare.queries import Asked, batches
from nearish.memory import Array
from nearish.trace import Trace

COUNTERS = ("expanded", "evaluated", "missing", "page_reads", "bytes_read")


@dataclass(frozen=True)
class Walks:
    measures: dict[str, Array]  # each counter, and "recall", for each query
    traces: list[Trace]

    @classmethod
    def of(cls, index: Index, asked: Asked, effort: Any, start: Any, stage: str, job: Job) -> Self:
        traces: list[Trace] = []
        for some in batches(len(asked), stage, job):
            settings = {"effort": effort, "start": start, "exclude": asked.excluded(some), "misses": False}
            traces += index.explain(asked.vectors[some], asked.k, **settings)
        measures = {name: np.array([getattr(trace, name) for trace in traces]) for name in COUNTERS}
        cached = np.array([trace.cached_pages for trace in traces])  # or work would depend on earlier searches
        measures["page_reads"] += cached
        measures["bytes_read"] += cached * PAGE
        measures["recall"] = asked.recalls([(trace.hits.ids, trace.hits.distances) for trace in traces])
        return cls(measures, traces)

    def facts(self) -> Facts:
        means = {name: float(values.mean()) for name, values in self.measures.items()}
        return means | {"by_query": {name: values.tolist() for name, values in self.measures.items()}}

    def distance_by_hop(self) -> Facts:
        """For the first query, and the mean for as many hops as half of the walks last."""
        paths = [trace.path_distances for trace in self.traces]
        hops = int(np.median([len(each) for each in paths]))
        sums, counts = np.zeros(hops), np.zeros(hops)
        for distances in paths:
            sums[: len(distances)] += distances[:hops]
            counts[: len(distances)] += 1
        return {"first": paths[0].tolist(), "mean": (sums / counts).tolist()}


def _parting_hop(one: Array, other: Array) -> int | None:
    """The first hop at which two paths are not at the same node. The start node is hop 0."""
    common = min(len(one), len(other))
    apart = np.flatnonzero(one[:common] != other[:common])
    if len(apart):
        return int(apart[0])
    return None if len(one) == len(other) else common


def parting(one: Walks, other: Walks) -> Facts:
    hops = [_parting_hop(a.path, b.path) for a, b in zip(one.traces, other.traces, strict=True)]
    parted = [hop for hop in hops if hop is not None]
    return {
        "same_path_share": 1 - len(parted) / len(hops),
        "earliest_hop": min(parted, default=None),
        "median_hop": float(np.median(parted)) if parted else None,
        "by_query": hops,
    }
