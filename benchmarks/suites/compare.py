"""The time to compare two graphs of 300,000 nodes with 1,000 queries, the control's build aside."""

import time
from functools import partial

import nearish
from benchmarks.arena import Arena, build, compiled
from benchmarks.report import Report

SETS = ("minilm-384",)
NODES, QUERIES = 300_000, 1000
HASTY = {
    "degree": 48,
    "beam": 48,
    "pool": 96,
    "alpha": 1.2,
    "passes": 1,
}  # as many edges as the study's graphs, built sooner


def run(arena: Arena, report: Report) -> None:
    data = arena.data
    compiled("vamana")
    graph = partial(nearish.build, data.vectors[:NODES], metric=data.metric, kind="vamana", queries=data.queries[-200:])
    a, b = (build(each, partial(graph, precision=each, **HASTY)).index for each in ("float32", "float16"))

    for sample in (None, 1000):
        began = time.perf_counter()
        # Any control that is already built takes as long to compare as this one.
        facts = nearish.compare(a, b, data.queries[:QUERIES], sample=sample, control=a).to_dict()
        seconds = time.perf_counter() - began
        what = f"compare {len(a):,} nodes with {facts['queries']['count']:,} queries"
        what += f" and a sample of {sample:,}" if sample else ""
        report.check(f"{what}, seconds", seconds, most=60, edges=facts["size"]["a"]["edges"])
