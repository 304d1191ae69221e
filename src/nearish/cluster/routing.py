"""Which shards a query visits, from a measurement of the true neighbours that each choice would have missed."""

import io
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from nearish.cluster.cells import Cells, squared_distances
from nearish.codecs.space import directions
from nearish.memory import Array
from nearish.storage import disk

KS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)  # a larger k visits every shard
DEPTH = KS[-1]
LEAST_PROBES = 200  # fewer measure nothing worth promising
MARGINS = 128
USUAL = 0.995  # of the measured queries; one beyond these visits every shard
ROUTING_SHARE = 0.5  # of the misses that a recall allows; the shards' own searches get the rest


def shard_recall(recall: float) -> float:
    return 1 - (1 - recall) * (1 - ROUTING_SHARE)


def reaches(distances: Array, queries: Array, metric: str) -> Array:
    """Distances, with a row for each query, on a scale that does not depend on the query's length."""
    return (
        distances / np.maximum(np.linalg.norm(queries, axis=1, keepdims=True), 1e-30) if metric == "dot" else distances
    )


def _apart(queries: Array, landmarks: Array) -> Iterable[Array]:
    return squared_distances(directions(queries), landmarks, np.ones(len(landmarks), np.float32))


@dataclass(frozen=True)
class Table:
    """What one set of probe queries showed. A query visits the shards whose gap is within a margin."""

    margins: Array
    misses: Array  # by k and margin: the share of true neighbours that is safe to expect outside those shards
    visits: Array  # by margin: the mean number of shards
    reach: Array  # by k: how far a usual query's k-th neighbour is at most
    strangeness: float  # how far a usual query is at most from a cell or, under dot, from a landmark
    landmarks: Array  # under dot, where queries need not resemble items, the probes' directions

    @classmethod
    def measure(cls, cells: Cells, metric: str, probes: Array, homes: Array, distances: Array) -> Self:
        """`homes` and `distances` give the shard and the distance of each probe's true neighbours, nearest first."""
        gaps, strangeness = cells.gaps(probes)
        needed = np.take_along_axis(gaps, homes, axis=1)
        # The levels crowd towards the top, where high recalls are decided.
        levels = 1 - np.geomspace(1, 1e-4, MARGINS)
        margins = np.unique([0, *np.quantile(needed[:, :10], levels), *np.quantile(needed, levels)])
        ks, misses = np.array(KS), []
        for margin in margins:
            missed = (needed > margin).cumsum(axis=1)[:, ks - 1] / ks
            # Two standard errors on the safe side, and two more failed probes: seeing none proves little.
            misses.append(missed.mean(axis=0) + 2 * missed.std(axis=0) / np.sqrt(len(probes)) + 2 / len(probes))
        landmarks = directions(probes if cells.geometry == "dot" else probes[:0])
        if len(landmarks):
            strangeness = np.concatenate([np.partition(each, 1, axis=1)[:, 1] for each in _apart(probes, landmarks)])
        return cls(
            margins,
            np.array(misses).T,
            np.searchsorted(np.sort(gaps, axis=None), margins, "right") / len(probes),
            np.quantile(reaches(distances, probes, metric)[:, ks - 1], USUAL, axis=0),
            float(np.quantile(strangeness, USUAL)),
            landmarks,
        )

    def rung(self, k: int, recall: float, excluded: int = 0) -> int | None:
        """The narrowest margin that keeps the routing's part of the promise, if any does."""
        depth = k + excluded
        if depth > DEPTH:
            return None
        # The k that remain are among the nearest `depth`, and at worst they suffer all the misses of those.
        allowed = (1 - recall) * ROUTING_SHARE * k / depth
        above = int(np.searchsorted(KS, depth))
        misses = self.misses[above - (KS[above] > depth) : above + 1].max(axis=0)
        (enough,) = np.nonzero(misses <= allowed)
        return int(enough[0]) if len(enough) else None


@dataclass(frozen=True)
class Router:
    cells: Cells
    tables: dict[str, Table]  # by their probes: "rows", the user's "queries", both or neither

    def basis(self, stored: bool = False) -> str | None:
        """The table for the user's queries, or for `stored` items as queries."""
        if not stored and "queries" in self.tables:
            return "queries"
        return "rows" if "rows" in self.tables and (stored or self.cells.geometry != "dot") else None

    def route(self, queries: Array, k: int, recall: float, excluded: Array, stored: bool) -> tuple[Array, Array]:
        """Whether each query visits each shard, and the reach beyond which its k-th hit sends it to the others too."""
        margins, limits = np.full(len(queries), np.inf), np.full(len(queries), np.inf)
        basis = self.basis(stored)
        if basis is None:
            return np.ones((len(queries), len(self.cells.shards)), bool), limits
        table = self.tables[basis]
        for count in set(excluded.tolist()):
            if (rung := table.rung(k, recall, count)) is not None:
                margins[excluded == count] = table.margins[rung]
                limits[excluded == count] = np.interp(k + count, KS, table.reach)
        gaps, strangeness = self.cells.gaps(queries)
        if len(table.landmarks):
            strangeness = np.concatenate([each.min(axis=1) for each in _apart(queries, table.landmarks)])
        margins[~(strangeness <= table.strangeness)] = np.inf
        return ~(gaps > margins[:, None]), limits  # so that a gap that overflowed is visited

    def pack(self) -> bytes:
        parts: dict[str, Cells | Table] = {"cells": self.cells, **self.tables}
        arrays = {
            f"{name}.{each.name}": getattr(part, each.name) for name, part in parts.items() for each in fields(part)
        }
        np.savez(buffer := io.BytesIO(), **arrays)
        return buffer.getvalue()

    @classmethod
    def unpack(cls, stream: io.FileIO) -> Self:
        parts: dict[str, dict[str, Any]] = {}
        try:
            with np.load(io.BytesIO(stream.readall()), allow_pickle=False) as arrays:  # a zip file has checksums
                for key, array in arrays.items():
                    name, field = key.split(".")
                    parts.setdefault(name, {})[field] = array if array.ndim else array.item()
            return cls(Cells(**parts.pop("cells")), {name: Table(**part) for name, part in parts.items()})
        except (zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise disk.damaged(str(stream.name), "its arrays cannot be read") from error
