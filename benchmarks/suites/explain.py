"""What explaining a search adds to it, and the time to list a graph's edges and to open them again."""

import time
from collections.abc import Callable
from typing import Any

import nearish
from benchmarks.arena import Arena
from benchmarks.report import Report

SETS = ("mpnet-768",)
EFFORT = 48


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def measure(index: nearish.Index, arena: Arena, report: Report) -> None:
    data, kind = arena.data, index.info()["kind"]
    queries = data.queries[:1000]
    calls = {
        "search_us": lambda: [index.search(query, effort=EFFORT) for query in queries],
        "explain_us": lambda: [index.explain(query, effort=EFFORT, misses=False) for query in queries],
        "explain_matrix_us": lambda: index.explain(queries, effort=EFFORT, misses=False),
        "with_misses_us": lambda: index.explain(queries, effort=EFFORT),
    }
    best = {name: min(timed(call)[1] for _ in range(arena.rounds)) * 1e6 / len(queries) for name, call in calls.items()}
    report.check(f"{kind}, microseconds that explain adds", best["explain_us"] - best["search_us"], most=300, **best)

    edges, listing = timed(index.edges)
    _, moving = timed(lambda: index.with_vectors(index))
    _, opening = timed(lambda: nearish.from_edges(edges, data.vectors, metric=data.metric))
    report.figures(kind, edges=len(edges), edges_s=listing, with_vectors_s=moving, from_edges_s=opening)


def run(arena: Arena, report: Report) -> None:
    for kind in arena.kinds(["graph", "vamana"]):
        measure(arena.nearish(kind).index, arena, report)
