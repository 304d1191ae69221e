"""The parts of a parsed filter. Each can list its rows, or test given ones, whichever costs less."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from nearish.catalog.column import Column, Run
from nearish.catalog.postings import SORT_COST, Codes
from nearish.catalog.runs import union
from nearish.memory import Array


class Condition(Protocol):
    def cost(self) -> int:
        """About how many rows `rows` has to touch."""

    def rows(self) -> Array:
        """The rows that pass, ascending."""

    def test(self, rows: Array) -> Array:
        """Whether each of the given rows passes."""


@dataclass(slots=True)
class Compare:
    column: Column
    operator: str
    key: Any

    def _codes(self, run: Run) -> Codes:
        return run.postings.compare(self.operator, self.key)

    def cost(self) -> int:
        return sum(run.postings.count(self._codes(run)) for run in self.column.runs)

    def rows(self) -> Array:
        return self.column.find(lambda run: run.postings.positions(self._codes(run)))

    def test(self, rows: Array) -> Array:
        return self.column.test(rows, lambda run, positions: run.postings.holds(positions, self._codes(run)))


@dataclass(slots=True)
class Present:
    column: Column

    def cost(self) -> int:
        return sum(map(len, self.column.runs))

    def rows(self) -> Array:
        return self.column.find(lambda run: np.flatnonzero(run.present))

    def test(self, rows: Array) -> Array:
        return self.column.test(rows, lambda run, positions: run.present[positions])


@dataclass(slots=True)
class Not:
    part: Condition
    count: int

    def cost(self) -> int:
        return self.count

    def rows(self) -> Array:
        passing = np.ones(self.count, bool)
        passing[self.part.rows()] = False
        return np.flatnonzero(passing)

    def test(self, rows: Array) -> Array:
        return ~self.part.test(rows)


@dataclass(slots=True)
class And:
    parts: list[Condition]

    def cost(self) -> int:
        return min(part.cost() for part in self.parts)

    def rows(self) -> Array:
        narrowest, *others = sorted(self.parts, key=lambda part: part.cost())
        rows = narrowest.rows()
        for part in others:
            rows = rows[part.test(rows)]
        return rows

    def test(self, rows: Array) -> Array:
        passing = np.ones(len(rows), bool)
        for part in self.parts:
            passing &= part.test(rows)
        return passing


@dataclass(slots=True)
class Or:
    parts: list[Condition]
    count: int

    def cost(self) -> int:
        return sum(part.cost() for part in self.parts)

    def rows(self) -> Array:
        if self.cost() * SORT_COST <= self.count:
            return union([part.rows() for part in self.parts])
        passing = np.zeros(self.count, bool)
        for part in self.parts:
            passing[part.rows()] = True
        return np.flatnonzero(passing)

    def test(self, rows: Array) -> Array:
        passing = np.zeros(len(rows), bool)
        for part in self.parts:
            passing |= part.test(rows)
        return passing
