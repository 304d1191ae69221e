"""The two-way map between users' ids and row numbers."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from nearish.catalog.id_arrays import INT64, as_ids
from nearish.catalog.runs import locate, position, pushed, union
from nearish.errors import InputError
from nearish.memory import Array, distinct_rows

FEW = 20  # ids that are sooner looked up one by one, if that takes no search of an array
BISECTION = 4  # and how many of those look-ups such a search is worth


class _Buffer:
    """Ids by row, shared by the maps that derive from one another. Each reads only its own first rows."""

    def __init__(self, values: Array, used: int) -> None:
        self.values = values
        self._used = used
        self._lock = threading.Lock()

    def extended(self, count: int, ids: Array) -> "_Buffer":
        """The first `count` ids and then `ids`: in place, unless there is no room or another map has taken it."""
        stop = count + len(ids)
        with self._lock:
            if self._used == count and stop <= len(self.values):
                self.values[count:stop], self._used = ids, stop
                return self
        values = np.empty(max(stop, count + count // 2), ids.dtype)
        values[:count], values[count:stop] = self.values[:count], ids
        return _Buffer(values, stop)


class _Span:
    """Consecutive rows, indexed by id when first asked. An id that was reused maps to its newest row."""

    def __init__(self, start: int, ids: Array) -> None:
        self.start = start
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def joined(self, newer: "_Span") -> "_Span":
        return _Span(self.start, np.concatenate((self.ids, newer.ids)))

    @cached_property
    def _by_string(self) -> dict[str, int]:
        return dict(zip(self.ids.tolist(), range(self.start, self.start + len(self)), strict=True))

    @cached_property
    def _by_integer(self) -> tuple[Array, Array]:
        order = self.ids.argsort(kind="stable")
        return self.ids[order], order + self.start

    def rows_of(self, ids: Array) -> Array:
        if ids.dtype.hasobject:
            return np.fromiter(map(self._by_string.get, ids.tolist(), repeat(-1)), np.int64, len(ids))
        ascending, rows = self._by_integer
        positions, found = locate(ascending, ids)
        return np.where(found, rows[positions], -1)

    def row_of(self, id: int | str) -> int:
        if isinstance(id, str):
            return self._by_string.get(id, -1)
        ascending, rows = self._by_integer
        at = position(ascending, id)
        return -1 if at is None else int(rows.item(at))


@dataclass(frozen=True, eq=False)
class IdMap:
    """Immutable. Of the rows that have had one id, only the newest can be live."""

    count: int = 0
    next_default: int = 0  # above every integer id there has ever been
    buffer: _Buffer | None = None  # None while each row's id is its number
    spans: tuple[_Span, ...] = ()
    dead: tuple[Array, ...] = ()

    @staticmethod
    def of(ids: Array, next_default: int) -> "IdMap":
        return IdMap(len(ids), next_default, _Buffer(ids, len(ids)), (_Span(0, ids),) if len(ids) else ())

    @cached_property
    def strings(self) -> bool:
        return self.buffer is not None and self.buffer.values.dtype == object

    @property
    def undecided(self) -> bool:
        """Whether there has never been an id, so that the first may be of either type."""
        return self.buffer is None and self.next_default == 0

    def coerce(self, given: Any) -> Array:
        ids = as_ids(given)
        if ids.dtype.hasobject == self.strings or self.undecided:
            return ids
        if not len(ids):
            return ids.astype(object if self.strings else np.int64)
        wanted = "strings" if self.strings else "integers"
        raise InputError(f"this index's ids are {wanted}, but got the id {ids.item(0)!r:.80}; pass {wanted}")

    def ids_of(self, rows: Array) -> Array:
        return rows.astype(np.int64, copy=False) if self.buffer is None else self.buffer.values[rows]

    def rows_of(self, ids: Array) -> Array:
        """The live row of each coerced id, or −1."""
        if len(ids) == 1:
            return np.array([self._row_of(ids.item())])
        if self.spans:
            rows = self.spans[0].rows_of(ids)
            for span in self.spans[1:]:
                np.maximum(rows, span.rows_of(ids), out=rows)
        elif self.count:
            rows = np.where(ids.view(np.uint64) < self.count, ids, -1)  # a negative id is then too large
        else:
            return np.full(len(ids), -1)
        for dead in self.dead:
            rows[locate(dead, rows)[1]] = -1
        return rows

    def known_rows(self, ids: Array) -> Array:
        bisections = len(self.dead) + (0 if self.strings else len(self.spans))
        if len(ids) * (1 + BISECTION * bisections) > FEW:
            return distinct_rows(self.rows_of(ids))
        return np.array(sorted(set(map(self._row_of, ids.tolist())) - {-1}), np.int64)

    def _row_of(self, id: Any) -> int:
        """For a few ids, on which array calls would take longer than a search."""
        row = id if self.count and not self.spans and 0 <= id < self.count else -1
        for span in self.spans:
            row = max(row, span.row_of(id))
        for dead in self.dead:
            if position(dead, row) is not None:
                return -1
        return row

    def defaults(self, count: int) -> Array:
        if self.strings:
            raise InputError("this index's ids are strings, so it cannot make them up; pass ids")
        if self.next_default + count > INT64.stop:
            raise InputError(f"there are no default ids left above the id {self.next_default - 1}; pass ids")
        return np.arange(1, count + 1) + (self.next_default - 1)  # the counter itself may be 2**63

    def require_new(self, ids: Array) -> None:
        """Refuse an id that is live, or that occurs twice."""
        taken = self.rows_of(ids) >= 0
        if taken.any():
            row = int(taken.argmax())
            raise InputError(f"the id {ids.item(row)!r:.80} in row {row} exists already; use upsert to replace it")
        require_distinct(ids)

    def appended(self, ids: Array) -> "IdMap":
        if not len(ids):
            return self
        count, strings = self.count + len(ids), ids.dtype == object
        next_default = 0 if strings else max(self.next_default, int(ids.max()) + 1)
        if self.buffer is not None:
            spans = pushed(self.spans, _Span(self.count, ids), _Span.joined)
            return IdMap(count, next_default, self.buffer.extended(self.count, ids), spans, self.dead)
        if not strings and not np.count_nonzero(ids != np.arange(self.count, count)):
            return IdMap(count, next_default, dead=self.dead)
        return replace(IdMap.of(np.concatenate((np.arange(self.count), ids)), next_default), dead=self.dead)

    def removed(self, rows: Array) -> "IdMap":
        if not len(rows):
            return self
        dead = pushed(self.dead, np.sort(rows), lambda older, newer: union([older, newer]))
        return IdMap(self.count, self.next_default, self.buffer, self.spans, dead)

    def dead_rows(self) -> Array:
        return union(list(self.dead))

    def taken(self, kept: Array) -> "IdMap":
        if len(kept) == self.count:
            return self
        still_dead = np.flatnonzero(np.isin(kept, self.dead_rows()))
        return IdMap.of(self.ids_of(kept).copy(), self.next_default).removed(still_dead)


def require_distinct(ids: Array) -> None:
    if len(ids) < 2 or (len(set(ids.tolist())) == len(ids) if ids.dtype == object else np.diff(np.sort(ids)).all()):
        return
    last = _Span(0, ids).rows_of(ids)
    row = int((last != np.arange(len(ids))).argmax())
    raise InputError(f"the id {ids.item(row)!r:.80} is given twice, in rows {row} and {last[row]}; give each id once")
