"""What the neighbours of typical queries say about the codes that a graph needs."""

from functools import cached_property

import numpy as np

from nearish.codecs.space import place, principal_axes
from nearish.kernels.bytes import LEVELS
from nearish.kernels.space import Space
from nearish.kinds.base import Materials
from nearish.memory import Array, round_up

MOST_EDGE_BITS = 512
TOLERANCE = 0.25  # an estimate's noise that a walk tolerates, times the root of the intrinsic dimension
BLUR = 0.035  # the share of a squared distance between neighbours that bytes may get wrong
BLURRED = 0.1  # and the share of queries that they may get more wrong


class Neighbourhoods:
    """Pairs of rows that are near the same query, as points."""

    def __init__(self, materials: Materials, space: Space) -> None:
        self.metric, self.dim, rows = materials.store.metric, materials.store.dim, materials.neighbours
        self.hardness, self._materials, self.space = materials.hardness, materials, space
        first, second = materials.distinct[rows[:, :-1].ravel()], materials.distinct[rows[:, 1:].ravel()]
        pairs = np.flatnonzero(first != second)[:4000]
        self.points = place(materials.store, space, first[pairs])[0][:, : self.dim]
        self.gaps = place(materials.store, space, second[pairs])[0][:, : self.dim] - self.points
        self.squares = np.maximum((self.gaps**2).sum(axis=1), 1e-30)

    @cached_property
    def axes(self) -> Array:
        """The rows' leading principal axes, as columns."""
        materials = self._materials
        sample = place(materials.store, self.space, materials.training[: materials.sample_size])[0][:, : self.dim]
        return principal_axes(sample, MOST_EDGE_BITS, materials.rng(8))

    def too_fine_for_bytes(self) -> bool:
        if self.metric == "dot" or not len(self.gaps):
            return False
        lengths, steps = np.linalg.norm(self.points, axis=1), np.abs(self.points).max(axis=1) / LEVELS
        error = 2 * np.sqrt(1.25 / 12) * steps * lengths
        # Tables of 6 bits also blur the estimates of edges that are short for their distance from the mean.
        blurred = (error > BLUR * self.squares) | (self.squares < 0.01 * lengths**2)
        return bool(blurred.mean() > BLURRED)

    def typical_length(self) -> float:
        return float(np.median(np.linalg.norm(self.points, axis=1))) if len(self.points) else 1.0

    def _edge_noise(self) -> dict[int, float]:
        """By number of leading axes, the deviation of an edge's estimate relative to its squared length."""
        shares = np.cumsum((self.gaps @ self.axes.astype(np.float32)) ** 2 / self.squares[:, None], axis=1).mean(axis=0)
        noise = {}
        for bits in range(64, min(MOST_EDGE_BITS, self.dim + 63) + 1, 64):
            inside = min(1.0, float(shares[min(bits, len(shares)) - 1]))
            signs = (np.pi / 2 - 1) * inside / bits  # what rounding to signs loses within the axes
            noise[bits] = float(np.sqrt(signs + (1 - inside) ** 2 / max(1, (self.dim - bits) / 2)))
        return noise

    def edge_bits(self) -> int:
        """The fewest sign bits for an edge that keep a walk from straying.

        Past that, more bits only make each hop read more. The harder the data, the less noise a walk tolerates.
        """
        if not len(self.gaps) or self.dim <= 128:
            return round_up(min(self.dim, 128), 64)
        noise, tolerated = self._edge_noise(), TOLERANCE / self.hardness**0.5
        return next((bits for bits in noise if bits >= 128 and noise[bits] <= tolerated), max(noise))
