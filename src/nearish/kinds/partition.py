"""k-means centroids, which divide the rows into lists and tell a query which lists to probe."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearish.codecs.space import place
from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels import inverted, tiles
from nearish.kernels.lists import Lists
from nearish.kernels.query import query_bytes
from nearish.kernels.scratch import scratch
from nearish.kernels.space import Space
from nearish.kinds.base import Materials
from nearish.kinds.exact import tile_shelves
from nearish.kinds.lists import Shelves
from nearish.memory import Array, aligned

ITERATIONS = 8
ROWS_PER_CENTROID = 64  # to train on
TYPICAL_QUERIES = 256
SPREAD_WEIGHT = 0.3  # a diffuse list's centroid is near many queries that its rows are not
OPTIMISM = 4.0  # deviations below its mean cost that a list's best row is expected at


def _squares(points: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", points, points)
    return squares


def _sums(homes: Array, points: Array, count: int) -> Array:
    sums = np.zeros((count, points.shape[1]), np.float32)
    inverted.add_by_home(points, homes, len(points), points.shape[1], sums)
    return sums


@dataclass(frozen=True)
class Partition:
    centroids: Array
    lifts: Array  # what turns a centroid's squared distance into the best cost expected of its list
    dim: int

    @classmethod
    def train(cls, materials: Materials, space: Space, count: int, rows_each: int = ROWS_PER_CENTROID) -> Self:
        store, job = materials.store, materials.job
        affordable = max(8 * count, materials.workspace.budget / (8 * space.width))
        rows = materials.training[
            : int(min(rows_each * count, affordable, max(count, len(materials.training) * 3 // 4)))
        ]
        points, biases = place(store, space, rows)
        count = min(count, len(rows))
        centroids, no_lifts, rng = points[:count].copy(), np.zeros(count, np.float32), materials.rng(1)
        for iteration in range(ITERATIONS):
            homes = cls(centroids, no_lifts, store.dim).nearest(len(rows), lambda a, b: points[a:b], Job(job.threads))
            sizes = np.bincount(homes, minlength=count)
            centroids = (_sums(homes, points, count) / np.maximum(sizes, 1)[:, None]).astype(np.float32)
            # A centroid that has next to no rows starts again at a random one, so most often in a crowded list.
            idle = sizes < (len(rows) / count / 8 if iteration < ITERATIONS - 3 else 1)
            centroids[idle] = points[rng.integers(len(rows), size=idle.sum())]
            job.report("Training lists", iteration + 1, ITERATIONS)

        def mean(values: Array) -> Array:
            means: Array = np.bincount(homes, values, count) / np.maximum(sizes, 1)
            return means

        spans = [slice(start, start + 4096) for start in range(0, len(rows), 4096)]
        spreads = mean(np.concatenate([_squares(points[span] - centroids[homes[span]]) for span in spans]))
        if store.metric != "dot":
            return cls(centroids, (SPREAD_WEIGHT * spreads).astype(np.float32), store.dim)
        # What matters is a list's best row, so a list whose costs vary more is worth probing sooner (Bruch et al.).
        variances = mean((biases - mean(biases)[homes]) ** 2) + 4 * spreads / store.dim
        lifts = mean(biases) - OPTIMISM * np.sqrt(variances) - _squares(centroids)
        return cls(centroids, lifts.astype(np.float32), store.dim)

    def farthest(self, materials: Materials, space: Space) -> Array:
        """By the number of lists, the `Request.farthest` with which a typical query probes so many."""
        points = place(materials.store, space, materials.training[-TYPICAL_QUERIES:])[0]
        costs = _squares(points)[:, None] - 2 * points @ self.centroids.T + _squares(self.centroids) + self.lifts
        costs = np.sort(np.maximum(costs, 1e-12), axis=1)
        ratios: Array = np.median(costs / costs[:, :1], axis=0) * np.arange(1, costs.shape[1] + 1) ** inverted.CROWDING
        return ratios.astype(np.float32)

    def _tiles(self, biases: Array) -> Lists:
        shelves = tile_shelves(np.zeros_like(self.centroids[:1]), self.dim).enlarged(np.array([len(biases)]))
        shelves.columns["biases"][: len(biases)] = biases
        tiles.encode_centroids(shelves.struct, scratch(), aligned(self.centroids), *self.centroids.shape[::-1])
        return shelves.struct

    @cached_property
    def _by_distance(self) -> Lists:
        return self._tiles(_squares(self.centroids))

    @cached_property
    def _by_cost(self) -> Lists:
        return self._tiles(_squares(self.centroids) + self.lifts)

    def nearest(self, count: int, points: Callable[[int, int], Array], job: Job) -> Array:
        """The nearest centroid of each of `count` points, which are asked for by their span."""
        homes, width = np.zeros(count, np.int32), self.centroids.shape[1]
        stride, centroids = query_bytes(width, 1, 0, width), self._by_distance

        def work(start: int, stop: int) -> None:
            for first in range(start, stop, 256):
                some = points(first, min(stop, first + 256))
                inverted.assign(
                    centroids, scratch(0, tiles.GROUP * stride), stride, some, width, len(some), homes[first:]
                )

        job.run(work, count if len(self.centroids) > 1 else 0, "Assigning rows to lists", 256)
        return homes

    def homes(self, store: Store, space: Space, rows: Array, job: Job) -> Array:
        """The list that each row belongs in."""
        return self.nearest(len(rows), lambda start, stop: place(store, space, rows[start:stop])[0], job)

    def over(self, shelves: Shelves) -> inverted.Inverted:
        return inverted.Inverted(lists=shelves.struct, centroids=self._by_cost)
