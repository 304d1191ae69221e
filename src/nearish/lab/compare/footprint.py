"""The memory that parts 1 to 7 take beside the two indexes, and whether there is that much."""

import math

import numpy as np

from nearish.codecs.store import row_bytes
from nearish.engine import Snapshot, sizes
from nearish.engine.topology import adjacency
from nearish.graphs import graph_structure
from nearish.index import Index
from nearish.lab.compare.pair import SIDES, Pair
from nearish.storage.file import STAYS_ON_DISK

EDGE_COPIES = 4  # to walk, by row, by node, and the slots that match the other side's
NODE_BYTES = 100  # ids, degrees, distances and ranks


def _vector_bytes(snapshot: Snapshot) -> int:
    return snapshot.live * row_bytes(snapshot.settings.dim, snapshot.settings.precision)


def _edge_bytes(snapshot: Snapshot) -> int:
    degree = adjacency(graph_structure(snapshot, "compare"))(np.array([0])).shape[1]
    return int(snapshot.live * (4 * EDGE_COPIES * degree + NODE_BYTES))


def _listed_bytes(snapshot: Snapshot) -> int:
    """Of `Lists`, which shares the index's vectors if they are in memory with nothing between them."""
    store = snapshot.store
    copied = store.paged or store.struct.pitch > store.struct.stride or snapshot.live < store.count
    return _edge_bytes(snapshot) + (_vector_bytes(snapshot) if copied else 0)


def graph_bytes(pair: Pair) -> int:
    """Both graphs, and one of them again over the other's vectors."""
    snapshots = pair.snapshots
    return sum(map(_listed_bytes, snapshots)) + max(map(_edge_bytes, snapshots)) + max(map(_vector_bytes, snapshots))


def control_bytes(pair: Pair, side: int, control: Index | bool) -> int:
    if isinstance(control, Index):
        return _listed_bytes(control._state.snapshot)
    snapshot = pair.snapshots[side]
    build = pair.infos[side]["kind"], snapshot.settings, snapshot.live
    built = sizes.file_bytes(*build) + sizes.building_bytes(*build) - sizes.serving_bytes(*build)
    return int(4 * snapshot.settings.dim * snapshot.live + built + _listed_bytes(snapshot))


def excess(pair: Pair, needed: int) -> str | None:
    """Words for the limit that so many bytes would pass, if there is one."""
    limits = {"this machine can spare": sizes.machine_memory() if STAYS_ON_DISK else math.inf}
    for side, snapshot in zip(SIDES, pair.snapshots, strict=True):
        if snapshot.settings.memory:
            limits[f"the memory cap of index {side} allows"] = sizes.budget(snapshot.settings.memory)
    source, limit = min(limits.items(), key=lambda each: each[1])
    return f"about {needed:,} bytes of memory, where {source} {limit:,.0f}" if needed > limit else None
