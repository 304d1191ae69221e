"""The partition: many small k-means cells, laid on a line with neighbours together, and the line cut into shards.

One centroid a shard would route poorly and balance worse. Cuts fall at equal numbers of rows whatever the data: a
cell that a cut passes through, even one of identical rows, belongs to the shards on both sides.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from nearish.codecs.space import directions, principal_axes
from nearish.kinds.partition import OPTIMISM, SPREAD_WEIGHT
from nearish.memory import Array

ITERATIONS = 8
ROWS_PER_CELL = 16  # the least to train on
TEMPERATURE = 0.12  # the rise in cost, relative to the best cell's, that cuts a cell's vote by a factor of e
EQUAL_LENGTHS = 1.02  # items whose lengths differ by less rank under dot as under cosine
ROUNDING = 1e-5  # of a squared distance in float32, relative to the squared length
BLOCK_VALUES = 1 << 22  # the size of a temporary matrix


def cells_for(shards: int) -> int:
    """More cells route better, and every query is compared with each."""
    return max(512, min(64 * shards, 4096), 8 * shards)


def squared_distances(points: Array, others: Array, squares: Array) -> Iterator[Array]:
    """From each point to each of `others`, whose squared lengths are `squares`, some points at a time."""
    step = max(1, BLOCK_VALUES // len(others))
    for start in range(0, len(points), step):
        some = points[start : start + step]
        table = (-2 * some) @ others.T
        table += squares
        table += np.vecdot(some, some)[:, None]
        yield table


def _nearest(points: Array, centroids: Array) -> Array:
    tables = squared_distances(points, centroids, np.vecdot(centroids, centroids))
    return np.concatenate([table.argmin(axis=1) for table in tables])


def _kmeans(points: Array, count: int, rng: np.random.Generator) -> Array:
    centroids = points[rng.choice(len(points), count, replace=False)]
    for _ in range(ITERATIONS):
        homes = _nearest(points, centroids)
        order = homes.argsort()
        used, starts = np.unique(homes[order], return_index=True)
        centroids = points[rng.choice(len(points), count, replace=False)]  # where a cell without rows starts again
        centroids[used] = [points[rows].mean(axis=0) for rows in np.split(order, starts[1:])]
    return _distinct(centroids)


def _distinct(centroids: Array) -> Array:
    """One of each set of centroids that only rounding tells apart: their rows would go to any of them by chance."""
    squares = np.vecdot(centroids, centroids)
    firsts = [
        (table <= ROUNDING * squares).argmax(axis=1) for table in squared_distances(centroids, centroids, squares)
    ]
    distinct: Array = centroids[np.unique(np.concatenate(firsts))]
    return distinct


def _line(centroids: Array, sizes: Array, shards: int, rng: np.random.Generator) -> Array:
    """An order of the cells, by halving them with balanced 2-means until each part is one shard."""
    if shards == 1 or len(sizes) < 2:
        return np.arange(len(sizes))
    weighted = (centroids - np.average(centroids, 0, sizes)) * np.sqrt(sizes)[:, None]
    axis, first = principal_axes(weighted, 1, rng)[:, 0], shards // 2
    for _ in range(ITERATIONS):
        order = np.argsort(centroids @ axis)
        cut = np.clip(np.searchsorted(sizes[order].cumsum(), sizes.sum() * first / shards), 1, len(sizes) - 1)
        low, high = order[:cut], order[cut:]
        axis = np.average(centroids[high], 0, sizes[high]) - np.average(centroids[low], 0, sizes[low])
    halves = ((low, first), (high, shards - first))
    return np.concatenate([half[_line(centroids[half], sizes[half], count, rng)] for half, count in halves])


@dataclass(frozen=True)
class Cells:
    geometry: str  # the metric that rows are placed and queries routed by
    centre: Array
    scale: float
    centroids: Array
    spreads: Array  # the mean squared distance of each cell's rows from its centroid
    bounds: Array  # the line is as long as there are shards, and cell i covers bounds[i] to bounds[i + 1]
    shards: Array  # the stretches of the line that have rows

    @classmethod
    def train(cls, sample: Array, metric: str, shards: int, rng: np.random.Generator) -> Self:
        lengths = np.linalg.norm(sample, axis=1)
        geometry = "cosine" if metric == "dot" and lengths.max() < EQUAL_LENGTHS * lengths.min() else metric
        points = directions(sample) if geometry == "cosine" else sample
        centre = points.mean(axis=0)
        scale = 1 / max(float(np.abs(points - centre).max()) or 1.0, 1e-30)
        points = (points - centre) * scale
        centroids = _kmeans(points, max(1, min(cells_for(shards), len(points) // ROWS_PER_CELL)), rng)
        used, homes, sizes = np.unique(_nearest(points, centroids), return_inverse=True, return_counts=True)
        centroids = centroids[used]
        points -= centroids[homes]
        spreads = (np.bincount(homes, np.vecdot(points, points)) / sizes).astype(np.float32)
        order = _line(centroids, sizes, shards, rng)
        bounds = np.append(0, sizes[order].cumsum()) * shards / len(points)
        return cls(geometry, centre, scale, centroids[order], spreads[order], bounds, np.arange(shards))

    def keeping(self, shards: Array) -> Self:
        return replace(self, shards=shards)

    def _points(self, vectors: Array) -> Array:
        points: Array = ((directions(vectors) if self.geometry == "cosine" else vectors) - self.centre) * self.scale
        return points

    def homes(self, vectors: Array, rng: np.random.Generator) -> Array:
        """The shard of each row."""
        cells = _nearest(self._points(vectors), self.centroids)
        places: Array = rng.uniform(self.bounds[cells], self.bounds[cells + 1]).astype(np.int64)
        return places.clip(max=self.shards[-1])

    @cached_property
    def _lifted_squares(self) -> Array:
        squares: Array = np.vecdot(self.centroids, self.centroids) + SPREAD_WEIGHT * self.spreads
        return squares

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        """The cells of each shard in turn, and where each shard's begin."""
        spans = [
            np.arange(np.searchsorted(self.bounds, low, "right") - 1, np.searchsorted(self.bounds, high))
            for low, high in pairwise(range(self.shards[-1] + 2))
        ]
        spans = [spans[shard] for shard in self.shards]
        return np.concatenate(spans), np.cumsum([0, *map(len, spans[:-1])])

    def _costs(self, queries: Array) -> Iterator[tuple[Array, Array, Array | float]]:
        """Some queries at a time: each cell's cost, the least of those, and the unit that they differ by."""
        if self.geometry != "dot":
            for costs in squared_distances(self._points(queries), self.centroids, self._lifted_squares):
                best = costs.min(axis=1, keepdims=True)
                yield costs, best, np.maximum(best, 1e-12)  # the farther a query is, the wider its neighbours lie
            return
        hopes, step = OPTIMISM * np.sqrt(self.spreads / len(self.centre)), max(1, BLOCK_VALUES // len(self.spreads))
        for start in range(0, len(queries), step):
            costs = -directions(queries[start : start + step]) @ self.centroids.T - hopes
            yield costs, costs.min(axis=1, keepdims=True), max(float(hopes.mean()), 1e-12)

    def gaps(self, queries: Array) -> tuple[Array, Array]:
        """How unlikely each shard is to hold each query's neighbours, from 0, and the cost of the query's best cell.

        Every cell votes for its shard, the near ones most. That needs fewer visits than going by the best cell alone.
        """
        (cells, starts), gaps, bests = self._members, [], []
        for costs, best, unit in self._costs(queries):
            votes = np.exp(np.maximum((best - costs) / (TEMPERATURE * unit), -60))  # clear of underflow
            shares = np.add.reduceat(votes[:, cells], starts, axis=1)
            likeliest = shares == shares.max(axis=1, keepdims=True)
            gaps.append(np.where(likeliest, 0, np.log(shares.sum(axis=1, keepdims=True) / shares)))
            bests.append(best[:, 0])
        return np.concatenate(gaps), np.concatenate(bests)
