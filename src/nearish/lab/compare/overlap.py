"""Parts 2 to 4: the neighbours that both graphs give a node, their ranks, and the lengths of the edges to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearish.jobs import Job
from nearish.lab.compare.lists import Lists, matched, ratio, spread, tally
from nearish.lab.compare.pair import Facts, Pair
from nearish.memory import Array

BINS = 20
LEAST_ALIKE = 5  # nodes that are named


@dataclass(frozen=True)
class Overlap:
    """The lists of some `sources` in two graphs. `slots` is where each of a's neighbours is in b's list, or −1."""

    a: Lists
    b: Lists
    sources: Array
    slots: Array

    @classmethod
    def of(cls, a: Lists, b: Lists, sources: Array, job: Job) -> Self:
        def match(some: slice) -> dict[str, Array]:
            return {"slots": matched(a.targets[sources[some]], b.targets[sources[some]])}

        return cls(a, b, sources, tally(match, len(sources), "Matching the edges", job)["slots"])

    @cached_property
    def shared(self) -> Array:
        return np.asarray((self.slots >= 0).sum(axis=1))

    @cached_property
    def unions(self) -> Array:
        return np.asarray(self.a.degrees[self.sources] + self.b.degrees[self.sources] - self.shared)

    def per_node(self, pair: Pair) -> Facts:
        """Part 2. Every source must have an edge."""
        jaccards = self.shared / self.unions
        bins = np.minimum(BINS * self.shared // self.unions, BINS - 1)  # in integers, so that no edge of a bin is fuzzy
        least = np.argsort(jaccards, kind="stable")[:LEAST_ALIKE]
        return {
            "sources": len(self.sources),
            "shared": spread(self.shared),
            "jaccard": spread(jaccards),
            "identical": int((self.shared == self.unions).sum()),
            "histogram": np.bincount(bins, minlength=BINS).tolist(),
            "least_alike": [self.neighbourhood(pair, at) for at in least if jaccards[at] < 1],
        }

    def neighbourhood(self, pair: Pair, at: int) -> Facts:
        """Part 3, for one of the sources. A rank is a place in the list."""
        node, slots = self.sources[at], self.slots[at]
        moves = np.abs(slots - np.arange(len(slots)))[slots >= 0]
        return pair.item(node) | {
            "degree_a": int(self.a.degrees[node]),
            "degree_b": int(self.b.degrees[node]),
            "shared": len(moves),
            "jaccard": ratio(len(moves), self.unions[at]),
            "same_rank": int((moves == 0).sum()),
            "mean_movement": spread(moves)["mean"],
            "largest_movement": spread(moves)["greatest"],
        }

    def edge_distances(self, job: Job) -> Facts:
        """Part 4. A relative difference is a share of a's distance, and leaves out the edges where that is zero."""

        def measure(some: slice) -> dict[str, Array]:
            slots, (a, b) = self.slots[some], (each.distances(self.sources[some]) for each in (self.a, self.b))
            ours = np.where(slots >= 0, a, np.float64(0))
            gaps = np.abs(ours - np.where(slots >= 0, np.take_along_axis(b, slots, 1), 0))
            shares = np.divide(gaps, np.abs(ours), out=np.zeros_like(gaps), where=ours != 0)
            sums = {"gaps": gaps, "shares": shares, "nonzero": ours != 0}
            return {name: each.sum(axis=1) for name, each in sums.items()} | {"largest": gaps.max(axis=1)}

        columns, edges = tally(measure, len(self.sources), "Comparing the edges' lengths", job), int(self.shared.sum())
        return {
            "edges": edges,
            "mean_difference": ratio(columns["gaps"].sum(), edges),
            "largest_difference": float(columns["largest"].max()) if edges else None,
            "mean_relative_difference": ratio(columns["shares"].sum(), columns["nonzero"].sum()),
        }
