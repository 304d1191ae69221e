"""The queries that an index measures itself with, and their true neighbours."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.plans import Without, some_of
from nearish.engine.settings import Settings
from nearish.engine.truth import exact_answers
from nearish.jobs import Job
from nearish.kinds.base import State
from nearish.kinds.lists import runs
from nearish.memory import Array

# How many queries measure each k. Recall varies less from query to query at a large k, and costs more to measure.
QUERIES = {1: 4000, 3: 4000, 10: 4000, 30: 1500, 100: 500, 300: 160, 1024: 48}
FEWEST = {30: 200, 100: 80, 300: 40, 1024: 24}  # where there are fewer queries in all, these are thinned in step
MOST = max(QUERIES.values())
ENOUGH = 200  # of the user's queries to do without stored rows
USUAL_HARDNESS = 25.0  # that of sentence embeddings
STRAY = -1  # the origin of a query in a random direction
GIVEN = -2  # and of one of the user's


@dataclass(frozen=True)
class Census:
    """The distinct vectors among some rows, in an order that depends on their values and the seed alone.

    Structures train on the start of that order and are measured with its end. So a row that measures is one that was
    not trained on, also after rows have been added and renumbered.
    """

    rows: Array  # ordered by hash
    firsts: Array  # where each distinct vector starts in `rows`, and then the end

    @classmethod
    def take(cls, store: Store, rows: Array, seed: int, job: Job) -> Self:
        hashes = store.fingerprints(rows, seed, job)
        order = np.argsort(hashes, kind="stable")
        rows = rows[order]
        del order  # for many rows, this is a build's peak of memory
        hashes.sort()
        return cls(rows, np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1], [True]])).astype(np.int32))

    def distinct(self) -> Array:
        return self.rows[self.firsts[:-1]]

    def first_of_each(self) -> Array:
        """For each row of a store that was taken whole, the first row with the same vector."""
        first = np.empty_like(self.rows)
        first[self.rows] = np.repeat(self.distinct(), np.diff(self.firsts))
        return first

    def divided(self, count: int) -> tuple[Self, Self]:
        """Without its last `count` vectors, and those alone."""
        at = len(self.firsts) - 1 - count
        cut = self.firsts[at]
        return type(self)(self.rows[:cut], self.firsts[: at + 1]), type(self)(self.rows[cut:], self.firsts[at:] - cut)

    def last(self, count: int) -> tuple[Array, Without]:
        """A row for each of the last vectors, and all the rows that have that vector."""
        starts, sizes = self.firsts[:-1][::-1][:count], np.diff(self.firsts)[::-1][:count]
        return self.rows[starts], (np.append(0, np.cumsum(sizes, dtype=np.int64)), self.rows[runs(starts, sizes)])


@dataclass(frozen=True)
class Probes:
    queries: Array
    without: Without  # a stored row is searched for as if it were absent: its own edges would make it too easy
    origins: Array  # the row that each query is, or STRAY or GIVEN
    reaches: dict[int, Array]  # by k, the true k-th distance of the first queries
    neighbours: Array  # the nearest rows of some of the queries
    held: int  # rows that were kept out of the structure

    @classmethod
    def draw(
        cls,
        settings: Settings,
        store: Store,
        census: Census,
        held: Census | None,
        given: Array | None,
        most: int,
        unequal: bool,
        job: Job,
    ) -> Self:
        """Queries for the rows of `census`: the given ones if they are enough, then the `held` rows, or its own."""
        rng = np.random.default_rng([settings.seed, 6])
        given = np.empty((0, store.dim), np.float32) if given is None else given[:most]
        rows, (offsets, absent) = census.last(0 if len(given) >= ENOUGH else min(most, len(census.firsts) // 4))
        if held:
            rows, offsets = held.distinct(), np.zeros(len(held.firsts), np.int64)
        stored = store.vectors(rows)
        # Items of unequal length under dot usually come from one tower, and the queries from another, unknown one.
        strays = rng.standard_normal((len(rows) // 4 if unequal else 0, store.dim), np.float32)
        origins = np.concatenate([rows, np.full(len(given), GIVEN), np.full(len(strays), STRAY)])
        offsets = np.pad(offsets, (0, len(given) + len(strays)), "edge")
        order = rng.permutation(len(origins))
        queries, without = np.concatenate([stored, given, strays])[order], some_of((offsets, absent), order)
        assert without is not None

        largest = min(next(k for k in QUERIES if k >= settings.max_k), len(census.rows) // 40)
        ks = [k for k in QUERIES if k <= max(10, largest) and len(queries)]
        counts = [min(len(queries), max(QUERIES[k] * len(queries) // MOST, FEWEST.get(k, len(queries)))) for k in ks]
        spans = [np.arange(start, stop) for start, stop in zip([*counts[1:], 0], counts, strict=False)]
        questions = [(queries[span], some_of(without, span), k) for span, k in zip(spans, ks, strict=True)]
        answers = exact_answers(store, np.sort(census.rows), questions, job)[::-1]
        reaches = {k: np.concatenate([found[:, k - 1] for _, found in answers if found.shape[1] >= k]) for k in ks}
        nearest = [found[:, :10] for found, _ in answers if found.shape[1] >= 10] or [np.zeros((0, 10), np.int64)]
        neighbours = np.concatenate(nearest)
        usual = (neighbours >= 0).all(axis=1) & (origins[order][: len(neighbours)] != STRAY)
        return cls(queries, without, origins[order], reaches, neighbours[usual], len(held.rows) if held else 0)

    def state(self) -> State:
        reaches = {str(k): values for k, values in self.reaches.items()}
        return vars(self) | {"reaches": reaches, "without": dict(zip("01", self.without, strict=True))}

    @classmethod
    def restore(cls, state: State) -> Self:
        reaches = {int(k): values for k, values in state["reaches"].items()}
        return replace(cls(**state), reaches=reaches, without=(state["without"]["0"], state["without"]["1"]))

    def hardness(self, metric: str) -> float:
        """The local intrinsic dimension: the power of the distance that the count of neighbours grows by."""
        if metric == "dot" or 30 not in self.reaches:  # inner products are not distances
            return USUAL_HARDNESS
        k = 100 if 100 in self.reaches else 30
        ratios = self.reaches[k] / np.maximum(self.reaches[10][: len(self.reaches[k])], 1e-30)
        power = 2 if metric == "cosine" else 1  # 1 − cosine is a square
        return float(power * np.log(k / 10) / np.log(np.clip(np.median(ratios), 1.01, 1e9)))


def rows_to_hold_out(census: Census, given: Array | None) -> int:
    """How many vectors to keep out of a new structure until it has been measured with them.

    A row that is hidden instead leaves a hole in a graph, which overstates the effort needed by about a quarter.
    But too few rows measure badly, and too many are missed.
    """
    count = min(MOST, len(census.firsts) // 14)
    return 0 if count < MOST // 2 or (given is not None and len(given) >= ENOUGH) else count


def unequal_lengths(store: Store, census: Census) -> bool:
    """Whether inner products rank the rows otherwise than cosines would."""
    if store.metric != "dot":
        return False
    vectors = store.vectors(census.distinct()[:2000])
    short, long = np.quantile(np.linalg.norm(vectors, axis=1), [0.02, 0.98])
    return bool(long > 1.05 * short)
