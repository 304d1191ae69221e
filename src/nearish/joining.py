"""The nearest neighbours of every vector in a set, as clustering, layouts and the search for duplicates need them."""

import math
from typing import Any

import numpy as np

from nearish.engine import Settings
from nearish.engine.join import MOST_K, self_join
from nearish.engine.settings import checked_number
from nearish.hits import Hits
from nearish.inputs import as_source, job_for
from nearish.jobs import Progress
from nearish.kernels.scratch import MAX_K
from nearish.kinds.base import Option
from nearish.making import build
from nearish.starting import empty_snapshot, first_catalog

SCANNED = 10_000  # up to this many vectors, all pairs take no longer
SUREST = 0.995  # the recall past which a sample that could vouch for it costs too much


def join(
    vectors: Any,
    k: int = 10,
    *,
    metric: str,
    recall: float = 0.95,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | bool | None = None,
) -> Hits:
    """For each of `vectors` in order, the `k` nearest others, at a mean recall of at least `recall`.

    It gives what `similar` would for every item of an index, several times sooner than building one.
    """
    source, k = as_source(vectors), checked_number("k", k, Option(1, math.inf))
    catalog = first_catalog(source, None, None)
    empty = empty_snapshot(Settings(source.vectors.shape[1], metric, recall=recall, seed=seed), None)
    empty.check(source.vectors)
    few = catalog.rows <= SCANNED
    if not (few or metric == "dot" or k > MOST_K or recall > SUREST):
        with job_for(threads, progress) as job:
            found = self_join(empty.store.appended(source.vectors, job).zoomed(), k, recall, seed, job)
        if found:
            return Hits(catalog.ids_of(found[0]), found[1], found[0], catalog)
    settings: dict[str, Any] = {"recall": recall, "seed": seed, "max_k": min(k + 1, MAX_K), "progress": progress}
    # The vectors alone: a file's sample queries would have the recall measured for queries that never come.
    with build(source.vectors, metric=metric, kind="exact" if few else "auto", threads=threads, **settings) as index:
        hits = index.similar(np.arange(catalog.rows), k, threads=threads)
    return Hits(catalog.ids_of(hits.ids), hits.distances, hits.ids, catalog)
