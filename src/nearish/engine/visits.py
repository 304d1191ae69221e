"""What one call of each kind's search kernel looked at, worked out from what the call left behind."""

from dataclasses import dataclass, field
from functools import singledispatch
from typing import NamedTuple

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.pages import Read, picked, scanned
from nearish.engine.plans import Plan
from nearish.engine.topology import Walked, adjacency
from nearish.kernels.lists import Lists
from nearish.kernels.planes import Signatures
from nearish.kinds.base import Structure
from nearish.kinds.diskann import DiskGraph
from nearish.kinds.exact import Exact
from nearish.kinds.graph import Graph
from nearish.kinds.ivf import Ivf
from nearish.kinds.layered import Layered
from nearish.kinds.lists import runs
from nearish.kinds.lsh import HashTables
from nearish.kinds.signatures import SignatureScan
from nearish.memory import Array, distinct_rows
from nearish.simd.pointers import Struct

NOTHING = np.empty(0, np.int32)


class Remains(NamedTuple):
    """What a call for one query leaves. Its arrays are views of buffers that the next call overwrites."""

    plan: Plan
    start: int | None  # the node that a walk was told to start at
    work: int  # as the kernel reports it
    trail: Array  # the nodes expanded, if the kernel is a walk
    scored: Array  # the rows that the shortlist scored, those of the tail included
    probed: Array  # lists


@dataclass
class Visit:
    method: str
    evaluated: int  # rows of the structure whose distance was estimated or computed
    reads: list[Read]
    passed_over: str = "misjudged"  # the reason for missing a row that was never a candidate
    path: Array = field(default_factory=lambda: NOTHING)
    entries: Array = field(default_factory=lambda: NOTHING)  # the nodes that a walk could start at
    met: Array = field(default_factory=lambda: NOTHING)  # the nodes that a walk evaluated, ascending
    missing: int = 0


def _vectors(left: Remains, rows: Array | None = None) -> Read:
    return picked("vectors", left.scored if rows is None else rows, left.plan.store.struct.stride)


def _slot_bytes(lists: Lists) -> int:
    """A code, its row's number, and the two or three floats that go with it."""
    return lists.size + (12 if lists.lengths is None else 16)


def _walk(structure: Walked, left: Remains, entries: Array) -> Visit:
    path = left.trail.copy()
    targets = adjacency(structure)(path)
    met = distinct_rows(np.concatenate((entries, targets.ravel())))
    met = met[met.searchsorted(0) : met.searchsorted(structure.count)]
    missing = int(np.count_nonzero(targets.max(axis=1) < 0))
    return Visit("walk", len(met), [], path=path, entries=entries.copy(), met=met, missing=missing)


@singledispatch
def visit(structure: Structure, left: Remains) -> Visit:
    """What a call of the structure's own kernel looked at."""
    raise TypeError(f"{type(structure).__name__} cannot be explained")


@visit.register
def _(structure: Graph, left: Remains) -> Visit:
    walk = _walk(structure, left, structure.roots if left.start is None else left.trail[:1])
    fine = structure.axes is not None  # then a node's own distance comes from its stored vector
    vectors = _vectors(left, np.union1d(walk.path, left.scored) if fine else None)
    walk.reads = [picked("records", walk.path, structure.stride), vectors]
    return walk


@visit.register
def _(structure: DiskGraph, left: Remains) -> Visit:
    walk = _walk(structure, left, structure.roots if left.start is None else left.trail[:1])
    walk.evaluated += left.plan.request.recent_size or 0  # later rows, whose signatures are scanned
    walk.reads = [picked("records", np.union1d(walk.path, left.scored), structure.stride)]
    return walk


@visit.register
def _(structure: Layered, left: Remains) -> Visit:
    walk = _walk(structure, left, left.trail[:1])
    walk.evaluated = left.work  # which counts the upper layers too
    walk.reads = [picked("edges", walk.path, 4 * structure.layers[0].targets.shape[1])]
    if structure.settings["exact"]:
        walk.reads += [_vectors(left, distinct_rows(np.concatenate((walk.met, left.scored))))]
    else:
        walk.reads += [picked("codes", walk.met, structure.codes.shape[1]), _vectors(left)]
    return walk


@visit.register
def _(structure: Exact, left: Remains) -> Visit:
    codes = scanned("codes", structure.count, _slot_bytes(structure.shelves.struct))
    return Visit("scan of codes", left.work, [codes, _vectors(left)])


@visit.register
def _(structure: Ivf, left: Remains) -> Visit:
    shelves = structure.shelves
    if structure.SCANS:
        codes = scanned("codes", structure.count, _slot_bytes(shelves.struct))
        return Visit("scan of codes", left.work, [codes, _vectors(left)])
    starts = np.cumsum(shelves.sizes) - shelves.sizes  # the model has no room between lists
    codes = picked("codes", runs(starts[left.probed], shelves.sizes[left.probed]), _slot_bytes(shelves.struct))
    return Visit("probe of lists", left.work, [codes, _vectors(left)], "list_not_probed")


@visit.register(SignatureScan)
def _signatures(_: object, left: Remains) -> Visit:
    assert isinstance(left.plan.struct, Signatures)
    lists = left.plan.struct.lists
    codes = scanned("signatures", int(lists.sizes[0]), _slot_bytes(lists))
    return Visit("scan of signatures", left.work, [codes, _vectors(left)], "signature_too_far")


@visit.register
def _(structure: HashTables, left: Remains) -> Visit:
    candidates = left.scored[left.scored < structure.count]
    links = picked("chains", candidates, 4 * structure.buckets.tables)
    return Visit("probe of buckets", len(candidates), [links, _vectors(left)], "bucket_not_probed")


def exact_scan(store: Store, rows: Array) -> Visit:
    return Visit("exact scan", 0, [picked("vectors", rows, store.struct.stride)])


def visit_without_structure(left: Remains) -> Visit:
    """The plans that every kind may use in place of its own: a scan of signatures, or scoring each row."""
    if isinstance(left.plan.struct, Signatures):
        return _signatures(None, left)
    return exact_scan(left.plan.store, left.scored)


@singledispatch
def started_at(structure: Structure, store: Store, node: int) -> Struct:
    """The kernel's first argument, for walks that start at this node alone."""
    raise TypeError(f"{type(structure).__name__} has no start")


@started_at.register
def _(structure: Graph, store: Store, node: int) -> Struct:
    return structure._rooted_at(store, np.array([node])).struct


@started_at.register
def _(structure: DiskGraph, store: Store, node: int) -> Struct:
    return structure.rooted_at(store, np.array([node])).struct


@started_at.register
def _(structure: Layered, store: Store, node: int) -> Struct:
    return structure.struct.replace(start=node, count=1)  # in the bottom layer, which has every node
