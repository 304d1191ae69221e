"""The queries of a comparison as each side sees them, and their true neighbours there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearish.errors import InputError
from nearish.index import Index
from nearish.inputs import as_matrix, as_queries
from nearish.jobs import Job
from nearish.lab.compare.pair import SIDES, Pair
from nearish.lab.truth import TIE
from nearish.memory import Array

DRAWN = 1000  # stored items that serve as queries when none are given
BATCH = 1000  # queries between two reports of progress


def batches(count: int, stage: str, job: Job) -> Iterator[slice]:
    for start in range(0, count, BATCH):
        yield slice(start, start + BATCH)
        job.report(stage, min(start + BATCH, count), count)


class Asked:
    """One side's queries. `own` has their ids if they are stored items, which are left out of their own results."""

    def __init__(self, index: Index, vectors: Array, own: Array | None, k: int, job: Job) -> None:
        self.vectors, self.own, self.k = vectors, own, k
        index.search(vectors, 1, among=[])  # checked whole, so that an error names the user's row
        self._true = self.answers(index, "Finding the true neighbours", job, exact=True)

    def answers(self, index: Index, stage: str, job: Job, **settings: Any) -> list[tuple[Array, Array]]:
        """The ids and distances that `search` gives each query."""
        found: list[tuple[Array, Array]] = []
        for some in batches(len(self), stage, job):
            hits = index.search(
                self.vectors[some], self.k, exclude=self.excluded(some), threads=job.threads, **settings
            )
            found += zip(hits.ids, hits.distances, strict=True)
        return found

    def __len__(self) -> int:
        return len(self.vectors)

    def excluded(self, some: slice) -> Array | None:
        return None if self.own is None else self.own[some, None]

    def recalls(self, answers: list[tuple[Array, Array]]) -> Array:
        return np.array([self._recall(query, *answer) for query, answer in enumerate(answers)])

    def _recall(self, query: int, found: Array, apart: Array) -> float:
        """An item that is tied with the k-th true neighbour counts as a hit."""
        ids, distances = (each.tolist() for each in self._true[query])
        if not ids:
            return 1.0
        true, radius = set(ids), distances[-1] + TIE * abs(distances[-1])
        hits = zip(found.tolist(), apart.tolist(), strict=True)
        return sum(id in true or distance <= radius for id, distance in hits) / len(ids)


def _rounded(queries: Array, precision: str) -> Array:
    """A database that stores halves casts the query to that type too."""
    if precision != "float16":
        return queries
    with np.errstate(over="ignore"):
        rounded = queries.astype(np.float16).astype(np.float32)
    if len(lost := np.flatnonzero((np.isinf(rounded) & np.isfinite(queries)).any(axis=1))):
        raise InputError(f"query {lost[0]} holds a value beyond the ±65,504 of float16; scale the queries")
    return rounded


def _given(pair: Pair, queries: Any, queries_b: Any) -> list[Array]:
    if queries_b is None and pair.differ("dim"):
        raise InputError(
            f"the indexes have {pair.infos[0]['dim']} and {pair.infos[1]['dim']} dimensions, so no query fits both; "
            "give b's version of each query as queries_b, or stored items as like"
        )
    given = queries, queries if queries_b is None else queries_b
    a, b = (
        _rounded(as_matrix(as_queries(each, info["dim"]), info["dim"]), info["precision"])
        for each, info in zip(given, pair.infos, strict=True)
    )
    if len(a) != len(b):
        raise InputError(f"queries has {len(a):,} rows and queries_b has {len(b):,}; give the same queries to both")
    if not len(a):
        raise InputError("queries is empty; give at least one, or leave it out to use stored items")
    return [a, b]


def ask(pair: Pair, queries: Any, queries_b: Any, like: Any, k: int, job: Job) -> list[Asked]:
    """The queries for each side: those given, the items in `like`, or else items drawn at random."""
    if queries is None and queries_b is not None:
        raise InputError("queries_b is b's version of the queries; give queries too")
    if queries is None:
        nodes = pair.drawn(pair.shared, DRAWN, draw=0) if like is None else pair.shared_nodes_of(like, "like")
        own = pair.ids[nodes]
        vectors = [index.get(own) for index in pair.indexes]
    elif like is None:
        own, vectors = None, _given(pair, queries, queries_b)
    else:
        raise InputError("give either queries or like, not both")
    asked = []
    for side, index, each in zip(SIDES, pair.indexes, vectors, strict=True):
        try:
            asked.append(Asked(index, each, own, k, job))
        except InputError as error:
            raise InputError(f"in index {side}: {error}") from None
    return asked
