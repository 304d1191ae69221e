"""Shards on a local Ray against one index in this process: speed, shards visited and recall."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arena import Arena, build
from benchmarks.report import Report
from benchmarks.sets import Dataset, K

SETS = ("minilm-384",)
SHARDS = 8
FILES = 4
RECALL = 0.95
LONE_QUERIES = 300


def written(data: Dataset, folder: Path) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir()
    for number, vectors in enumerate(np.array_split(data.vectors, FILES)):
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), data.dim)
        pq.write_table(pa.table({"vector": column}), folder / f"{number}.parquet", use_dictionary=False)
    return folder


def seconds(index: Any, queries: np.ndarray) -> float:
    began = time.perf_counter()
    index.search(queries, K, recall=RECALL)
    return time.perf_counter() - began


def speeds(index: Any, queries: np.ndarray, rounds: int) -> dict[str, float]:
    """With every core, as the actors have."""
    batch = min(seconds(index, queries) for _ in range(rounds))
    p50, p99 = 1000 * np.quantile([seconds(index, query) for query in queries[:LONE_QUERIES]], [0.5, 0.99])
    return {"p50_ms": float(p50), "p99_ms": float(p99), "batch_qps": round(len(queries) / batch)}


def run(arena: Arena, report: Report) -> None:
    import ray

    from nearish import cluster

    data, local = arena.data, arena.nearish()
    report.figures("one index", **speeds(local.index, data.queries, arena.rounds), **local.figures)
    report.promise("one index, ", data.truth(), local.index.search(data.queries, K, recall=RECALL).ids, RECALL)
    with tempfile.TemporaryDirectory() as folder:
        files, path = written(data, Path(folder, "files")), Path(folder, "index")
        try:
            cluster.runtime.connect()  # outside the build's time
            settings = {"metric": data.metric, "shards": SHARDS, "queries": data.learn}
            built = build(f"{SHARDS} shards", lambda: cluster.build(files, path, **settings))
            with cluster.open(path) as index:
                report.figures(f"{SHARDS} shards", **speeds(index, data.queries, arena.rounds), **built.figures)
                examine(index, data, report)
        finally:
            ray.shutdown()


def examine(index: Any, data: Dataset, report: Report) -> None:
    sizes = [shard["count"] for shard in index.info()["by_shard"]]
    report.check("largest shard over the mean", max(sizes) / np.mean(sizes), most=1.1)
    for k in (1, 10, 100):
        visited = {}
        for asked in (0.9, 0.95, 0.99):
            hits = index.search(data.queries, k, recall=asked)
            report.promise("shards, ", data.truth(k), hits.ids, asked)
            visited[f"at_{asked}"] = float(hits.shards.mean())
        report.figures(f"shards visited, k={k}", **visited)
