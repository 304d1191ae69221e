"""`diskann`: the fast graph, served from its file (see `kernels.disk`). Its effort is about the number of reads.

It is built in parts that fit in memory. Each row is in two, and its record gets edges from both.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from nearish.codecs.store import WINDOW, Store, row_bytes
from nearish.jobs import Job
from nearish.kernels import records as layout
from nearish.kernels.disk import merge_edges, search_disk
from nearish.kernels.nibbles import BLOCK
from nearish.kernels.pages import PAGE
from nearish.kinds.base import Materials, State, require, within
from nearish.kinds.geometry import MOST_EDGE_BITS, Neighbourhoods
from nearish.kinds.graph import Graph
from nearish.kinds.linking import TwinTable
from nearish.kinds.overlap import overlapping_parts
from nearish.kinds.records import ROOTS, RecordGraph
from nearish.memory import VECTOR, Array, allocate, round_up
from nearish.storage.sections import Streamed

MOST_ROOTS = 32_768  # scoring these takes about as long as one read, and saves several
ROWS_A_ROOT = 64
SMALLEST_PART = 2000


class Shape(NamedTuple):
    """What a record holds, so that it fills whole pages or a page holds whole records."""

    size: int
    degree: int
    bits: int

    @classmethod
    def of(cls, vector: int, dim: int, degree: int | None, bits: int, fine: bool) -> Self:
        """It gives up 64 of the `bits` that an edge wants to save a page. Spare room goes to edges, then to bits."""

        def needed(degree: int, bits: int) -> int:
            return round_up(vector, VECTOR) + 4 * bits * fine + degree * (8 + bits // 8)

        degree = degree and round_up(degree, BLOCK)
        least = needed(degree or BLOCK, bits - 64 if bits > 128 else bits)
        size = round_up(least, PAGE) if least > PAGE else 1 << (least - 1).bit_length()
        degree = degree or (2 * BLOCK if needed(2 * BLOCK, bits) <= size else BLOCK)
        widths = range(64, min(round_up(dim, 64), MOST_EDGE_BITS) + 1, 64)
        return cls(size, degree, max(bits for bits in widths if needed(degree, bits) <= size))


@dataclass(frozen=True)
class DiskGraph(RecordGraph):
    """Its `records` are the store's rows, of which it has the first `count`."""

    vector_bytes: int = 0

    MAPS_VECTORS = PAGED = True
    kernel = search_disk

    @classmethod
    def build(cls, materials: Materials) -> Self:
        store, workspace = materials.store, materials.workspace
        trained = workspace.remembered("model", partial(_trained, materials))
        blank, shape = Graph.restore(trained["graph"], store), Shape(*trained["shape"])
        blank = blank.with_degree(round_up(shape.degree // 2, BLOCK))
        part_bytes = store.struct.stride + blank.stride + Graph.building_bytes(blank.bits, {"degree": blank.degree})
        capacity = int(np.clip(workspace.budget / part_bytes - 24 * store.count / part_bytes, SMALLEST_PART, 2**31))

        roots = np.sort(materials.training[: np.clip(store.count // ROWS_A_ROOT, ROOTS, min(MOST_ROOTS, capacity))])
        graph = replace(
            cls(**_fields(blank)),
            records=allocate((0, shape.size), np.uint8),
            count=store.count,
            degree=shape.degree,
            twins=TwinTable.among(materials.distinct),
            vector_bytes=store.struct.stride,
        ).rooted_at(store, roots)

        def records() -> State:
            parts = _divided(materials, blank, capacity)
            template = blank.with_degree(shape.degree) if len(parts) == 1 else blank
            edges = [_linked(materials, template, parts, number) for number in range(len(parts))]
            merged = graph._merged(store, template, list(zip(parts, edges, strict=True)), materials.job)
            return {"records.paged": Streamed((store.count, shape.size), merged)}

        graph = replace(graph, records=workspace.remembered("records", records)["records.paged"])
        workspace.forget("part*")
        return graph

    def rooted_at(self, store: Store, rows: Array) -> Self:
        blank = replace(Graph(**_fields(self)), count=0).with_degree(BLOCK)
        rooted = blank.rooted(store.taken(rows, Job(1)))
        return replace(self, roots=rows[rooted.roots].astype(np.int32), root_blocks=rooted.root_blocks)

    def _merged(self, store: Store, template: Graph, parts: list[tuple[Array, Array]], job: Job) -> Iterator[Array]:
        """The records, a few at a time. `parts` are ascending rows, with what each has after its own code."""
        width, step = parts[0][1].shape[1], WINDOW // 2 // self.stride
        for start in range(0, self.count, step):
            rows = np.arange(start, min(self.count, start + step))
            pairs, met = np.full((2 * len(rows), width), 255, np.uint8), np.zeros(len(rows), np.int64)
            for members, edges in parts:
                first, last = np.searchsorted(members, np.array([start, start + step], members.dtype))
                places = members[first:last] - start
                pairs[2 * places + met[places]] = edges[first:last]
                met[places] += 1
            records = np.zeros((len(rows), self.stride), np.uint8)
            records[:, : self.vector_bytes] = store.packed(rows)
            records[:, self.own - self.origin_bytes : self.own] = pairs[::2, : self.origin_bytes]
            given = template.struct.replace(records=pairs, stride=width, own=self.origin_bytes)
            merge_edges(given, self.struct.replace(records=records), len(rows))
            yield records
            job.report("Merging the parts", int(rows[-1]) + 1, self.count)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        raise NotImplementedError("a paged structure takes no more rows")

    def housed(self, store: Store) -> Store:
        return store.over(self.records)

    @property
    def own(self) -> int:
        return round_up(self.vector_bytes, VECTOR) + self.origin_bytes

    @property
    def stride(self) -> int:
        return int(self.records.shape[1])

    @property
    def targets(self) -> Array:
        spans = np.array_split(np.arange(self.count), 1 + self.count * self.stride // WINDOW)
        return np.concatenate([self.targets_of(rows) for rows in spans])

    def targets_of(self, nodes: Array) -> Array:
        return self.records[nodes][:, self.own : self.own + 4 * self.degree].copy().view(np.int32)

    @cached_property
    def struct(self) -> layout.Graph:
        return self._struct(None)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return 4 + (8 + min(round_up(dim, 64), 256) / 8) / ROWS_A_ROOT  # a page's checksum, and the roots

    @classmethod
    def building_bytes(cls, dim: int, options: Mapping[str, Any]) -> float:
        return 32

    @classmethod
    def stored_bytes(cls, dim: int, precision: str, options: Mapping[str, Any]) -> int:
        bits = 128 if dim <= 128 else 192
        return Shape.of(row_bytes(dim, precision), dim, options.get("degree"), min(bits, round_up(dim, 64)), False).size

    def state(self) -> State:
        return self._model() | {"count": self.count}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        graph = cls(**cls._restored(state), records=store.base, vector_bytes=store.struct.stride)  # type: ignore[arg-type]
        require(graph.own + graph.degree // BLOCK * (4 * BLOCK + graph.block_bytes) <= graph.stride)
        require(graph.count <= len(store.base) and within(graph.twins.rows, 0, graph.count))
        return graph._checked(store)

    @property
    def capacity(self) -> int:
        return self.count

    def block(self, knobs: Any) -> int:
        return 8

    def work_cost(self) -> float:
        return 3000


def _trained(materials: Materials) -> State:
    store, near = materials.store, Neighbourhoods(materials, materials.space())
    wanted = materials.options.get("degree"), near.edge_bits(), near.too_fine_for_bytes()
    shape = Shape.of(store.struct.stride, store.dim, *wanted)
    return {"graph": Graph.blank(materials, near, shape.bits).state(), "shape": list(shape)}


def _fields(graph: RecordGraph) -> dict[str, Any]:
    return {field.name: getattr(graph, field.name) for field in fields(RecordGraph)}


def _divided(materials: Materials, blank: Graph, capacity: int) -> list[Array]:
    def divide() -> State:
        parts = overlapping_parts(materials, blank.space, capacity)
        return {"rows": np.concatenate(parts), "ends": np.cumsum([len(rows) for rows in parts])}

    if len(materials.training) <= capacity:
        return [np.sort(materials.training)]
    division = materials.workspace.remembered("parts", divide)
    return np.split(division["rows"], division["ends"][:-1])


def _linked(materials: Materials, blank: Graph, parts: list[Array], number: int) -> Array:
    """For each row of a part, its record in a graph of that part, from its origin on, with the store's row numbers."""
    rows, job = parts[number], materials.job if len(parts) == 1 else Job(materials.job.threads)

    def link() -> State:
        order = materials.rng(100 + number).permutation(len(rows)).astype(np.int32)
        graph = blank.linked(materials.store.taken(rows, job), order, job)
        graph.targets[...] = np.append(rows, -1).astype(np.int32)[graph.targets]
        return {"edges.paged": graph.records[: len(rows), graph.own - graph.origin_bytes :]}

    edges: Array = materials.workspace.remembered(f"part{number}", link)["edges.paged"]
    materials.job.report("Linking parts" if len(parts) > 1 else "", number + 1, len(parts))
    return edges
