"""What `hnsw` and `vamana` share: layers of edges that are searched with a beam (see `kernels.beam`)."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearish.codecs.store import Store
from nearish.jobs import Job
from nearish.kernels.beam import MAX_BEAM, Layers, explore_layers, search_layers
from nearish.kernels.bytes import Codes, code_size, encode_codes
from nearish.kernels.links import Edges
from nearish.kernels.scratch import Scratch, scratch
from nearish.kernels.space import Space
from nearish.kinds.base import Knobs, Materials, State, Structure, require, steps, within
from nearish.kinds.linking import Linker, TwinTable, arrivals, batches, check_targets, pruner
from nearish.memory import Array, allocate, with_room

GROWTH = 0.125  # a batch's size, for the graph's. Less gives a slightly better graph and prunes more often.


@dataclass(frozen=True)
class Layer:
    targets: Array
    places: Array | None  # for each row in an upper layer, its list of targets
    size: int

    def with_nodes(self, nodes: Array, known_rows: int, rows: int) -> Self:
        targets = with_room(self.targets, self.size, self.size + len(nodes))
        targets[self.size : self.size + len(nodes)] = -1
        places = None if self.places is None else with_room(self.places, known_rows, rows)
        if places is not None:
            places[known_rows:rows] = 0  # an addition that failed may have left some
            places[nodes] = self.size + np.arange(len(nodes))
        return type(self)(targets, places, self.size + len(nodes))


@dataclass(frozen=True)
class Layered(Structure):
    """`settings` holds the options, whether searches walk by `exact` distances, and whether builds must (`fine`)."""

    space: Space
    codes: Array
    count: int
    layers: list[Layer]
    twins: TwinTable
    settings: dict[str, Any]
    start: int

    GROWS = True
    kernel = search_layers

    @classmethod
    def _unlinked(cls, materials: Materials, space: Space, degrees: list[int], settings: dict[str, Any]) -> Self:
        layers = [
            Layer(allocate((0, degree), np.int32), allocate(0, np.int32) if level else None, 0)
            for level, degree in enumerate(degrees)
        ]
        codes = allocate((0, code_size(materials.store.dim)), np.uint8)
        settings = settings | {"dim": materials.store.dim, "seed": materials.seed}
        return cls(space, codes, 0, layers, TwinTable.among(materials.distinct), settings, 0)

    def _with_rows(self, store: Store, levels: Array, job: Job) -> Self:
        """With a code, and empty lists of targets up to its level, for each new row."""
        rows = np.arange(self.count, store.count)
        layers = [layer.with_nodes(rows[levels >= n], self.count, store.count) for n, layer in enumerate(self.layers)]
        graph = replace(self, codes=with_room(self.codes, self.count, store.count), count=store.count, layers=layers)

        def encode(start: int, stop: int) -> None:
            encode_codes(codes, store.struct, self.space, scratch(), self.count + start, self.count + stop)

        codes = graph.struct.codes
        job.run(encode, len(rows), "Encoding", 256)
        return graph

    @cached_property
    def struct(self) -> Layers:
        edges = [
            Edges(
                targets=layer.targets, stride=layer.targets.shape[1], degree=layer.targets.shape[1], places=layer.places
            )
            for layer in self.layers
        ]
        size = self.codes.shape[1]
        return Layers(
            edges=Edges.joined(edges),
            count=len(edges),
            start=self.start,
            codes=Codes(data=self.codes, stride=size, size=size, dim=self.settings["dim"]),
            twins=self.twins.struct(),
            exact=self.settings["exact"],
        )

    def _linker(self, store: Store, level: int, alpha: float, job: Job, undo: ExitStack | None) -> Linker:
        layer = self.layers[level]
        if store.metric != "cosine":  # 1 − cosine is already a square
            alpha *= alpha
        exact = self.settings["exact"]
        rule = pruner(store, self.space, self.struct.codes, exact=exact, pool=4096, alpha=alpha, loosest=alpha)

        def write(_: Scratch, nodes: Array, targets: Array) -> None:
            layer.targets[nodes if layer.places is None else layer.places[nodes]] = targets

        return Linker(layer.targets[: layer.size], layer.places, rule, write, self.capacity, job, undo)

    def _choose(self, store: Store, linker: Linker, level: int, nodes: Array, stage: str = "") -> Array:
        beam = self.settings["beam"]
        pool = max(beam, self.settings.get("pool", 0))
        request, width = self.request(store, pool, Knobs(beam)), pool + beam + 32
        struct = self.struct.replace(exact=self.settings["fine"])

        def explore(memory: Scratch, some: Array, found: Array) -> None:
            explore_layers.unchecked(struct, request, memory, level, some, len(some), found, width)

        return linker.choose(nodes, explore, width, self.settings["degree"], stage)

    def _link_above(self, store: Store, linkers: list[Linker], nodes: Array, levels: Array) -> None:
        for level in range(1, int(levels.max(initial=0)) + 1):  # upwards, so that descents meet linked nodes only
            upper = nodes[levels >= level]
            linkers[level].link(upper, self._choose(store, linkers[level], level, upper), self.settings["degree"])

    def _insert(self, store: Store, nodes: Array, levels: Array, alpha: float, present: int, job: Job) -> Self:
        """Link distinct rows, in random order, in among `present` nodes."""
        linkers, done = [self._linker(store, n, alpha, Job(job.threads), None) for n in range(len(self.layers))], 0
        for batch in batches(nodes, present, GROWTH if present == 1 else 0.02):
            linkers[0].link(batch, self._choose(store, linkers[0], 0, batch), self.settings["degree"])
            self._link_above(store, linkers, batch, levels[done : done + len(batch)])
            done += len(batch)
            job.report("Linking nodes", done, len(nodes))
        return self

    def _without_orphans(self, store: Store, nodes: Array, job: Job) -> Self:
        """A row far from all others is pruned from every full list, and then no walk could find it."""
        self._linker(store, 0, 1.0, job, None).adopt(nodes, self.layers[0].targets[nodes])
        return self

    def _levels(self, first: int, count: int) -> Array:
        """The highest layer of each of some rows."""
        draws = np.random.default_rng([self.settings["seed"], first]).exponential(size=count)
        return np.minimum(draws / math.log(self.settings["degree"]), len(self.layers) - 1).astype(np.int32)

    def completed(self, store: Store, rows: Array, job: Job) -> Self:
        rows, levels = rows[rows != self.start], self._levels(0, self.count)
        graph = self._insert(store, rows, levels[rows], self.settings.get("alpha", 1.0), self.count, job)
        return graph._without_orphans(store, rows, job)

    def extended(self, store: Store, job: Job, undo: ExitStack) -> Self:
        levels, alpha = self._levels(self.count, store.count - self.count), self.settings.get("alpha", 1.0)
        graph, twins, degree = self._with_rows(store, levels, job), self.twins, self.settings["degree"]
        linkers = [graph._linker(store, n, alpha, Job(job.threads), undo) for n in range(len(self.layers))]
        for batch in arrivals(self.count, store.count, job):
            homes = linkers[0].admit(store, batch, graph._choose(store, linkers[0], 0, batch), degree, degree)
            twins, nodes = twins.joined(homes, batch), batch[homes == batch]
            graph._link_above(store, linkers, nodes, levels[nodes - self.count])
        return replace(graph, twins=twins)

    @classmethod
    def bytes_a_row(cls, dim: int, options: Mapping[str, Any]) -> float:
        return code_size(dim) + 8 * int(options.get("degree", 24)) + 16

    def state(self) -> State:
        layers = {
            str(n): {"targets": layer.targets[: layer.size], "places": layer.places[: self.count] if n else None}  # type: ignore[index]
            for n, layer in enumerate(self.layers)
        }
        parts = {"space": self.space.state(), "codes": self.codes[: self.count], "twins": self.twins.state()}
        return parts | {"layers": layers, "settings": self.settings, "start": self.start}

    @classmethod
    def restore(cls, state: State, store: Store) -> Self:
        count, parts = len(state["codes"]), (state["layers"][str(n)] for n in range(len(state["layers"])))
        layers = [Layer(part["targets"], part["places"], len(part["targets"])) for part in parts]
        require(state["codes"].shape[1] == code_size(store.dim) and 0 <= state["start"] < count)
        require(layers[0].size == count)
        for layer in layers:
            check_targets(layer.targets, count)
        require(all(layer.places is None or within(layer.places, 0, layer.size) for layer in layers))
        space, twins = Space.restore(state["space"]), TwinTable.restore(state["twins"])
        return cls(space, state["codes"], count, layers, twins, state["settings"], state["start"])

    @property
    def capacity(self) -> int:
        return len(self.codes)

    @property
    def options(self) -> dict[str, Any]:
        return {name: self.settings[name] for name in self.OPTIONS if name in self.settings}

    def ladder(self, k: int) -> Iterator[float]:
        return steps(k, MAX_BEAM)

    def knobs(self, effort: float, k: int, miss: float) -> Knobs:
        return Knobs(min(max(k, math.ceil(effort - 1e-6)), MAX_BEAM))

    def block(self, knobs: Knobs) -> int:
        return max(1, min(64, int(30_000 // knobs.effort)))

    def code_bytes(self) -> int:
        return self.space.width + 128

    def work_cost(self) -> float:
        return 15 + int(self.codes.shape[1]) / 12
