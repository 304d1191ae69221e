"""The kinds compared on one set of vectors: speed against recall, and time a query against count."""

import tempfile
import time
import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearish.errors import InputError
from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.stages import staged
from nearish.lab.timing import Searcher, by_effort, by_recall, single_speed, speed_at, trial
from nearish.lab.truth import Truth
from nearish.making import build
from nearish.making import open as open_index
from nearish.memory import Array
from nearish.readers import Source

RECALLS = (0.9, 0.95, 0.99, 0.999)
QUERIES = 1000
LEAST_ROWS = 100


def held_out(count: int) -> tuple[Array, Array]:
    """Rows to index and rows to ask, drawn at random."""
    order, asked = np.random.default_rng(0).permutation(count), min(QUERIES, count // 10)
    return np.sort(order[asked:]), order[:asked]


@dataclass(frozen=True, eq=False)
class Workload:
    """Vectors to index, and queries that no index has seen."""

    vectors: Array
    queries: Array
    metric: str
    samples: Array | None = None  # other queries, to build with
    neighbors: Array | None = None

    @classmethod
    def of(cls, source: Source, metric: str, queries: Array | None = None) -> Self:
        """The queries are the ones given, or else the source's own, or else some of its rows, held out."""
        vectors, neighbors = source.vectors, None
        if len(vectors) < LEAST_ROWS:
            raise InputError(f"a benchmark needs at least {LEAST_ROWS} vectors; got {len(vectors)}")
        # An index checks the rows, while their numbers are still the user's.
        checker = build(vectors, metric=metric, kind="exact")
        if queries is None and source.test is not None:
            queries, neighbors = source.test, source.neighbors if metric == source.metric else None
        if queries is None:
            vectors, queries = (vectors[rows] for rows in held_out(len(vectors)))
        if not len(queries):
            raise InputError("a benchmark needs at least one query; got none")
        checker.search(queries[:QUERIES], 1)
        return cls(vectors, np.array(queries[:QUERIES], np.float32), metric, source.queries, neighbors)

    def truth(self, k: int, job: Job) -> Truth:
        if self.neighbors is not None:
            given = self.neighbors[: len(self.queries), :k]
            fits = given.shape == (len(self.queries), k) and given.dtype.kind in "iu"
            if fits and given.min() >= 0 and given.max() < len(self.vectors):
                return Truth(self.vectors, self.queries, self.metric, given.astype(np.int64))
        return Truth.scan(self.vectors, self.queries, self.metric, k, job.progress)

    def build(self, kind: str, job: Job, rows: Array | slice = slice(None)) -> Index:
        return build(
            self.vectors[rows], metric=self.metric, kind=kind, queries=self.samples, progress=staged(kind, job)
        )


@dataclass(frozen=True)
class Curve:
    """One kind's measurements. A point has an `effort`, its `recall`, and queries a second in each mode."""

    kind: str
    build_seconds: float
    bytes_a_vector: float
    memory_a_vector: float  # once saved and opened, when some kinds leave their vectors in the file
    points: list[dict[str, Any]]

    def pairs(self, mode: str) -> list[tuple[float, float]]:
        return [(point["recall"], point[mode]) for point in self.points]

    def speed(self, mode: str, recall: float) -> float | None:
        return speed_at(self.pairs(mode), recall)


def sweep(searcher: Searcher, truth: Truth, job: Job | None = None, stage: str = "") -> list[dict[str, Any]]:
    """Climbs the searcher's last ladder until the recall reaches the last of `RECALLS`."""
    points: list[dict[str, Any]] = []
    ladder = searcher.ladders[-1]
    searcher.batch(truth.queries[:10], ladder[0])  # a first call loads code
    for effort in ladder:
        (job or Job()).report(stage, len(points), len(ladder))
        recall, batch = trial(searcher, truth, effort)
        single = single_speed(searcher, truth.queries, effort)
        points.append({"effort": effort, "recall": recall, "single": single, "batch": batch})
        if recall >= RECALLS[-1]:
            break
    return points


def curve(workload: Workload, truth: Truth, kind: str, job: Job) -> Curve:
    began = time.perf_counter()
    index = workload.build(kind, job)
    seconds = time.perf_counter() - began
    points = sweep(by_effort(index, truth.k), truth, job, f"{kind}: Timing")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows may still have the file mapped
        index.save(path := Path(folder, "bench.nearish"))
        with open_index(path) as opened:
            sizes = opened.info()
    return Curve(kind, seconds, sizes["bytes"] / len(index), sizes["memory_bytes"] / len(index), points)


def memory_bandwidth() -> float:
    """The bytes a second that one thread reads from a buffer too large for the caches."""
    buffer = np.ones(1 << 27, np.int32)
    return buffer.nbytes / min(timeit.repeat(buffer.max, number=1, repeat=3))


@dataclass(frozen=True)
class Scaling:
    """Each kind's seconds a query at each count. `bounds` are the times that memory needs to deliver every row."""

    counts: list[int]
    recall: float
    seconds: dict[str, list[float]]
    bandwidth: float
    bounds: dict[str, list[float]]


def scaling(workload: Workload, kinds: Sequence[str], k: int, recall: float, job: Job) -> Scaling:
    """Times single queries on random subsets, each a third of the next."""
    total, dim = workload.vectors.shape
    counts = [total // 3**step for step in range(5, -1, -1) if total // 3**step >= LEAST_ROWS or not step]
    order = np.random.default_rng(0).permutation(total)
    seconds: dict[str, list[float]] = {kind: [] for kind in kinds}
    for count in counts:
        for kind in kinds:
            searcher = by_recall(workload.build(kind, job, np.sort(order[:count])), k)
            seconds[kind].append(1 / max(single_speed(searcher, workload.queries, recall) for _ in range(2)))
    bandwidth = memory_bandwidth()
    bounds = {
        name: [count * dim * width / bandwidth for count in counts] for name, width in (("float32", 4), ("int8", 1))
    }
    return Scaling(counts, recall, seconds, bandwidth, bounds)
