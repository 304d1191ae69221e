"""`hnsw`: a hierarchy of graphs. Its effort is the width of the beam (efSearch)."""

import math
from dataclasses import replace
from typing import ClassVar, Self

from nearish.kinds.base import Materials, Option
from nearish.kinds.geometry import Neighbourhoods
from nearish.kinds.layered import Layered


class Hnsw(Layered):
    """Malkov and Yashunin's hierarchy, walked by bytes wherever they can tell neighbours apart."""

    OPTIONS: ClassVar = {"degree": Option(2, 128), "beam": Option(1, 2048)}

    @classmethod
    def build(cls, materials: Materials) -> Self:
        store, space, nodes = materials.store, materials.space(), materials.training
        fine = Neighbourhoods(materials, space).too_fine_for_bytes()
        settings = {"degree": 24, "beam": 128, **materials.options, "exact": fine, "fine": fine}
        degree = settings["degree"]
        upper = max(0, int(math.log(len(nodes), degree) - 0.5))
        graph = cls._unlinked(materials, space, [2 * degree] + [degree] * upper, settings)
        levels = graph._levels(0, store.count)
        levels[nodes[0]] = upper
        graph = replace(graph, start=int(nodes[0]))._with_rows(store, levels, materials.job)
        graph = graph._insert(store, nodes[1:], levels[nodes[1:]], 1.0, 1, materials.job)
        return graph._without_orphans(store, nodes[1:], materials.job)
