"""k-means centroids, which divide the rows into lists and tell a query which lists to probe."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearish.codecs.space import place
from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels import tiles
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


def _squares(points: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", points, points)
    return squares


def _sums(homes: Array, points: Array, count: int) -> Array:
    sums = np.zeros((count, points.shape[1]), np.float32)
    tiles.add_by_home(points, homes, len(points), points.shape[1], sums)
    return sums


@dataclass(frozen=True)
class Partition:
    centroids: Array
    lifts: Array  # under dot, what turns a centroid's squared distance into the mean cost of its list
    dim: int

    @classmethod
    def train(cls, materials: Materials, space: Space, count: int) -> Self:
        store, job = materials.store, materials.job
        rows = materials.training[: min(ROWS_PER_CENTROID * count, max(count, len(materials.training) * 3 // 4))]
        points, biases = place(store, space, rows)
        count = min(count, len(rows))
        centroids, no_lifts, rng = points[:count].copy(), np.zeros(count, np.float32), materials.rng(1)
        for iteration in range(ITERATIONS):
            homes = cls(centroids, no_lifts, store.dim).homes(store, space, rows, Job(job.threads))
            sizes = np.bincount(homes, minlength=count)
            centroids = (_sums(homes, points, count) / np.maximum(sizes, 1)[:, None]).astype(np.float32)
            # A centroid that has next to no rows starts again at a random one, so most often in a crowded list.
            idle = sizes < (len(rows) / count / 8 if iteration < ITERATIONS - 3 else 1)
            centroids[idle] = points[rng.integers(len(rows), size=idle.sum())]
            job.report("Training lists", iteration + 1, ITERATIONS)
        lifts = np.bincount(homes, biases, count) / np.maximum(sizes, 1) - _squares(centroids)
        return cls(centroids, lifts.astype(np.float32) if store.metric == "dot" else no_lifts, store.dim)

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
        return self._tiles(_squares(self.centroids) + self.lifts) if self.lifts.any() else self._by_distance

    def homes(self, store: Store, space: Space, rows: Array, job: Job) -> Array:
        """The list that each row belongs in."""
        rows, homes = rows.astype(np.int32), np.zeros(len(rows), np.int32)
        stride, centroids = query_bytes(space.width, 1, 0, space.width), self._by_distance

        def work(start: int, stop: int) -> None:
            memory = scratch(arena=tiles.GROUP * stride)
            tiles.assign(centroids, store.struct, space, memory, stride, rows[start:stop], stop - start, homes[start:])

        job.run(work, len(rows) if len(self.centroids) > 1 else 0, "Assigning rows to lists", 256)
        return homes

    def over(self, shelves: Shelves) -> tiles.Inverted:
        return tiles.Inverted(lists=shelves.struct, centroids=self._by_cost, lifts=self.lifts)
