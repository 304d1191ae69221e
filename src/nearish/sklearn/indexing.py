"""The transformer's index. It gets about as many queries as samples, so its build counts as much as its searches."""

import math
from typing import Any

import numpy as np

import nearish
from nearish.memory import Array

SCANNED = 15_000  # up to this many samples, all pairs take less time than training and measuring lists
LISTED = 750_000  # a search of lists slows as they fill, and from about here a graph repays its build
LIST_ROWS = 300  # longer lists cost the searches more than they save in training
MEASURING = 200  # the fewest sample queries that an index measures itself with alone


def quickest_index(samples: Array, recall: float, seed: int, **settings: Any) -> nearish.Index:
    """An index of the samples by row, of the kind that is quickest to build and then search for each."""
    count = len(samples)
    if recall == 1 or not SCANNED < count <= LISTED:
        kind = "exact" if recall == 1 or count <= SCANNED else "auto"
        return nearish.build(samples, kind=kind, recall=recall, seed=seed, **settings)
    # Left alone, an index measures its recall with thousands of rows, which takes longer than the searches. A few
    # hundred cost a slightly wider margin. They join the index afterwards, so they stand for unseen samples too.
    held = np.random.default_rng(seed).choice(count, max(MEASURING, math.isqrt(count)), replace=False)
    lists = max(math.isqrt(count), count // LIST_ROWS)  # fewer than usual: training costs the square of this
    rest = np.delete(np.arange(count), held)
    index = nearish.build(
        samples[rest], ids=rest, queries=samples[held], kind="ivf", lists=lists, recall=recall, seed=seed, **settings
    )
    index.add(samples[held], held)
    return index
