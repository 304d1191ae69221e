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

    @classmethod
    def build(cls, materials: Materials) -> Self:
        store, space, job = materials.store, materials.space(whiten=False), materials.job
        fine = Neighbourhoods(materials, space).too_fine_for_bytes()
        defaults = {"degree": 32, "beam": 100, "alpha": 1.2, "pool": 192, "passes": 2}
        settings = {**defaults, **materials.options, "exact": True, "fine": fine}
        start = settings.pop("start") if "start" in settings else _medoid(store, space)
        if start >= store.count:
            raise InputError(f"start is row {start}, but there are {store.count} rows")
        start, levels = int(materials.distinct[start]), np.zeros(store.count, np.int32)
        graph = cls._unlinked(materials, space, [settings["degree"]], settings)
        graph = replace(graph, start=start)._with_rows(store, levels, job)
        nodes = materials.training[materials.training != start]
        # As in the paper, a first pass of several prunes with alpha = 1.
        graph = graph._insert(store, nodes, levels, settings["alpha"] if settings["passes"] == 1 else 1.0, 1, job)
        linker, nodes = graph._linker(store, 0, settings["alpha"], job, None), np.sort(materials.training)
        for done in range(1, settings["passes"]):
            chosen = graph._choose(store, linker, 0, nodes, f"Pass {done + 1}")
            linker.link(nodes, chosen, settings["degree"], f"Pass {done + 1}, in reverse")
        return graph


def _medoid(store: Store, space: Space) -> int:
    """The row nearest to the mean."""
    chunks = np.array_split(np.arange(store.count), 1 + store.count // 4096)
    return int(np.concatenate([(place(store, space, rows)[0] ** 2).sum(axis=1) for rows in chunks]).argmin())
