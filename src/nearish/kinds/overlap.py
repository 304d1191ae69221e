"""Dividing rows into overlapping parts that each fit in memory: every row joins its two nearest (as in DiskANN)."""

import math

import numpy as np

from nearish.codecs.space import place
from nearish.kernels.space import Space
from nearish.kinds.base import Materials
from nearish.kinds.partition import Partition
from nearish.memory import Array

FILL = 0.85  # of a part's capacity, on average
BALANCING_ROUNDS = 60
SAMPLE_A_PART = 400


def _nearest_two(costs: Array) -> Array:
    return np.argpartition(costs, 1, axis=1)[:, :2]


def _balancing(products: Array, biases: Array) -> Array:
    """Biases for the centroids that give each about as many of the sample's rows."""
    gaps = np.diff(np.sort(products + biases, axis=1)[:, :3], axis=1)
    for done in range(BALANCING_ROUNDS):
        sizes = np.bincount(_nearest_two(products + biases).ravel(), minlength=len(biases))
        biases = biases + gaps.mean() * np.log((sizes + 1) / (sizes.mean() + 1)).clip(-1, 1) / (1 + done / 20)
    return biases.astype(np.float32)


def overlapping_parts(materials: Materials, space: Space, capacity: int) -> list[Array]:
    """The distinct rows as ascending lists of at most `capacity`."""
    store, nodes = materials.store, materials.training
    count = math.ceil(2 * len(nodes) / (FILL * capacity))
    centroids = Partition.train(materials, space, count, SAMPLE_A_PART).centroids
    sample = place(store, space, nodes[-min(SAMPLE_A_PART * count, materials.sample_size) :])[0]
    biases = _balancing(-2 * sample @ centroids.T, (centroids**2).sum(axis=1))
    pieces: list[list[Array]] = [[] for _ in centroids]
    for window, _ in store.windows(0, materials.job, "Dividing the rows"):
        span = np.arange(window.first, window.count, dtype=np.int32)
        for rows in np.array_split(span[materials.distinct[span] == span], 1 + len(span) * count // 2**22):
            homes = _nearest_two(biases - 2 * place(window, space, rows)[0] @ centroids.T).ravel()
            ends = np.cumsum(np.bincount(homes, minlength=len(pieces)))
            for piece, some in zip(pieces, np.split(rows[np.argsort(homes, kind="stable") // 2], ends), strict=False):
                piece.append(some)
    # A part that is still too large is dealt into several, which its rows' other parts tie together.
    parts = [np.concatenate(piece) for piece in pieces]
    shares = [math.ceil(len(rows) / capacity) for rows in parts]
    return [rows[i::share] for rows, share in zip(parts, shares, strict=True) for i in range(share)]
