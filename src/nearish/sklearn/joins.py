"""Joining samples with themselves. Each is searched for only once, so the build counts as much as the searches."""

import math
from typing import Any

import numpy as np

import nearish
from nearish.memory import Array

SCANNED = 15_000  # up to this many samples, all pairs take less time than training and measuring lists
LISTED = 750_000  # a search of lists slows as they fill, and from about here a graph repays its build
LIST_ROWS = 300  # longer lists cost the searches more than they save in training
MEASURING = 200  # the fewest sample queries that an index measures itself with alone
BLOCK = 1 << 16  # values in a temporary array


def quickest_index(samples: Array, recall: float, seed: int, **settings: Any) -> nearish.Index:
    """An index of the samples by row, of the kind that is quickest to build and then search for each."""
    count = len(samples)
    if recall == 1 or not SCANNED < count <= LISTED:
        kind = "exact" if recall == 1 or count <= SCANNED else "auto"
        return nearish.build(samples, kind=kind, recall=recall, seed=seed, **settings)
    # Left alone, an index measures its recall with thousands of rows, which takes longer than the join. A few hundred
    # cost a slightly wider margin. They join the index afterwards, so that they stand for unseen samples too.
    held = np.random.default_rng(seed).choice(count, max(MEASURING, math.isqrt(count)), replace=False)
    lists = max(math.isqrt(count), count // LIST_ROWS)  # fewer than usual: training costs the square of this
    rest = np.delete(np.arange(count), held)
    index = nearish.build(
        samples[rest], ids=rest, queries=samples[held], kind="ivf", lists=lists, recall=recall, seed=seed, **settings
    )
    index.add(samples[held], held)
    return index


def complete(distances: Array, neighbors: Array) -> None:
    """Improve a join in place with what is known for free: each sample is at 0 from itself, and distance is mutual.

    If a found b, then b has a at the same distance. That recovers about a quarter of what the searches missed.
    """
    count, k = neighbors.shape
    own = np.arange(count)
    finders, places = np.nonzero(distances < distances[:, -1][neighbors])
    rows, offers = np.append(own, neighbors[finders, places]), np.append(own, finders)
    apart = np.append(np.zeros(count, np.float32), distances[finders, places])
    news = np.empty(len(rows), bool)
    for start in range(0, len(rows), step := 1 + BLOCK // k):
        some = slice(start, start + step)
        news[some] = (neighbors[rows[some]] != offers[some, None]).all(axis=1)
    rows, offers, apart = rows[news], offers[news], apart[news]

    while len(rows):  # each round, a row trades its farthest neighbour for one of its offers
        changed, firsts = np.unique(rows, return_index=True)
        longer = np.column_stack([apart[firsts], distances[changed]])
        order = longer.argsort(axis=1, kind="stable")[:, :k]
        distances[changed] = np.take_along_axis(longer, order, 1)
        neighbors[changed] = np.take_along_axis(np.column_stack([offers[firsts], neighbors[changed]]), order, 1)
        left = apart < distances[rows, -1]
        left[firsts] = False
        rows, offers, apart = rows[left], offers[left], apart[left]
    distances[np.arange(k) <= (neighbors == own[:, None]).argmax(axis=1)[:, None]] = 0  # whatever the rounding
