"""Candidates for each node's edges, without a graph to search (after PiPNN, Rubel et al.).

The points are carved into small leaves that overlap: each goes to its nearest few of some random leaders, and each
leader's share is carved again. A point's candidates are its nearest few in each of its leaves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearish.jobs import Job
from nearish.kernels.leaves import MOST, Cloud, arena_bytes, join_leaves, nearest_leaders
from nearish.kernels.scratch import Scratch, scratch
from nearish.memory import Array

FEW = 256  # nodes that are all each other's candidates
DEEPEST = 6  # points that leaders have not told apart by then are divided as they come


class Carving(NamedTuple):
    fanouts: tuple[int, int]  # the leaders that a point goes to at first, and then within each of their shares
    leaf: int  # the mean size that leaves are cut to. Those over twice as large are carved again.
    nearest: int  # candidates from each leaf

    @property
    def width(self) -> int:
        return self.fanouts[0] * self.fanouts[1] * self.nearest


def carving(hardness: float, count: int, degree: int) -> Carving:
    """The harder the data, the fewer of a point's neighbours share any one leaf with it, and the more it needs."""
    fanouts, nearest = ((5, 2), 16) if hardness < 10 else ((8, 3), 6) if hardness < 20 else ((12, 4), 4)
    leaf = int(np.clip(count**0.5 / 2, 32, 256))
    return Carving(fanouts, leaf, min(32, nearest * degree // 32))


class _Shares(NamedTuple):
    """Groups of rows, one after another. Each row comes with the slot that its candidates from that group go in."""

    rows: Array
    slots: Array
    sizes: Array


@dataclass(frozen=True)
class _Carver:
    cloud: Cloud
    how: Carving
    found: Array

    def _scratch(self) -> Scratch:
        return scratch(0, arena_bytes(self.cloud.width))

    def divide(self, rows: Array, slots: Array, leaders: Array, fanout: int, job: Job) -> _Shares:
        homes = np.empty((len(rows), fanout), np.int32)

        def work(start: int, stop: int) -> None:
            some, memory = rows[start:stop], self._scratch()
            nearest_leaders.unchecked(self.cloud, memory, leaders, len(leaders), some, len(some), fanout, homes[start:])

        job.run(work, len(rows), least=4 * MOST)
        flat = homes.ravel().astype(np.int16)  # which sorts by radix. Any −1 comes first, and is dropped.
        sizes = np.bincount(flat + 1)
        whose, turn = np.divmod(np.argsort(flat, kind="stable")[sizes[0] :], fanout)
        return _Shares(rows[whose], slots[whose] * fanout + turn, sizes[1:])

    def carve(self, rows: Array, slots: Array, depth: int, rng: np.random.Generator) -> None:
        fanout, leaf = self.how.fanouts[1] if depth == 1 else 1, self.how.leaf
        if len(rows) <= leaf * fanout or depth > DEEPEST:
            shares = _Shares(rows, slots * fanout, np.diff(np.r_[: len(rows) : leaf * fanout, len(rows)]))
            large = np.zeros(len(shares.sizes), bool)
        else:
            leaders = rng.choice(rows, min(MOST, len(rows) * fanout // leaf + 1), replace=False)
            shares = self.divide(rows, slots, leaders, fanout, Job(1))
            large = shares.sizes > 2 * leaf
        small = ~large & (shares.sizes > 1)
        kept, ends = np.repeat(small, shares.sizes), np.cumsum(shares.sizes[small])
        given = shares.rows[kept], shares.slots[kept], ends, len(ends)
        join_leaves.unchecked(self.cloud, self._scratch(), *given, self.how.nearest, self.found)
        for size, end in zip(shares.sizes[large], np.cumsum(shares.sizes)[large], strict=True):
            self.carve(shares.rows[end - size : end], shares.slots[end - size : end], depth + 1, rng)


def candidates(points: Array, nodes: Array, how: Carving, job: Job, stage: str) -> tuple[Array, Array]:
    """For each node, some that are near it, with repeats and −1 among them; and a number that near ones share."""
    if len(nodes) <= FEW:
        return np.tile(nodes, (len(nodes), 1)), np.zeros(len(nodes), np.int16)
    cloud = Cloud(points=points[0], stride=points.strides[0] // 4, width=points.shape[1])
    carver, fanout = _Carver(cloud, how, np.full((len(nodes), how.width), -1, np.int32)), how.fanouts[0]
    count = int(min(MOST, 2 * len(nodes) ** 0.5, fanout * len(nodes) // (3 * how.leaf) + 1))
    leaders = np.random.default_rng(0).choice(nodes, count, replace=False)
    shares = carver.divide(nodes, np.arange(len(nodes)), leaders, fanout, job)
    ends = np.cumsum(shares.sizes)

    def work(first: int, last: int) -> None:
        for share in range(first, last):
            span = slice(ends[share] - shares.sizes[share], ends[share])
            carver.carve(shares.rows[span], shares.slots[span], 1, np.random.default_rng(share))

    job.run(work, len(ends), stage, 1)
    regions, firsts = np.zeros(len(nodes), np.int16), np.flatnonzero(shares.slots % fanout == 0)
    regions[shares.slots[firsts] // fanout] = np.searchsorted(ends, firsts, "right")
    return carver.found, regions
