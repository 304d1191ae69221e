"""Parts 6 and 7: each graph walked from each start node, then with the other's vectors, and a control beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from nearish.errors import InputError
from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.effects import MEASURES, effects
from nearish.lab.compare.lists import Lists
from nearish.lab.compare.pair import SIDES, Facts, Pair
from nearish.lab.compare.queries import Asked
from nearish.lab.compare.walks import Walks, parting

DEAD_ENDS = 0.05  # of a walk's expansions; past this share, its work says more about the export than about the graph


@dataclass(frozen=True)
class Starts:
    """The nodes that a and b start from. If that is one node, the second is `arbitrary`, and neither side's own."""

    nodes: tuple[int, int]
    arbitrary: bool
    notes: list[str]

    @classmethod
    def of(cls, pair: Pair, a: Lists, b: Lists, given: Any) -> Self:
        notes = []
        if given is None:
            nodes = [a.start, b.start]
            for side, index in enumerate(pair.indexes):
                if not pair.held[:, nodes[side]].all():
                    nodes[side] = _stand_in(pair, index, nodes[side])
                    notes.append(f"The start node of {SIDES[side]} is not in both indexes, so another item stands in.")
        else:
            nodes = pair.shared_nodes_of(given, "starts").tolist()
            if len(nodes) != 2:
                raise InputError(f"starts must be two ids, one for each graph; got {len(nodes)}")
        if nodes[0] != nodes[1]:
            return cls((nodes[0], nodes[1]), False, notes)
        others = pair.shared[pair.shared != nodes[0]]
        linked = others[(a.degrees[others] > 0) & (b.degrees[others] > 0)]
        choices = next(each for each in (linked, others, pair.shared) if len(each))
        return cls((nodes[0], int(pair.drawn(choices, 1, draw=1)[0])), True, notes)

    def facts(self, pair: Pair) -> list[Facts]:
        roles = ("both", "arbitrary") if self.arbitrary else SIDES
        return [pair.item(node) | {"of": role} for node, role in zip(self.nodes, roles, strict=True)]


def _stand_in(pair: Pair, index: Index, node: int) -> int:
    """The shared item nearest to a start node."""
    nearest = index.similar(pair.ids.item(node), 1, among=pair.ids[pair.shared], exact=True)
    return int(pair.nodes_of(nearest.ids)[0])


@dataclass(frozen=True)
class Traversal:
    pair: Pair
    indexes: Sequence[Index]  # as `Lists` walks them
    asked: Sequence[Asked]
    starts: Starts
    effort: Any
    four: dict[tuple[int, int], Walks]  # by graph and start

    @classmethod
    def of(
        cls, pair: Pair, lists: Sequence[Lists], asked: Sequence[Asked], starts: Starts, effort: Any, job: Job
    ) -> Self:
        traversal = cls(pair, [each.index for each in lists], asked, starts, effort, {})
        for side, start in product((0, 1), repeat=2):
            traversal.four[side, start] = traversal._walks(lists[side].index, SIDES[side], start, side, job)
        return traversal

    def _walks(self, index: Index, name: str, start: int, vectors: int, job: Job) -> Walks:
        stage = f"Walking {name} from start {start + 1}, by the vectors of {SIDES[vectors]}"
        id = self.pair.ids.item(self.starts.nodes[start])
        return Walks.of(index, self.asked[vectors], self.effort, id, stage, job)

    def facts(self) -> Facts:
        """Part 6."""
        starts = self.starts.facts(self.pair)
        return {
            "effort": self.effort,
            "walks": [
                {"graph": SIDES[side], "start": starts[start], "distance_by_hop": walks.distance_by_hop()}
                | walks.facts()
                for (side, start), walks in self.four.items()
            ],
            "parting": [{"start": starts[n]} | parting(self.four[0, n], self.four[1, n]) for n in (0, 1)],
        }

    @property
    def dead_ends(self) -> float:
        """The share of expansions that met no adjacency list, in the walk where it is greatest."""
        counts = [(each.measures["missing"].sum(), each.measures["expanded"].sum()) for each in self.four.values()]
        return max(float(missing / max(expanded, missing, 1)) for missing, expanded in counts)

    def effects(self, control: tuple[int, Index] | None, job: Job) -> Facts:
        """Part 7, for each measure. `control` is a side and another build of it."""
        indexes, cube = self.indexes, dict[tuple[int, int, int], Walks]()
        for side, other in ((0, 1), (1, 0)):
            # A graph cannot be walked by vectors that lack some of its nodes. Then precision counts under edges.
            crossed = indexes[side].with_vectors(indexes[other]) if self.pair.same_items else None
            for start in (0, 1):
                cube[side, start, side] = cube[side, start, other] = self.four[side, start]
                if crossed is not None and not (start and self.starts.arbitrary):
                    cube[side, start, other] = self._walks(crossed, SIDES[side], start, other, job)
        chance = dict.fromkeys(MEASURES)
        if control:
            side, index = control
            start = 0 if self.starts.arbitrary else side
            again = self._walks(index, "the control", start, side, job)
            chance = {name: again.measures[name] - self.four[side, start].measures[name] for name in MEASURES}
        found = {}
        for name in MEASURES:
            values = np.reshape([cube[corner].measures[name] for corner in sorted(cube)], (2, 2, 2, -1))
            found[name] = effects(values, self.starts.arbitrary, chance[name])
            found[name] |= {} if self.pair.same_items else {"precision": None}
        return found
