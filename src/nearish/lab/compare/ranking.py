"""Part 5: whether the two sides' vectors put the same candidates in the same order for one query."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearish.jobs import Job
from nearish.lab import truth
from nearish.lab.compare.lists import Lists, ratio, spread, tally
from nearish.lab.compare.overlap import Overlap
from nearish.lab.compare.pair import Facts, Pair
from nearish.lab.compare.queries import Asked
from nearish.memory import Array

CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class Ranking:
    """For each side and node, its distance to the query and its place among all nodes. Ties go to the lesser id."""

    distances: Array
    places: Array

    @classmethod
    def of(cls, pair: Pair, asked: Sequence[Asked], lists: Lists, others: Lists, sources: Array, job: Job) -> Self:
        """Measures the nodes that both sides hold, and that either graph lists for one of the `sources`."""
        listed = np.zeros(len(pair.ids) + 1, bool)
        listed[lists.targets[sources]] = listed[others.targets[sources]] = True
        nodes = pair.shared[listed[pair.shared]]
        distances, step = np.full((2, len(listed)), np.inf), max(1, CHUNK_VALUES // pair.infos[0]["dim"])

        def measure(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                some = nodes[first : min(stop, first + step)]
                for index, queries, out in zip(pair.indexes, asked, distances, strict=True):
                    out[some] = truth.distances(index.get(pair.ids[some]), queries.vectors[0], pair.infos[0]["metric"])

        job.run(measure, len(nodes), "Ranking by the first query", step)
        return cls(distances, _ranks(distances))

    def _moves(self, candidates: Array) -> Array:
        """How far each candidate's rank within its row is from one side to the other. Padding ranks last in both."""
        a, b = _ranks(self.places[:, candidates])
        return np.asarray(np.abs(a - b))

    def around(self, pair: Pair, a: Lists, b: Lists, node: int) -> Facts:
        """Over the union of a node's two lists."""
        union = np.union1d(a.targets[node], b.targets[node])
        candidates = union[np.isfinite(self.distances[0, union])]
        moves = self._moves(candidates)
        return pair.item(node) | {
            "candidates": len(candidates),
            "same_rank": int((moves == 0).sum()),
            "mean_rank_difference": spread(moves)["mean"],
            "largest_rank_difference": spread(moves)["greatest"],
            "mean_distance_difference": spread(np.abs(np.subtract(*self.distances[:, candidates])))["mean"],
        }

    def everywhere(self, overlap: Overlap, job: Job) -> Facts:
        """Over each source's shared neighbours, ranked among themselves."""

        def measure(some: slice) -> dict[str, Array]:
            moves = self._moves(np.where(overlap.slots[some] >= 0, overlap.a.targets[overlap.sources[some]], -1))
            return {"moved": np.count_nonzero(moves, axis=1), "largest": moves.max(axis=1)}

        columns = tally(measure, len(overlap.sources), "Ranking the neighbourhoods", job)
        occurrences = int(overlap.shared.sum())
        same = occurrences - int(columns["moved"].sum())
        return {
            "occurrences": occurrences,
            "same_rank": same,
            "same_rank_share": ratio(same, occurrences),
            "nodes": int(np.count_nonzero(overlap.shared)),
            "identical_nodes": int(((columns["moved"] == 0) & (overlap.shared > 0)).sum()),
            "largest_displacement": int(columns["largest"].max()) if occurrences else None,
        }


def _ranks(values: Array) -> Array:
    """Along the last axis, with ties in the order of their positions."""
    ranks = np.empty(values.shape, np.int32)
    np.put_along_axis(ranks, values.argsort(kind="stable"), np.arange(values.shape[-1], dtype=np.int32), -1)
    return ranks
