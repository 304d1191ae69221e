"""The control: one side built again with another seed, which shows how far two builds differ by chance alone."""

from typing import Any

from nearish.errors import InputError
from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.compare.pair import Pair
from nearish.lab.stages import staged
from nearish.making import build

ALIKE = ("kind", "metric", "precision", "dim", "count", "id_type")
IMPORTED = "its edges were given"  # as `info()` says of a graph from `from_edges`


def control_side(pair: Pair, control: Any) -> int | None:
    """The side that the control repeats. Nothing here can repeat a graph that was built elsewhere."""
    if isinstance(control, bool):
        return next((side for side in (0, 1) if control and pair.infos[side]["why"] != IMPORTED), None)
    if not isinstance(control, Index):
        raise InputError(f"control must be True, False or another build of index a; got {control!r:.80}")
    info = control.info()
    for name in ALIKE:
        if info[name] != pair.infos[0][name]:
            raise InputError(
                f"the control must be another build of index a, but its {name} is {info[name]} "
                f"and a's is {pair.infos[0][name]}"
            )
    if not Pair.of(pair.indexes[0], control, None).same_items:
        raise InputError("the control must be another build of index a, but it holds other ids")
    return 0


def rebuilt(pair: Pair, side: int, job: Job) -> Index:
    index, info = pair.indexes[side], pair.infos[side]
    ids = index.items()["id"]
    vectors = index.get(ids)
    settings = {name: info[name] for name in ("kind", "metric", "precision", "recall")} | info["options"]
    settings["seed"] = info["seed"] ^ 1  # the next or the previous, so always in range
    settings["queries"] = pair.snapshots[side].queries  # under dot, they shape the graph
    return build(vectors, ids=ids, threads=job.threads, progress=staged("control", job), **settings)
