"""One attribute's values by row: immutable runs, in which a newer value hides an older one for the same row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa

from nearish.catalog.casts import conform, is_open
from nearish.catalog.postings import Postings, as_numpy
from nearish.catalog.runs import locate, position, pushed, union
from nearish.catalog.sizes import VALUE_BYTES, size_of
from nearish.memory import Array


@dataclass(frozen=True, eq=False)
class Run:
    """A value for each of some ascending rows. Consecutive rows are kept as a range."""

    rows: range | Array
    values: pa.Array

    @staticmethod
    def of(rows: Array, values: pa.Array) -> "Run":
        first = int(rows[0]) if len(rows) else 0
        consecutive = not len(rows) or rows[-1] - first == len(rows) - 1
        return Run(range(first, first + len(rows)) if consecutive else rows, values)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def postings(self) -> Postings:
        return Postings(self.values)

    @cached_property
    def present(self) -> Array:
        return as_numpy(self.values.is_valid())

    def row_array(self) -> Array:
        return np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows

    def rows_at(self, positions: Array) -> Array:
        return positions + self.rows.start if isinstance(self.rows, range) else self.rows[positions]

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """The position of each row in this run, and whether it is here at all."""
        if isinstance(self.rows, range):
            return rows - self.rows.start, (rows >= self.rows.start) & (rows < self.rows.stop)
        return locate(self.rows, rows)

    def position(self, row: int) -> int | None:
        if isinstance(self.rows, range):
            return row - self.rows.start if row in self.rows else None
        return position(self.rows, row)

    def shifted(self, by: int) -> "Run":
        rows = self.rows
        return Run(range(rows.start + by, rows.stop + by) if isinstance(rows, range) else rows + by, self.values)

    def moved(self, targets: Array) -> "Run":
        """The value of each row `r` at row `targets[r]` instead."""
        if len(self.rows) == 1:
            return self.shifted(int(targets[self.rows[0]] - self.rows[0]))
        rows = targets[self.row_array()]
        order = rows.argsort()
        return Run.of(rows[order], self.values.take(order))

    def merged(self, newer: "Run") -> "Run":
        values = pa.concat_arrays([self.values, newer.values])
        if isinstance(self.rows, range) and isinstance(newer.rows, range) and self.rows.stop == newer.rows.start:
            return Run(range(self.rows.start, newer.rows.stop), values)
        rows = np.concatenate((self.row_array(), newer.row_array()))
        if self.rows[-1] < newer.rows[0]:
            return Run(rows, values)
        order = rows.argsort(kind="stable")
        rows = rows[order]
        newest = np.append(rows[1:] != rows[:-1], True)
        return Run.of(rows[newest], values.take(order[newest]))


@dataclass(frozen=True, eq=False)
class Column:
    """Immutable. A row that no run holds is null."""

    name: str
    type: pa.DataType
    runs: tuple[Run, ...] = ()

    @staticmethod
    def of(name: str, run: Run) -> "Column":
        return Column(name, run.values.type, (run,) if len(run) else ())

    def fitted(self, given: Run) -> tuple["Column", Run]:
        """This column and a user's values for it, brought to one type."""
        kind = given.values.type
        if kind == self.type:
            return self, given
        if is_open(self.type) and given.values.null_count < len(given) and _extends(kind, self.type):
            runs = tuple(Run(run.rows, conform(self.name, run.values, kind, int)) for run in self.runs)
            return Column(self.name, kind, runs), given
        return self, Run(given.rows, conform(self.name, given.values, self.type, lambda at: int(given.rows[at])))

    def written(self, run: Run) -> "Column":
        return Column(self.name, self.type, pushed(self.runs, run, Run.merged))

    def whole(self) -> Run:
        """All the runs as one."""
        if not self.runs:
            return Run(range(0), pa.nulls(0, self.type))
        return reduce(lambda newer, older: older.merged(newer), reversed(self.runs))

    def _holders(self, rows: Array) -> Iterator[tuple[Run, Array, Array]]:
        """Each run that has the current value for some of `rows`, their places in `rows`, and theirs in the run."""
        pending = np.ones(len(rows), bool)
        for run in reversed(self.runs):
            positions, found = run.locate(rows)
            (places,) = (found & pending).nonzero()
            if len(places):
                yield run, places, positions[places]
                if len(places) == len(rows):
                    return
                pending[places] = False

    def gathered(self, rows: Array) -> Run:
        """The values of `rows`, in any order and with repeats, by their place in `rows`."""
        if len(rows) == 1:  # as for every column of a one-row upsert, where array calls would cost several times more
            for run in reversed(self.runs):
                if (at := run.position(int(rows[0]))) is not None:
                    return Run(range(1), run.values.slice(at, 1))
            return Column(self.name, self.type).whole()
        runs = tuple(Run.of(places, run.values.take(positions)) for run, places, positions in self._holders(rows))
        return Column(self.name, self.type, runs).whole()

    def take(self, rows: Array) -> pa.Array:
        run = self.gathered(rows)
        if len(run) == len(rows):
            return run.values
        sources = np.full(len(rows), -1)
        sources[run.row_array()] = np.arange(len(run))
        return run.values.take(pa.array(sources, mask=sources < 0))

    def size(self, rows: Array) -> int:
        """About the bytes of `take(rows)`, with the column's name beside each value."""
        held = sum(size_of(run.values, at, at + 1) - VALUE_BYTES * len(at) for run, _, at in self._holders(rows))
        return held + len(rows) * (VALUE_BYTES + len(self.name))

    def find(self, positions_in: Callable[[Run], Array]) -> Array:
        """The ascending rows whose current value is at one of the ascending positions picked from each run."""
        parts = []
        for newer, run in enumerate(self.runs, 1):
            rows = run.rows_at(positions_in(run))
            for other in self.runs[newer:]:
                if len(rows) and other.rows[0] <= run.rows[-1]:
                    rows = rows[~other.locate(rows)[1]]
            if len(rows):
                parts.append(rows)
        return parts[0] if len(parts) == 1 else union(parts)

    def test(self, rows: Array, passes: Callable[[Run, Array], Array]) -> Array:
        """For each row, what `passes` says of its position in the run that holds its current value."""
        result = np.zeros(len(rows), bool)
        for run, places, positions in self._holders(rows):
            result[places] = passes(run, positions)
        return result


def _extends(kind: pa.DataType, unsettled: pa.DataType) -> bool:
    """Whether `kind` is a type that ends in nulls with something in place of those nulls."""
    if pa.types.is_list(unsettled):
        return pa.types.is_list(kind) and _extends(kind.value_type, unsettled.value_type)
    return True
