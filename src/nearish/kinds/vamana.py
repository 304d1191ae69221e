"""`vamana`: the textbook graph of DiskANN. Its effort is the width of the beam (L)."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from nearish.codecs.space import place
from nearish.codecs.store import Store
from nearish.errors import InputError
from nearish.kernels.space import Space
from nearish.kinds.base import Materials, Option
from nearish.kinds.geometry import Neighbourhoods
from nearish.kinds.layered import Layered
from nearish.memory import Array

SHORT = 192  # dimensions up to which a neighbour costs so little, beside a hop, that more of them pay


class Vamana(Layered):
    """The graph of DiskANN (Subramanya et al.): one layer, one start node, and walks by exact distances."""

    OPTIONS: ClassVar = {
        "degree": Option(2, 256),
        "beam": Option(1, 2048),
        "alpha": Option(1, 4, 0),
        "pool": Option(1, 2048),
        "passes": Option(1, 8),
        "start": Option(0, 2**31 - 1),
    }

    HOLDS_OUT = False  # those rows are chosen by their values, so graphs at two precisions would not compare

    @classmethod
    def _edgeless(cls, materials: Materials, space: Space, fine: bool, starts: Array) -> Self:
        """Unless the options name its start, that is the one of `starts` nearest to the mean."""
        store = materials.store
        degree = 48 if store.dim <= SHORT else 32
        defaults = {"degree": degree, "beam": 100, "alpha": 1.05, "pool": 192, "passes": 2}
        settings = {**defaults, **materials.options, "exact": True, "fine": fine}
        start = settings.pop("start") if "start" in settings else _medoid(store, space, starts)
        if start >= store.count:
            raise InputError(f"start is row {start}, but there are {store.count} rows")
        graph = cls._unlinked(materials, space, [settings["degree"]], settings)
        graph = replace(graph, start=int(materials.distinct[start]))
        return graph._with_rows(store, np.zeros(store.count, np.int32), materials.job)

    @classmethod
    def of_edges(cls, materials: Materials, targets: Array) -> Self:
        """The graph with these lists of targets, each of which has its empty slots last."""
        listed = np.flatnonzero(targets[:, 0] >= 0)  # a walk from any other node would end at once
        graph = cls._edgeless(materials, materials.space(whiten=False), True, listed if len(listed) else np.array([0]))
        graph.layers[0].targets[: len(targets), : targets.shape[1]] = targets
        return graph

    @classmethod
    def build(cls, materials: Materials) -> Self:
        store, space, job = materials.store, materials.space(whiten=False), materials.job
        fine = Neighbourhoods(materials, space).too_fine_for_bytes()
        graph = cls._edgeless(materials, space, fine, np.arange(store.count))
        settings, levels = graph.settings, np.zeros(store.count, np.int32)
        # The order of `training` depends on the values. This one is the same at any precision, so graphs compare.
        order = materials.rng(7).permutation(store.count).astype(np.int32)
        nodes = order[(materials.distinct[order] == order) & (order != graph.start)]
        # As in the paper, a first pass of several prunes with alpha = 1.
        graph = graph._insert(store, nodes, levels, settings["alpha"] if settings["passes"] == 1 else 1.0, 1, job)
        linker, nodes = graph._linker(store, 0, settings["alpha"], job, None), np.sort(materials.training)
        for done in range(1, settings["passes"]):
            chosen = graph._choose(store, linker, 0, nodes, f"Pass {done + 1}")
            linker.link(nodes, chosen, settings["degree"], f"Pass {done + 1}, in reverse")
        return graph._without_orphans(store, nodes[nodes != graph.start], job)


def _medoid(store: Store, space: Space, rows: Array) -> int:
    """The one of the rows that is nearest to the mean."""
    chunks = np.array_split(rows, 1 + len(rows) // 4096)
    return int(rows[np.concatenate([(place(store, space, some)[0] ** 2).sum(axis=1) for some in chunks]).argmin()])
