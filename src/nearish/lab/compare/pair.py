"""The two indexes, with their items matched by id.

Each id that either index holds is a node, and nodes are numbered in the order of their ids. So no figure depends on the
order of rows, not even by the way that ties are broken.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearish.engine import Snapshot
from nearish.engine.topology import Walked
from nearish.errors import InputError, UnknownIdError
from nearish.index import Index
from nearish.memory import Array

Facts = dict[str, Any]
"""Figures by name, ready for JSON."""

SIDES = ("a", "b")
DESCRIBED = ("kind", "metric", "precision", "dim", "count", "options", "seed", "start")


@dataclass(frozen=True)
class Pair:
    indexes: tuple[Index, Index]
    infos: tuple[Facts, Facts]
    known: Any  # an Arrow array: the id of each node
    held: Array  # for each side and node, whether the index has it
    title: str | None  # the attribute that is shown beside an id

    @classmethod
    def of(cls, a: Index, b: Index, title: str | None) -> Self:
        import pyarrow as pa
        import pyarrow.compute as pc

        for side, index in zip(SIDES, (a, b), strict=True):
            if not isinstance(index, Index):
                raise InputError(f"{side} must be an index, as from nearish.open or nearish.build; got {index!r:.80}")
            if not len(index):
                raise InputError(f"index {side} is empty; there is nothing to compare")
        infos = a.info(), b.info()
        if infos[0]["id_type"] != infos[1]["id_type"]:
            raise InputError(
                f"index a has {infos[0]['id_type']} ids and index b has {infos[1]['id_type']} ids; items are matched "
                "by id, so build both with the same"
            )
        attributes = {name for info in infos for name in info["attributes"]}
        if title is not None and title not in attributes:
            raise InputError(f"neither index has the attribute {title!r:.80}; name one that holds the items' titles")
        ids = [index.items()["id"].combine_chunks() for index in (a, b)]
        known = pa.concat_arrays([ids[0], ids[1].cast(ids[0].type)]).unique().sort()
        held = np.array([np.asarray(pc.is_in(known, each)) for each in ids])
        if not held.all(axis=0).any():
            raise InputError("the indexes have no id in common; items are matched by id, so build both with the same")
        return cls((a, b), infos, known, held, title or ("title" if "title" in attributes else None))

    @property
    def snapshots(self) -> list[Snapshot]:
        return [index._state.snapshot for index in self.indexes]

    @cached_property
    def ids(self) -> Array:
        return np.asarray(self.known)

    @cached_property
    def shared(self) -> Array:
        """The nodes that both indexes hold."""
        return np.flatnonzero(self.held.all(axis=0))

    @property
    def same_items(self) -> bool:
        return len(self.shared) == len(self.ids)

    def differ(self, name: str) -> bool:
        return bool(self.infos[0][name] != self.infos[1][name])

    def why_unlike(self) -> str | None:
        """What keeps them from being two graphs in one space, if anything."""
        if not all(each.layout and isinstance(each.layout.structure, Walked) for each in self.snapshots):
            return "are not both graphs"
        if self.differ("dim"):
            return "differ in dimension"
        return "differ in metric" if self.differ("metric") else None

    def nodes_of(self, ids: Array) -> Array:
        """The node of each id that one of the indexes gave."""
        import pyarrow as pa
        import pyarrow.compute as pc

        return np.asarray(pc.index_in(pa.array(ids, self.known.type), self.known))

    def shared_nodes_of(self, ids: Any, argument: str) -> Array:
        """The nodes of the ids that the user gave in an argument, which both indexes must hold."""
        for side, index in zip(SIDES, self.indexes, strict=True):
            try:
                found = index.items(ids)["id"]
            except (InputError, UnknownIdError) as error:
                raise type(error)(f"{argument} must name items of both indexes, but in {side}: {error}") from None
        if not len(found):
            raise InputError(f"{argument} names no item; give at least one id")
        return self.nodes_of(np.asarray(found))

    def drawn(self, nodes: Array, count: int, draw: int) -> Array:
        """Up to `count` of the nodes, at random but the same each time. Each use has a `draw` of its own."""
        return np.sort(np.random.default_rng(draw).choice(nodes, min(count, len(nodes)), replace=False))

    def item(self, node: int) -> Facts:
        """The id of a node and its title."""
        id = self.ids.item(node)
        for index, info, held in zip(self.indexes, self.infos, self.held, strict=True):
            if held[node] and self.title in info["attributes"]:
                title = index.items(id)[self.title][0].as_py()
                return {"id": id, "title": None if title is None else str(title)}
        return {"id": id, "title": None}

    def facts(self, names: Any) -> Facts:
        if names is None:
            telling = next(filter(self.differ, ("kind", "precision")), None)
            names = [info[telling] for info in self.infos] if telling else ["A", "B"]
        elif not isinstance(names, list | tuple) or len(names) != 2 or str(names[0]) == str(names[1]):
            raise InputError(f"names must be two different names, one for each index; got {names!r:.80}")
        return {
            side: {"name": str(name)} | {key: info[key] for key in DESCRIBED} | {"own": len(index) - len(self.shared)}
            for side, name, info, index in zip(SIDES, names, self.infos, self.indexes, strict=True)
        }
