"""Filtered searches: `where`, `among` and `exclude`, shared or per query, as few calls to the engine as can be."""

from collections.abc import Callable, Iterator, Sized
from itertools import accumulate
from typing import Any

import numpy as np

from nearish.engine import Selection
from nearish.errors import InputError
from nearish.hits import Hits
from nearish.memory import Array
from nearish.state import NO_ROWS, State, filter_key

# Past either of these, a shared `exclude` is cheaper as one selection than as a list for each query.
EXCLUDED_ROWS = 1024
EXCLUDED_PAIRS = 1 << 22


def is_one_id(given: Any) -> bool:
    return isinstance(given, str | int) or getattr(given, "ndim", None) == 0


def each_where(where: Any) -> list[Any] | None:
    return list(where) if isinstance(where, list | tuple) else None


def each_ids(ids: Any) -> list[Any] | None:
    """The lists of ids, one for each query; None if `ids` is one list for all."""
    if hasattr(ids, "__array__"):
        ids = np.asarray(ids)
        if ids.ndim != 1:
            return list(ids) if ids.ndim else None
    elif not isinstance(ids, list | tuple):
        return None
    nested = len(ids) and (ids[0] is None or (isinstance(ids[0], Sized) and not is_one_id(ids[0])))
    return list(ids) if nested else None


class Filters:
    """The filters of one call, for `count` queries."""

    def __init__(self, state: State, count: int, where: Any, among: Any, exclude: Any) -> None:
        among, exclude = (list(ids) if isinstance(ids, Iterator) else ids for ids in (among, exclude))
        self._state, self._count, self._where, self._among = state, count, where, among
        self._wheres, self._amongs, excludes = each_where(where), each_ids(among), each_ids(exclude)
        self.per_query = False
        for name, each in (("where", self._wheres), ("among", self._amongs), ("exclude", excludes)):
            if each is not None:
                self.per_query = True
                if len(each) != count:
                    raise InputError(
                        f"{name} has {len(each)} entries for {count} queries; give one each, or one for all"
                    )
        self._deselected: Array | None = None
        self.left_out: list[Array] | None = None
        """For each query, ascending rows that its selection may have but its results must not."""
        if excludes is not None:
            self.left_out = [NO_ROWS if ids is None else state.known_rows(ids) for ids in excludes]
        elif exclude is not None:
            rows = state.known_rows(exclude)
            if len(rows) > EXCLUDED_ROWS or len(rows) * count > EXCLUDED_PAIRS:
                self._deselected = rows
            elif len(rows):
                self.left_out = [rows] * count

    def leave_out(self, own: Array) -> None:
        """Keep each query's own row from its results."""
        alone = list(own[:, None])
        self.left_out = list(map(np.union1d, self.left_out, alone)) if self.left_out else alone

    def groups(self) -> Iterator[tuple[list[int] | range, Selection | None]]:
        """The queries that have equal filters, with the rows that those allow."""
        if self._wheres is None and self._amongs is None:
            yield range(self._count), self._state.selection(self._where, self._among, self._deselected)
            return
        groups: dict[bytes | int, list[int]] = {}
        for query in range(self._count):
            own = [each[query] for each in (self._wheres, self._amongs) if each]
            groups.setdefault(filter_key(own) or query, []).append(query)
        for members in groups.values():
            where = self._wheres[members[0]] if self._wheres else self._where
            among = self._amongs[members[0]] if self._amongs else self._among
            try:
                selection = self._state.selection(where, among, self._deselected)
            except InputError as error:
                raise InputError(f"in the filter of query {members[0]}: {error}") from None
            yield members, selection

    def without(self, members: list[int] | range) -> tuple[Array, Array] | None:
        """`left_out` of some queries, in the engine's form."""
        if not self.left_out:
            return None
        lists = [self.left_out[query] for query in members]
        return np.array([0, *accumulate(map(len, lists))], np.int64), np.concatenate(lists, dtype=np.int32)


def search(state: State, queries: Array, filters: Filters, find: Callable[..., tuple[Array, Array]]) -> Hits:
    """`find(queries, only=, without=)` is the engine's search, with the call's other settings bound."""
    batch = queries if queries.ndim > 1 else queries[None]
    if filters.per_query:  # check the batch whole, so that an error names the user's row and not a group's
        find(batch, only=state.snapshot.select(NO_ROWS))
    rows, distances = [NO_ROWS] * len(batch), [NO_ROWS] * len(batch)
    for members, selection in filters.groups():
        asked = batch if len(members) == len(batch) else batch[members]
        found, apart = find(asked, only=selection, without=filters.without(members))
        counts = [found.shape[1]] * len(found)
        if found.size and -1 in found[:, -1].tolist():  # some query ran out of rows
            counts = (found >= 0).sum(axis=1).tolist()
        if queries.ndim > 1 and not filters.per_query and len(set(counts)) <= 1:
            found, apart = (np.ascontiguousarray(each[:, : max(counts, default=None)]) for each in (found, apart))
            return Hits(state.catalog.ids_of(found), apart, found, state.catalog)
        for place, (query, count) in enumerate(zip(members, counts, strict=True)):
            rows[query], distances[query] = found[place, :count], apart[place, :count]
    return _ragged(state, queries, rows, distances)


def within(state: State, queries: Array, filters: Filters, find: Callable[..., tuple[Array, Array]]) -> Hits:
    """`find(query, only=)` is the engine's range search, with the call's other settings bound."""
    batch = np.atleast_2d(queries)
    if queries.ndim == 2:  # as above
        state.snapshot.search(batch, 1, only=state.snapshot.select(NO_ROWS))
    rows, distances = [NO_ROWS] * len(batch), [NO_ROWS] * len(batch)
    for members, selection in filters.groups():
        for query in members:
            found, apart = find(batch[query], only=selection)
            kept = np.isin(found, filters.left_out[query], invert=True) if filters.left_out else slice(None)
            rows[query], distances[query] = found[kept], apart[kept]
    return _ragged(state, queries, rows, distances)


def _ragged(state: State, queries: Array, rows: list[Array], distances: list[Array]) -> Hits:
    ids = [state.catalog.ids_of(found) for found in rows]
    if queries.ndim == 1:
        return Hits(ids[0], distances[0], rows[0], state.catalog)
    return Hits(ids, distances, rows, state.catalog)
