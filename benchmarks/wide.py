"""Time every feature through every way in, at several sizes, and show what grows faster than its job.

    python -m benchmarks.wide [--counts 1e3 1e5 1e6] [--ways command sql http ray]

The vectors are 128-dimensional clusters that no setting was tuned on. Every figure is seconds for one unit of the
feature: a query, a row, or the whole call. For AVX2 on a machine with AVX-512, see docs/development.md.
"""

import argparse
import contextlib
import io
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import nearish
from benchmarks.makers import DATA
from benchmarks.report import Report
from benchmarks.server import send, serving
from nearish.cli import main as command_line

DIM, QUERIES, CHANGED = 128, 500, 200
KS = (1, 10, 100, 1000)
FILTERS = {"half": {"lot": {"$lt": 500}}, "1%": {"lot": {"$lt": 10}}}
Timings = Iterator[tuple[str, float]]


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


def each(call: Callable[[np.ndarray], object], rows: np.ndarray) -> float:
    return warm(lambda: [call(row) for row in rows[:100]], 100)


def as_table(vectors: np.ndarray, first: int = 0) -> pa.Table:
    ids = np.arange(first, first + len(vectors))
    return pa.table({"id": ids, "v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIM), "lot": ids % 1000})


@dataclass
class Scene:
    """One size: its files, and an index of them at `path`."""

    folder: Path
    vectors: np.ndarray
    queries: np.ndarray
    variants: bool

    @property
    def path(self) -> Path:
        return self.folder / "items.nearish"

    def python(self) -> Timings:
        vectors, queries, count = self.vectors, self.queries, len(self.vectors)
        began = time.perf_counter()
        index = nearish.build(vectors, metric="cosine", attributes={"lot": np.arange(count) % 1000})
        yield "build, a row", (time.perf_counter() - began) / count
        yield "save, a row", once(lambda: index.save(self.path), count)
        yield "open, a row", once(lambda: nearish.open(self.path), count)
        for k in KS:
            yield f"search k={k}", each(lambda query, k=k: index.search(query, k), queries)
            yield f"batch k={k}", warm(lambda k=k: index.search(queries, k))
        for name, where in FILTERS.items():
            yield f"filter {name}", each(lambda query, where=where: index.search(query, where=where), queries)
        yield "filter, new each time", once(lambda: [index.search(queries[0], where={"lot": n}) for n in range(50)], 50)
        radius = float(np.median(index.search(queries, 50).distances[:, -1]))
        yield "range", each(lambda query: index.within(query, radius), queries)
        yield "similar", each(index.similar, np.arange(100))
        yield "explain", each(lambda query: index.explain(query, misses=False), queries)
        yield "explain misses", once(lambda: index.explain(queries[0]))
        yield "compare, a row", once(lambda: nearish.compare(index, index, queries[:100], control=False), count)
        fresh = clusters(2 * CHANGED, 2)
        yield "add one", once(lambda: [index.add(row) for row in fresh[:CHANGED]], CHANGED)
        yield "add many, a row", once(lambda: index.add(fresh[CHANGED:]), CHANGED)
        yield "remove one", once(lambda: [index.remove(id) for id in range(50)], 50)
        yield "search after changes", each(index.search, queries)
        others = [("euclidean", "float16"), ("dot", "int8")] if self.variants else []
        for metric, precision in others:
            began = time.perf_counter()
            other = nearish.build(vectors, metric=metric, precision=precision, queries=clusters(1000, 3))
            yield f"build {metric} {precision}, a row", (time.perf_counter() - began) / count
            yield f"search {metric} {precision}", each(other.search, queries)

    def command(self) -> Timings:
        """In this process, so without Python's start but with the opening of the index."""

        def run(*words: object) -> Callable[[], None]:
            def call() -> None:
                with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
                    command_line(list(map(str, words)))

            return call

        asked, hits, added = (self.folder / name for name in ("queries.npy", "hits.parquet", "added.parquet"))
        np.save(asked, self.queries)
        pq.write_table(as_table(clusters(CHANGED, 2), len(self.vectors)), added)
        for k in KS:
            yield f"batch k={k}, the call", once(run("search", self.path, asked, "-k", k, "-o", hits))
        yield "add, the call", once(run("add", self.path, added))
        yield "remove, the call", once(run("remove", self.path, *range(len(self.vectors), len(self.vectors) + CHANGED)))

    def sql(self) -> Timings:
        import duckdb

        connection = duckdb.connect()
        connection.register("questions", as_table(self.queries))
        nearish.sql.register(connection, "items", self.path)

        def batch(arguments: str) -> float:
            return warm(
                lambda: connection.sql(f"SELECT sum(distance) FROM questions, items_search({arguments})").fetchall()
            )

        for k in KS:
            yield f"batch k={k}", batch(f"v, top_n := {k}")
        yield "filter 1%", batch("""v, filter := '{"lot": {"$lt": 10}}'""")
        yield (
            "search k=10",
            each(lambda query: connection.execute("FROM items_search(?)", [query]).fetchall(), self.queries),
        )

    def http(self) -> Timings:
        with serving(self.path, "--write") as server, server.connect() as connection:
            for k in KS:
                yield (
                    f"search k={k}",
                    each(lambda q, k=k: send(connection, f"/search/raw?k={k}", q.tobytes()), self.queries),
                )
                batch = f"/search/raw?k={k}&count={QUERIES}"
                yield f"batch k={k}", warm(lambda batch=batch: send(connection, batch, self.queries.tobytes()))
            ids = itertools.count(2 * len(self.vectors))
            yield (
                "add one",
                each(lambda q: send(connection, f"/upsert/raw?ids=[{next(ids)}]", q.tobytes()), self.queries),
            )

    def ray(self) -> Timings:
        source, shards = self.folder / "items.parquet", self.folder / "items.shards"
        pq.write_table(as_table(self.vectors), source)
        yield (
            "build, a row",
            once(lambda: nearish.cluster.build(source, shards, metric="cosine", shards=2), len(self.vectors)),
        )
        with nearish.cluster.open(shards) as index:
            yield "search k=10", each(index.search, self.queries)
            for k in KS:
                yield f"batch k={k}", warm(lambda k=k: index.search(self.queries, k))
            yield "filter 1%", warm(lambda: index.search(self.queries, where=FILTERS["1%"]))


def main() -> None:
    ways = ["python", "command", "sql", "http", "ray"]
    parser = argparse.ArgumentParser("python -m benchmarks.wide", description=__doc__)
    parser.add_argument("--counts", nargs="+", type=float, default=[1e3, 1e5, 1e6])
    parser.add_argument("--ways", nargs="+", choices=ways[1:], default=ways[1:], help="besides Python")
    parser.add_argument("--one-metric", action="store_true", help="build with cosine at float32 alone")
    options = parser.parse_args()
    nearish.warmup()
    report, found = Report(DATA / "results.jsonl", misses=[]).about("wide", "clusters-128"), {}
    for count in map(int, options.counts):
        with tempfile.TemporaryDirectory() as folder:
            scene = Scene(Path(folder), clusters(count, 0), clusters(QUERIES, 1), not options.one_metric)
            for way in ["python", *options.ways]:
                for feature, seconds in getattr(scene, way)():
                    found.setdefault(f"{way}: {feature}", {})[f"us@{count}"] = 1e6 * seconds
    for name, figures in found.items():
        report.figures(f"{name:<42}", **figures)


if __name__ == "__main__":
    main()
