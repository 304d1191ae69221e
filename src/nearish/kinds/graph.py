"""`graph`: the fast graph in memory (see `kernels.walk`), and how its nodes are linked."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearish.codecs.space import byte_projection, panels, random_rotation
from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels import records as layout
from nearish.kernels.bytes import code_size, encode_codes
from nearish.kernels.nibbles import BLOCK
from nearish.kernels.scratch import Scratch, scratch
from nearish.kernels.walk import explore_graph, search_graph
from nearish.kinds.base import Knobs, Materials, State
from nearish.kinds.geometry import Neighbourhoods
from nearish.kinds.leaves import carving
from nearish.kinds.linking import Explore, Linker, TwinTable, arrivals, batches, check_targets, pruner
from nearish.kinds.records import ROOTS, RecordGraph
from nearish.memory import Array, allocate, round_up, with_room

MOST_ROOTS = 8192  # about 8 µs of a search
THINNING = 16  # from one sample of the nodes to the next, which is linked first and gives the longer edges
POOL = 160  # the nearest candidates that a node's edges are chosen from


class Pass(NamedTuple):
    """How hard a node walks in search of its edges."""

    slack: float
    hops: int
    ranks: float  # the share of its edges whose reverse is offered


REFINING = Pass(0.5, 128, 1)
COMPLETING = Pass(0.5, 128, 0.5)
ADDING = Pass(0.5, 96, 0.22)  # each reverse edge costs a prune, and few rows added together share one
ARRIVING = Pass(0.2, 96, 0)  # a walk that meets none of a node's targets in this has lost its way


@dataclass(frozen=True)
class Graph(RecordGraph):
    GROWS = True
    kernel = search_graph

    @classmethod
    def build(cls, materials: Materials) -> Self:
        near = Neighbourhoods(materials, materials.space())
        graph = cls.blank(materials, near, near.edge_bits()).with_degree(cls.degree_of(materials.options))
        graph = graph.linked(materials.store, materials.training, materials.job)
        return replace(graph, twins=TwinTable.among(materials.distinct))

    @classmethod
    def blank(cls, materials: Materials, near: Neighbourhoods, bits: int) -> Self:
        """Trained, but without rows."""
        store, axes, fine, rng = materials.store, near.axes, near.too_fine_for_bytes(), materials.rng(5)
        matrix = axes[:, :bits] @ random_rotation(bits, rng)[: axes.shape[1]]  # evens out what each sign bit carries
        graph = cls(
            space=near.space,
            records=allocate((0, 0), np.uint8),
            count=0,
            dim=store.dim,
            degree=BLOCK,
            bits=bits,
            projection=None if fine else byte_projection(matrix),
            axes=panels(matrix) if fine else None,
            typical_cost=near.typical_length() if store.metric == "dot" else 1.0,
            hardness=materials.hardness,
            twins=TwinTable.among(materials.distinct[:0]),
            roots=allocate(0, np.int32),
            root_blocks=allocate(0, np.uint8),
        )
        return graph.with_degree(BLOCK)

    def with_degree(self, degree: int) -> Self:
        """A blank graph with room for so many edges."""
        graph = replace(self, degree=degree)
        return replace(graph, records=allocate((0, graph.stride), np.uint8))

    def rooted(self, store: Store) -> Self:
        """A blank graph with the rows of the store, all of them roots, and no edges."""
        graph = self._with_records(store, Job(1))
        if self.axes is not None:
            graph._project(store, 0, store.count, None)
        return graph._rooted_at(store, np.arange(store.count))

    def linked(self, store: Store, nodes: Array, job: Job) -> Self:
        """A blank graph with the rows of the store, and edges among `nodes`, which are in random order."""
        graph = self._with_records(store, job)
        cache = None if self.axes is not None else allocate((store.count, self.bits), np.float32)
        job.run(lambda a, b: graph._project(store, a, b, cache), store.count, "Projecting", 256)
        points = graph.records[:, : self.own].view(np.float32) if cache is None else cache

        # Edges are chosen in a plain table, and encoded once.
        linker, table = graph._linker(store, job, cache), np.full((store.count, self.degree), -1, np.int32)

        def note(_: Scratch, some: Array, targets: Array) -> None:
            table[some] = targets[: len(some)]

        draft = replace(linker, targets=table, write=note)
        for size in reversed([len(nodes) // THINNING**n for n in range(8) if len(nodes) >= THINNING**n * 2]):
            draft = draft.link_by_leaves(points, nodes[:size], carving(self.hardness, size, self.degree))
        linker, ordered = replace(linker, regions=draft.regions), draft.in_order(np.sort(nodes))
        linker.write_all(ordered, table[ordered], "Encoding edges")
        graph = graph._rooted_at(store, nodes[:ROOTS])._with_roots_for_islands(store, linker, nodes[ROOTS:])
        # Leaves know nothing of which items inner products favour, or of gaps that the projection does not resolve.
        if cache is None or store.metric == "dot":
            linker.adopt(ordered, graph._link(store, linker, ordered, REFINING, "Refining edges"))
        return graph

    def _with_roots_for_islands(self, store: Store, linker: Linker, nodes: Array) -> Self:
        """Make roots of nodes that walks do not get near, as in clusters far apart, until few such turn up."""
        graph = self
        for start in range(0, min(len(nodes), 8 * MOST_ROOTS), ROOTS):
            some, trails = nodes[start : start + ROOTS], np.empty((ROOTS, ARRIVING.hops), np.int32)
            graph._explorer(store, ARRIVING.slack, ARRIVING.hops)(linker.scratch(), some, trails)
            near = np.column_stack([some, self.targets[some]])
            lost = some[~((trails[: len(some), :, None] == near[:, None]) & (near[:, None] >= 0)).any(axis=(1, 2))]
            if len(lost) <= ROOTS // 128 or len(graph.roots) + len(lost) > MOST_ROOTS:
                break
            graph = graph._rooted_at(store, np.append(graph.roots, lost))
        return graph

    def completed(self, store: Store, rows: Array, job: Job) -> Self:
        linker = self._linker(store, job, None)
        for batch in batches(rows, self.count, 0.04):
            linker.adopt(batch, self._link(store, linker, batch, COMPLETING, "Linking the last nodes"))
        return self

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        graph = self._with_records(store, job)
        if self.axes is not None:
            job.run(lambda a, b: graph._project(store, self.count + a, self.count + b, None), store.count - self.count)
        linker, twins = graph._linker(store, job, None, undo), self.twins
        for batch in arrivals(self.count, store.count, job):
            found = graph._choose(store, linker, batch, ADDING)
            twins = twins.joined(linker.admit(store, batch, found, self.degree, int(ADDING.ranks * self.degree)), batch)
        return replace(graph, twins=twins)

    @property
    def own(self) -> int:
        return self.origin_bytes or code_size(self.dim)

    @property
    def stride(self) -> int:
        return self.own + 4 * self.degree + self.degree // BLOCK * self.block_bytes

    @property
    def targets(self) -> Array:
        return self.records[: self.count, self.own : self.own + 4 * self.degree].view(np.int32)

    @cached_property
    def struct(self) -> layout.Graph:
        return self._struct(self.records)

    def _with_records(self, store: Store, job: Job) -> Self:
        """With a record, as yet without edges, for each new row."""
        graph = replace(self, records=with_room(self.records, self.count, store.count), count=store.count)
        codes, blocks = graph.struct.codes, self.own + 4 * self.degree

        def work(start: int, stop: int) -> None:
            rows = slice(self.count + start, self.count + stop)
            graph.targets[rows] = -1
            for at in range(blocks, self.stride, self.block_bytes):
                graph.records[rows, at : at + layout.SIGNS].view(np.int32)[...] = layout.NO_EDGE
            if self.axes is None:
                encode_codes(codes, store.struct, self.space, scratch(), rows.start, rows.stop)

        job.run(work, store.count - self.count, "Encoding", 256)
        return graph

    def _project(self, store: Store, start: int, stop: int, cache: Array | None) -> None:
        layout.project_nodes(self.struct, store.struct, self.space, scratch(), start, stop, cache)

    def _rooted_at(self, store: Store, nodes: Array) -> Self:
        roots = np.resize(nodes, round_up(len(nodes), BLOCK)).astype(np.int32)
        graph = replace(self, roots=roots, root_blocks=allocate(len(roots) // BLOCK * self.block_bytes, np.uint8))
        layout.write_roots(graph.struct, store.struct, self.space, scratch())
        return graph

    def _linker(self, store: Store, job: Job, cache: Array | None, undo: ExitStack | None = None) -> Linker:
        struct = self.struct
        rule = pruner(store, self.space, struct.codes, exact=self.axes is not None, pool=POOL, alpha=1, loosest=8)

        def write(memory: Scratch, nodes: Array, targets: Array) -> None:
            layout.write_edges.unchecked(struct, rule, memory, nodes, len(nodes), targets, cache)

        return Linker(self.targets, None, rule, write, self.capacity, job, undo)

    def _explorer(self, store: Store, slack: float, hops: int) -> Explore:
        request, struct = self.request(store, 16, Knobs(slack), budget=hops), self.struct

        def explore(memory: Scratch, some: Array, found: Array) -> None:
            explore_graph.unchecked(struct, request, memory, some, len(some), found, hops)

        return explore

    def _choose(self, store: Store, linker: Linker, nodes: Array, how: Pass, stage: str = "") -> Array:
        hops = how.hops * self.degree // BLOCK
        return linker.choose(nodes, self._explorer(store, how.slack, hops), hops, self.degree, stage)

    def _link(self, store: Store, linker: Linker, nodes: Array, how: Pass, stage: str) -> Array:
        chosen = self._choose(store, linker, nodes, how, stage)
        linker.link(nodes, chosen, int(how.ranks * self.degree), f"{stage}, in reverse")
        return chosen

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return code_size(dim) + cls.degree_of(options) * (8 + min(round_up(dim, 64), 384) / 8)

    @classmethod
    def building_bytes(cls, dim: int, options: Mapping[str, Any]) -> float:
        """A node's projection, its candidates, the edges that it chose, and those that it is offered."""
        return 4 * min(round_up(dim, 64), 384) + 40 * cls.degree_of(options) + 64

    def state(self) -> State:
        return self._model() | {"records": self.records[: self.count]}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        graph = cls(**cls._restored(state), count=len(state["records"]))._checked(store)
        check_targets(graph.targets, graph.count)
        return graph

    @property
    def capacity(self) -> int:
        return len(self.records)

    def work_cost(self) -> float:
        return 60 + self.stride / 12
