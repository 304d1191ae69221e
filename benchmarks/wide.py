"""Time every feature through every way in, at several sizes, and show what grows faster than its job.

    python -m benchmarks.wide [--counts 1e3 1e5 1e6] [--ways command sql http ray]

The vectors are 128-dimensional clusters that no setting was tuned on. Every figure is µs for one unit of the
feature: a query, a row, or the whole call. Builds take most of the time, so the three ways in that build share
out the metrics and precisions. For AVX2 on a machine with AVX-512, see docs/development.md.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import nearish
from benchmarks.makers import DATA
from benchmarks.report import Report
from benchmarks.server import post, send, serving
from nearish.cli import main as command_line

DIM, QUERIES, CHANGED = 128, 500, 200
QUICK = 100_000  # past so many rows, what is slow and is also timed another way is left out
KS = (1, 10, 100, 1000)
FILTERS = {"half": {"lot": {"$lt": 500}}, "1%": {"lot": {"$lt": 10}}}
FIRST_USE = "import sys, nearish; nearish.open(sys.argv[1]).similar(0)"
Timings = Iterator[tuple[str, float]]
Timer = Callable[[Callable[[], object], int], float]


def clusters(count: int, seed: int) -> np.ndarray:
    """Of intrinsic dimension about 20."""
    world, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres, basis = world.standard_normal((200, DIM), np.float32), world.standard_normal((20, DIM), np.float32) / 5
    spread = rng.standard_normal((count, 20), np.float32) @ basis + rng.standard_normal((count, DIM), np.float32) / 10
    return centres[rng.integers(len(centres), size=count)] + spread


def once(call: Callable[[], object], units: int = 1) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) / units


def warm(call: Callable[[], object], units: int = QUERIES) -> float:
    return min(once(call, units), once(call, units))


def each(call: Callable[[Any], object], given: Sequence[Any] | np.ndarray, timer: Timer = warm) -> float:
    """One call for each of the first hundred. With `once`, for calls that must not be repeated."""
    some = list(given[:100])
    return timer(lambda: [call(one) for one in some], len(some))


def searching(index: Any, queries: np.ndarray, label: str = "") -> Timings:
    """What an index and a cluster have in common."""
    for k in KS:
        yield f"{label}search k={k}", each(partial(index.search, k=k), queries)
        yield f"{label}batch k={k}", warm(partial(index.search, queries, k))


def radius_of_fifty(index: Any, queries: np.ndarray) -> float:
    return float(np.median(index.search(queries, 50).distances[:, -1]))


def run(*words: object) -> None:
    """A command in this process, so without Python's start but with the opening of the index."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as notes:
        try:
            command_line(list(map(str, words)))
        except SystemExit as ended:
            if ended.code:
                raise RuntimeError(notes.getvalue()) from ended


