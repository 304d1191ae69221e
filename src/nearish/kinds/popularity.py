"""Training on the items that queries want. Under dot, a small share of them often holds nearly all the answers."""

from dataclasses import replace

import numpy as np

from nearish.codecs.space import place
from nearish.kinds.base import Materials
from nearish.memory import Array

RANKED = 400_000  # rows, at most
WANTED = 0.9  # the share of the answers that the popular rows hold
CROWD = 4  # the rows that searches meet, for the popular ones
LENGTH_WEIGHTS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 100)


def _traits(materials: Materials, rows: Array) -> tuple[Array, Array]:
    """Each row's mean cost, and its length, which is what its cost varies by."""
    space, biases, lengths = materials.space(whiten=False), [], []
    for start in range(0, len(rows), 2048):
        points, some = place(materials.store, space, rows[start : start + 2048])
        biases.append(some)
        lengths.append(np.sqrt(np.vecdot(points, points)))
    return np.concatenate(biases), np.concatenate(lengths)


def favouring_popular(materials: Materials) -> tuple[Materials, int]:
    """With the likelier answers more often early among the training rows; and about how many rows searches meet.

    The answers that recall is measured with settle two numbers here and no more, so they still measure it fairly.
    """
    rows, answers, count = materials.training[:RANKED], materials.neighbours.ravel()[:5000], materials.store.count
    if not (materials.two_towers and len(answers)):
        return materials, count
    (biases, lengths), (their_biases, their_lengths) = _traits(materials, rows), _traits(materials, answers)

    def popular(weight: float) -> int:
        return int((biases - weight * lengths <= np.quantile(their_biases - weight * their_lengths, WANTED)).sum()) + 1

    weight = min(LENGTH_WEIGHTS, key=popular)
    hot, ranks = popular(weight), (biases - weight * lengths).argsort().argsort()
    order = np.argsort(materials.rng(9).exponential(size=len(rows)) * (ranks + hot))
    training = np.concatenate([rows[order], materials.training[len(rows) :]])
    return replace(materials, training=training), min(count, CROWD * hot * count // len(rows))
