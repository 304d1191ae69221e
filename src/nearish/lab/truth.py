"""True neighbours and recall, in float64 NumPy, so that the judge shares no code with what it judges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearish.jobs import Progress
from nearish.memory import Array

BLOCK_VALUES = 1 << 22  # the size of any temporary matrix: 32 MB
TIE = 1e-6  # distances this close, relatively, differ only by float32 rounding


def _widened(vectors: Array, metric: str) -> Array:
    wide = np.array(vectors, np.float64)
    if metric == "cosine":
        wide /= np.linalg.norm(wide, axis=-1, keepdims=True)
    return wide


def distances(vectors: Array, queries: Array, metric: str) -> Array:
    """The distance from each vector to the query in the same position."""
    vectors, queries = _widened(vectors, metric), _widened(queries, metric)
    if metric == "euclidean":
        return np.asarray(np.linalg.norm(vectors - queries, axis=-1))
    return np.asarray(float(metric == "cosine") - (vectors * queries).sum(axis=-1))


def nearest(vectors: Array, queries: Array, metric: str, k: int, progress: Progress | None = None) -> Array:
    """The rows of each query's k nearest vectors, nearest first, by a full scan."""
    queries = _widened(queries, metric)
    rows, costs = np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0))
    step = max(k, BLOCK_VALUES // max(queries.shape))
    for start in range(0, len(vectors), step):
        block = _widened(vectors[start : start + step], metric)
        block_costs = -queries @ block.T
        if metric == "euclidean":
            block_costs += np.einsum("ij,ij->i", block, block) / 2
        top = np.argpartition(block_costs, min(k, len(block)) - 1, axis=1)[:, :k]
        rows = np.hstack([rows, top + start])
        costs = np.hstack([costs, np.take_along_axis(block_costs, top, 1)])
        best = np.argsort(costs, axis=1, kind="stable")[:, :k]
        rows, costs = np.take_along_axis(rows, best, 1), np.take_along_axis(costs, best, 1)
        if progress:
            progress("Finding the true neighbours", start + len(block), len(vectors))
    return rows


@dataclass(frozen=True, eq=False)
class Truth:
    """Queries with the rows of their true k nearest vectors."""

    vectors: Array
    queries: Array
    metric: str
    neighbors: Array

    @classmethod
    def scan(cls, vectors: Array, queries: Array, metric: str, k: int, progress: Progress | None = None) -> Self:
        return cls(vectors, queries, metric, nearest(vectors, queries, metric, k, progress))

    @property
    def k(self) -> int:
        return int(self.neighbors.shape[1])

    def first(self, count: int) -> Self:
        return replace(self, queries=self.queries[:count], neighbors=self.neighbors[:count])

    @cached_property
    def _radii(self) -> Array:
        return distances(self.vectors[self.neighbors[:, -1]], self.queries, self.metric)

    def recalls(self, found: Any) -> Array:
        """Each query's recall@k. A row tied with the k-th true one is a hit; padding and repeats are not."""
        rows = np.sort(np.asarray(found).astype(np.int64).reshape(len(self.queries), -1), axis=1)
        valid = (rows >= 0) & (rows < len(self.vectors)) & (np.diff(rows, axis=1, prepend=-1) != 0)
        offsets = np.arange(len(rows))[:, None] * len(self.vectors)  # a range of its own for each query's rows
        hits = valid & np.isin(rows + offsets, self.neighbors + offsets, kind="sort")
        doubtful = np.argwhere(valid & ~hits)
        step = max(1, BLOCK_VALUES // self.queries.shape[1])
        for start in range(0, len(doubtful), step):
            query, rank = doubtful[start : start + step].T
            away = distances(self.vectors[rows[query, rank]], self.queries[query], self.metric)
            hits[query, rank] = np.isclose(away, self._radii[query], rtol=TIE, atol=1e-14)
        return np.asarray(hits.sum(axis=1) / self.k)

    def recall(self, found: Any) -> float:
        return float(self.recalls(found).mean())
