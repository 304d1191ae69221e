"""The nearest rows of every row, without an index: candidates from leaves, then from the neighbours of neighbours
(Dong et al., NN-descent), in rounds until a sample of the rows has the recall.
"""

import math

import numpy as np

from nearish.codecs.space import fit_space, place, principal_axes
from nearish.codecs.store import Store
from nearish.engine.measuring import MARGIN
from nearish.engine.truth import exact_answers
from nearish.jobs import Job
from nearish.kernels import links
from nearish.kernels.bytes import Codes, code_size, encode_codes
from nearish.kernels.descent import descend
from nearish.kernels.lengths import measure_edges
from nearish.kernels.scratch import scratch
from nearish.kernels.space import Space
from nearish.kinds.leaves import Carving, candidates
from nearish.kinds.linking import EXPLORER, pruner
from nearish.memory import Array, allocate, round_up

MOST_K = 256  # beyond this, searching an index is as quick
AXES, AXES_ROWS = 128, 2000
CARVING = Carving((8, 2), 200, 10)
JUDGES = 400
ONWARD = (0, 2, 4, 7, 11, 16, 22, 32)  # of a neighbour's neighbours that become candidates: the fewest that do
PROGRESS = 0.8  # rounds end when one leaves more than this share of the misses


def _points(store: Store, space: Space, rng: np.random.Generator, job: Job) -> Array:
    """The rows on their leading principal axes."""
    sample = place(store, space, rng.integers(store.count, size=AXES_ROWS))[0]
    axes = principal_axes(sample, AXES, rng).astype(np.float32) if store.dim > AXES else None
    points = allocate((store.count, min(AXES, round_up(store.dim, 16))), np.float32)
    for start in range(0, store.count, 2048):
        some = place(store, space, np.arange(start, min(store.count, start + 2048)))[0]
        points[start : start + 2048] = some[:, : points.shape[1]] if axes is None else some @ axes
        job.report("Projecting", start + len(some), store.count)
    return points


def _nearest(store: Store, lists: Array, k: int) -> tuple[Array, Array]:
    """Of lists that are a row and then its candidates, the k nearest and their distances. Infinity stands for none."""
    distances = np.full((len(lists), lists.shape[1] - 1), np.inf, np.float32)
    measure_edges(store.struct, scratch().work, lists, len(lists), distances.shape[1], distances)
    order = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(lists[:, 1:], order, 1), np.take_along_axis(distances, order, 1)


class _Descent:
    """Each row's list of near rows, by their bytes."""

    def __init__(self, store: Store, width: int, rng: np.random.Generator, job: Job) -> None:
        self.store, self.width, self.job = store, width, job
        space, size = fit_space(store, rng.integers(store.count, size=AXES_ROWS), None, False), code_size(store.dim)
        codes = Codes(data=allocate((store.count, size), np.uint8), stride=size, size=size, dim=store.dim)
        job.run(lambda a, b: encode_codes(codes, store.struct, space, scratch(), a, b), store.count, "Encoding", 256)
        self.rule = pruner(store, space, codes, exact=False, pool=width, alpha=1, loosest=1)
        self.rows = np.arange(store.count, dtype=np.int32)
        found, regions = candidates(_points(store, space, rng, job), self.rows, CARVING, job, "Finding candidates")
        self.order = np.argsort(regions, kind="stable").astype(np.int32)  # near rows read the same codes
        self.given, self.lists = found, np.empty((store.count, width), np.int32)

    def choose(self, rows: Array, onward: int) -> None:
        """List for each of these rows the nearest of those that it is given, and of the first `onward` of theirs."""

        def work(start: int, stop: int) -> None:
            some, memory = rows[start:stop], scratch(self.store.count, EXPLORER)
            descend(self.rule, memory, some, len(some), self.given, self.given.shape[1], onward, self.lists)

        self.job.run(work, len(rows), "Comparing neighbours" if rows is self.order else "", 64)

    def pass_on(self) -> None:
        """Give each row its list, and some of the rows that list it."""
        back, slots = np.full((len(self.rows), self.width // 2 + 1), -1, np.int32), self.rows + 1
        for rank in range(self.width):
            links.reverse(self.rows, len(self.rows), self.lists, self.width, rank, slots, back, back.shape[1])
        self.given = np.hstack([self.lists, back[:, :-1]])

    def answers(self, rows: Array, k: int) -> tuple[Array, Array]:
        return _nearest(self.store, np.column_stack([rows, self.lists[rows]]), k)


def _exactly(store: Store, rows: Array, k: int, job: Job) -> tuple[Array, Array]:
    question = store.vectors(rows), (np.arange(len(rows) + 1), rows), k
    return exact_answers(store, np.arange(store.count, dtype=np.int32), [question], job)[0]


def self_join(store: Store, k: int, recall: float, seed: int, job: Job) -> tuple[Array, Array] | None:
    """Each row's k nearest others and their distances, or None if the data keeps this way from the recall."""
    rng = np.random.default_rng([seed, 10])
    descent = _Descent(store, max(16, k + k // 8 + 3), rng, job)
    size = min(store.count, max(JUDGES, math.ceil(40 / k / (1 - recall))))
    judges = rng.choice(store.count, size, replace=False).astype(np.int32)
    reaches = _exactly(store, judges, k, job)[1][:, -1:] * (1 + 1e-6)

    def assured(onward: int) -> float:
        descent.choose(judges, onward)
        recalls = np.append((descent.answers(judges, k)[1] <= reaches).mean(axis=1), 0.5)  # no sample is certain
        return float(recalls.mean() - MARGIN * recalls.std() / math.sqrt(size))

    reached = assured(0)
    descent.choose(descent.order, 0)
    while reached < recall:
        descent.pass_on()
        missed, onward = 1 - reached, next((n for n in ONWARD if assured(n) >= recall), ONWARD[-1])
        if (reached := assured(onward)) < recall and 1 - reached > PROGRESS * missed:
            return None
        descent.choose(descent.order, onward)
    rows, distances = np.empty((store.count, k), np.int64), np.empty((store.count, k), np.float32)

    def answer(start: int, stop: int) -> None:
        some = descent.order[start:stop]
        rows[some], distances[some] = descent.answers(some, k)

    job.run(answer, store.count, "Measuring distances", 256)
    if len(short := np.flatnonzero(rows[:, -1] < 0).astype(np.int32)):
        rows[short], distances[short] = _exactly(store, short, k, job)
    return rows, distances