def as_table(vectors: np.ndarray, first: int = 0) -> pa.Table:
    ids = np.arange(first, first + len(vectors))
    return pa.table({"id": ids, "v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM), "lot": ids % 1000})


class Scene:
    """One size. `python` comes first: it leaves the index at `path` for the other ways in."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count, self.vectors, self.queries = folder, count, clusters(count, 0), clusters(QUERIES, 1)
        self.path, self.source = folder / "items.nearish", folder / "items.parquet"
        self.dot = {"metric": "dot", "precision": "int8", "queries": clusters(1000, 3)}
        self.fresh = clusters(CHANGED, 2)
        self.radius = 0.0
        pq.write_table(as_table(self.vectors), self.source, compression="none", use_dictionary=False)

    def python(self) -> Timings:
        count, began = self.count, time.perf_counter()
        with nearish.build(self.vectors, metric="cosine", attributes={"lot": np.arange(count) % 1000}) as index:
            yield "build, a row", (time.perf_counter() - began) / count
            yield "save, a row", once(lambda: index.save(self.path), count)
            yield "open, a row", once(lambda: nearish.open(self.path), count)
            self.radius = radius_of_fifty(index, self.queries)
            yield from searching(index, self.queries)
            yield from self._narrowing(index)
            yield from self._examining(index)
            yield from self._changing(index)
        first_use = partial(subprocess.run, [sys.executable, "-c", FIRST_USE, self.path], check=True)
        yield "first use, the process", once(first_use)
        if count > QUICK:
            return
        uncached = os.environ | {"NEARISH_CACHE_DIR": str(self.folder / "cache")}
        yield "first use, compiling", once(partial(first_use, env=uncached, stderr=subprocess.DEVNULL))
        began = time.perf_counter()
        with nearish.build(self.vectors, **self.dot) as index:
            yield "dot int8 build, a row", (time.perf_counter() - began) / count
            yield from searching(index, self.queries, "dot int8 ")

    def _narrowing(self, index: nearish.Index) -> Timings:
        queries, ids = self.queries, list(range(QUERIES))
        lists = np.random.default_rng(0).integers(self.count, size=(QUERIES, 100)).tolist()
        few = [some[:10] for some in lists]
        for name, where in FILTERS.items():
            yield f"filter {name}", each(partial(index.search, where=where), queries)
            yield f"filter {name}, batch", warm(partial(index.search, queries, where=where))
        yield "filter, new each time", each(lambda n: index.search(queries[n], where={"lot": n}), ids, once)
        yield "among 100, new each time", each(lambda n: index.search(queries[n], among=lists[n]), ids, once)
        yield "exclude 10", each(lambda n: index.search(queries[n], exclude=few[n]), ids)
        yield "exclude 10, batch", warm(lambda: index.search(queries, exclude=few))
        yield "range", each(lambda query: index.within(query, self.radius), queries)
        yield "range, batch", warm(lambda: index.within(queries, self.radius))
        yield "similar", each(index.similar, ids)
        yield "similar, batch", warm(lambda: index.similar(ids))
        yield "get", each(index.get, ids)

    def _examining(self, index: nearish.Index) -> Timings:
        queries = self.queries
        yield "explain", each(partial(index.explain, misses=False), queries)
        yield "explain misses", each(index.explain, queries[:10], once)
        yield "compare, a row", once(lambda: nearish.compare(index, index, queries[:100], control=False), self.count)

    def _changing(self, index: nearish.Index) -> Timings:
        yield "add one", each(index.add, self.fresh, once)
        yield "add many, a row", once(lambda: index.add(clusters(CHANGED, 4)), CHANGED)
        yield "update one", each(lambda id: index.update(id, {"lot": 7}), range(100), once)
        yield "remove one", each(index.remove, range(50), once)
        yield (
            "remove one, then search",
            each(lambda id: (index.remove(id), index.search(self.queries[id])), range(50, 100), once),
        )
        yield "search after changes", each(index.search, self.queries)

    def command(self) -> Timings:
        names = ("queries.npy", "hits.parquet", "added.parquet", "other.nearish")
        asked, hits, added, other = (self.folder / name for name in names)
        np.save(asked, self.queries)
        pq.write_table(as_table(self.fresh, self.count), added)
        search = ("search", self.path, asked, "-o", hits)
        sample = ("--sample", 1000) if self.count > QUICK else ()  # Python has timed the pass over every edge
        calls = {f"batch k={k}": (*search, "-k", k) for k in KS} | {
            "filter 1%": (*search, "--where", json.dumps(FILTERS["1%"])),
            "similar": ("search", self.path, "--like", 0),
            "explain misses": ("explain", self.path, asked, "--row", 0),
            "compare": ("compare", self.path, self.path, "--like", 0, "--no-control", *sample),
            "add": ("add", self.path, added),
            "remove": ("remove", self.path, *range(self.count, self.count + 100)),
        }
        for name, words in calls.items():
            yield f"{name}, the call", once(partial(run, *words))
        build = partial(run, "build", self.source, "-o", other, "--metric", "euclidean", "--precision", "float16")
        yield "euclidean float16 build, a row", once(build, self.count)
        with nearish.open(other) as index:
            yield from searching(index, self.queries, "(in Python) euclidean float16 ")
        other.unlink()

    def sql(self) -> Timings:
        import duckdb

        with duckdb.connect() as connection:
            connection.register("questions", as_table(self.queries))
            nearish.sql.register(connection, "items", self.path)

            def batch(call: str) -> float:
                return warm(lambda: connection.sql(f"SELECT sum(distance) FROM questions q, items_{call}").fetchall())

            yield (
                "search k=10",
                each(lambda q: connection.execute("FROM items_search(?)", [q]).fetchall(), self.queries),
            )
            for k in KS:
                yield f"batch k={k}", batch(f"search(v, top_n := {k})")
            yield "filter 1%, batch", batch(f"search(v, filter := '{json.dumps(FILTERS['1%'])}')")
            yield "range, batch", batch(f"within(v, {self.radius})")
            yield "similar, batch", batch("similar(q.id)")
            nearish.sql.unregister(connection, "items")

    def http(self) -> Timings:
        queries, ids = self.queries, range(2 * self.count, 2 * self.count + 100)
        with serving(self.path, "--write") as server, server.connect() as connection:

            def raw(path: str, vectors: np.ndarray) -> bytes:
                return send(connection, path, vectors.tobytes())

            for k in KS:
                yield f"search k={k}", each(partial(raw, f"/search/raw?k={k}"), queries)
                yield f"batch k={k}", warm(partial(raw, f"/search/raw?k={k}&count={QUERIES}", queries))
            filtered = [{"vector": query.tolist(), "where": FILTERS["1%"]} for query in queries]
            yield "filter 1%", each(partial(post, connection, "/search"), filtered)
            yield "similar", each(lambda id: post(connection, "/similar", {"id": id}), range(100))
            yield "add one", each(lambda id: raw(f"/upsert/raw?ids=[{id}]", queries[id % QUERIES]), ids, once)
            yield "remove one", each(lambda id: post(connection, "/remove", {"ids": [id]}), ids[:20], once)

    def ray(self) -> Timings:
        shards, queries = self.folder / "items.shards", self.queries
        build = partial(nearish.cluster.build, self.source, shards, shards=2, **self.dot)
        yield "dot int8 build, a row", once(build, self.count)
        began = time.perf_counter()
        with nearish.cluster.open(shards) as index:
            yield "open, the call", time.perf_counter() - began
            yield from searching(index, queries, "dot int8 ")
            yield "filter 1%, batch", warm(lambda: index.search(queries, where=FILTERS["1%"]))
            yield "range, batch", warm(partial(index.within, queries, radius_of_fifty(index, queries)))
            yield "similar, batch", warm(lambda: index.similar(range(QUERIES)))


def main() -> None:
    ways = ["python", "command", "sql", "http", "ray"]
    parser = argparse.ArgumentParser("python -m benchmarks.wide", description=__doc__)
    parser.add_argument("--counts", nargs="+", type=float, default=[1e3, 1e5, 1e6])
    parser.add_argument("--ways", nargs="*", choices=ways[1:], default=ways[1:], help="besides Python")
    options = parser.parse_args()
    nearish.warmup()
    report, found = Report(DATA / "results.jsonl", misses=[]).about("wide", "clusters-128"), {}
    for count in map(int, options.counts):
        with tempfile.TemporaryDirectory() as folder:
            scene = Scene(Path(folder), count)
            for way in ["python", *options.ways]:
                for feature, seconds in getattr(scene, way)():
                    found.setdefault(f"{way}: {feature}", {})[f"us@{count}"] = 1e6 * seconds
    for name, figures in found.items():
        report.figures(f"{name:<54}", **figures)


if __name__ == "__main__":
    main()
