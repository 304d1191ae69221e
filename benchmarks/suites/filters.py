"""Filtered recall, speed against FAISS with an ID selector, and a different filter on each query."""

import time
from functools import cache
from itertools import product

import numpy as np

import nearish
from benchmarks.arena import Arena
from benchmarks.libraries import PEERS
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import Dataset, K
from nearish.lab.timing import MODES, Searcher, by_recall
from nearish.lab.truth import Truth, nearest

SETS = ("minilm-384",)
RECALL = 0.95
QUERIES = 500
TENANTS = 1000


def rivals(arena: Arena) -> list[str]:
    return arena.peers(["faiss-ivf-sq8", "faiss-hnsw-16", "faiss-hnsw-32"])


def with_selector(arena: Arena, name: str, passing: np.ndarray) -> Searcher:
    """A FAISS index behind a bitmap, whose making is not timed."""
    import faiss

    peer, index = PEERS[name], arena.peer(name).index
    selector = faiss.IDSelectorBitmap(np.packbits(passing, bitorder="little"))
    parameters = cache(lambda setting: peer.parameters(setting, selector))
    return Searcher(
        peer.ladders(arena.data), lambda queries, setting: index.search(queries, K, params=parameters(setting))[1]
    )


def nearest_among(data: Dataset, queries: np.ndarray, passing: np.ndarray) -> np.ndarray:
    return np.flatnonzero(passing)[nearest(data.vectors[passing], queries, data.metric, K)]


def run(arena: Arena, report: Report) -> None:
    data, index, names = arena.data, arena.nearish().index, rivals(arena)
    count, queries, rng = len(data.vectors), data.queries[:QUERIES], np.random.default_rng(0)
    # Low values of `correlated` are one region of the space, which lies far from most queries.
    columns = {
        "random": rng.permutation(count),
        "correlated": np.argsort(np.argsort(-(data.vectors @ data.vectors[rng.integers(count)]))),
        "tenant": rng.permutation(count) % TENANTS,
    }
    index.update(np.arange(count), columns)
    for column, fraction in product(("random", "correlated"), (0.5, 0.1, 0.01, 0.001)):
        limit, label = round(fraction * count), f"{column} {fraction:.1%}, "
        passing = columns[column] < limit
        truth = Truth(data.vectors, queries, data.metric, nearest_among(data, queries, passing))
        ours = by_recall(index, K, where={column: {"$lt": limit}})
        report.promise(label, truth, ours.batch(queries, RECALL), RECALL)
        searchers = {"nearish": ours} | {name: with_selector(arena, name, passing) for name in names}
        speeds = race(searchers, truth, [RECALL], arena.rounds, field=names, winner_only=True)
        report.ratios(speeds, "nearish", names, dict.fromkeys(MODES, 2), label)
    tenants(data, index, columns["tenant"], report)


def first_visits(index: nearish.Index, queries: np.ndarray) -> float:
    """The median seconds of a query for a tenant that has not been asked for before, so that no cache helps."""
    seconds = []
    for tenant, query in enumerate(queries[: TENANTS // 10]):
        began = time.perf_counter()
        index.search(query, K, where={"tenant": tenant}, threads=1)
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def tenants(data: Dataset, index: nearish.Index, tenant: np.ndarray, report: Report) -> None:
    """The same tenants in the whole index and in one a tenth of its size: a pass over all rows would cost tenfold."""
    few = tenant < TENANTS // 10
    small = nearish.build(
        data.vectors[few], metric=data.metric, kind=index.info()["kind"], attributes={"tenant": tenant[few]}
    )
    whole, tenth = first_visits(index, data.queries), first_visits(small, data.queries)
    report.check("a tenant's query, time with 10 times the rows", whole / tenth, most=2, microseconds=whole * 1e6)

    queries = data.queries[:TENANTS]
    neighbors = np.vstack([nearest_among(data, query[None], tenant == each) for each, query in enumerate(queries)])
    began = time.perf_counter()
    found = index.search(queries, K, where=[{"tenant": each} for each in range(len(queries))], threads=1).ids
    report.figures("a tenant a query", batch_qps=round(len(queries) / (time.perf_counter() - began)))
    report.promise("a tenant a query, ", Truth(data.vectors, queries, data.metric, neighbors), found, RECALL)
