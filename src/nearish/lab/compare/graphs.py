"""The seven parts of a comparison of two graphs, put together."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nearish.errors import InputError
from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.control import control_side, rebuilt
from nearish.lab.compare.footprint import control_bytes, excess, graph_bytes
from nearish.lab.compare.lists import Lists
from nearish.lab.compare.overlap import Overlap
from nearish.lab.compare.pair import SIDES, Facts, Pair
from nearish.lab.compare.queries import Asked
from nearish.lab.compare.ranking import Ranking
from nearish.lab.compare.size import size
from nearish.lab.compare.traversal import DEAD_ENDS, Starts, Traversal
from nearish.memory import Array

PARTS = (
    "starts",
    "sample",
    "size",
    "overlap",
    "start_neighbourhoods",
    "edge_distances",
    "ranking",
    "traversal",
    "verdict",
)


def why_not_graphs(pair: Pair) -> str | None:
    """What keeps the two from being compared edge by edge, if anything."""
    if reason := pair.why_unlike():
        return reason
    over = excess(pair, graph_bytes(pair))
    return over and f"are too large to compare edge by edge (that takes {over})"


class Graphs:
    """Making one checks the arguments, so that a mistake shows before the long work."""

    def __init__(self, pair: Pair, starts: Any, sample: Any, control: Any) -> None:
        self.pair, self.lists = pair, [Lists(index, pair) for index in pair.indexes]
        a, b = self.lists
        self.starts = Starts.of(pair, a, b, starts)
        self.control, self.control_side = control, control_side(pair, control)
        self._about_control = []
        if (side := self.control_side) is not None and (
            over := excess(pair, graph_bytes(pair) + control_bytes(pair, side, control))
        ):
            self.control_side, self._about_control = None, [f"The control is left out: with it, this takes {over}."]
        linked = np.flatnonzero((a.degrees > 0) & (b.degrees > 0))
        self.sample = None if sample is None else _sampled(pair, linked, sample)
        self.sources = linked if self.sample is None else np.intersect1d(linked, self.sample)

    @property
    def notes(self) -> list[str]:
        textbook = (
            "Parts 6 and 7 walk the edges as vamana does, by exact distances and with a beam. "
            "The work of each kind's own search is under Results."
        )
        others = any(info["kind"] != "vamana" for info in self.pair.infos)
        return self.starts.notes + [textbook] * others + self._about_control

    def facts(self, asked: Sequence[Asked], effort: Any, job: Job) -> Facts:
        traversal = Traversal.of(self.pair, self.lists, asked, self.starts, effort, job)
        return self._structure(asked, job) | {"traversal": traversal.facts(), "verdict": self._verdict(traversal, job)}

    def _structure(self, asked: Sequence[Asked], job: Job) -> Facts:
        """Parts 1 to 5."""
        pair, (a, b), starts = self.pair, self.lists, np.array(self.starts.nodes)
        overlap, around = Overlap.of(a, b, self.sources, job), Overlap.of(a, b, starts, Job(1))
        ranking = Ranking.of(pair, asked, a, b, np.append(self.sources, starts), job)
        return {
            "starts": self.starts.facts(pair),
            "sample": None if self.sample is None else pair.ids[self.sample].tolist(),
            "size": {side: self._size(number) for number, side in enumerate(SIDES)},
            "overlap": overlap.per_node(pair),
            "start_neighbourhoods": [around.neighbourhood(pair, at) for at in (0, 1)],
            "edge_distances": overlap.edge_distances(job),
            "ranking": {
                "starts": [ranking.around(pair, a, b, node) for node in starts],
                "neighbourhoods": ranking.everywhere(overlap, job),
            },
        }

    def _size(self, side: int) -> Facts:
        nodes = np.flatnonzero(self.pair.held[side]) if self.sample is None else self.sample
        return size(self.lists[side], nodes, self.starts.nodes[0 if self.starts.arbitrary else side])

    def _verdict(self, traversal: Traversal, job: Job) -> Facts:
        withheld = traversal.dead_ends > DEAD_ENDS
        facts: Facts = {"withheld": withheld, "dead_ends": traversal.dead_ends, "effects": None, "control": None}
        side = self.control_side
        if withheld:
            return facts
        if side is None:
            return facts | {"effects": traversal.effects(None, job)}
        control = self.control if isinstance(self.control, Index) else rebuilt(self.pair, side, job)
        again = Lists(control, self.pair)
        overlap = Overlap.of(self.lists[side], again, self.sources, job).per_node(self.pair)
        described = {"of": SIDES[side], "seed": control.info()["seed"]}
        described |= {name: overlap[name] for name in ("jaccard", "histogram")}
        return facts | {"effects": traversal.effects((side, again.index), job), "control": described}


def _sampled(pair: Pair, linked: Array, sample: Any) -> Array:
    """A count is drawn from the nodes that have edges in both graphs."""
    if not isinstance(sample, Integral):
        return np.unique(pair.shared_nodes_of(sample, "sample"))
    if isinstance(sample, bool) or int(sample) < 1:
        raise InputError(f"sample must be a positive count or a list of ids; got {sample!r}")
    return pair.drawn(linked, int(sample), draw=2)
