"""Filtered searches: `where`, `among` and `exclude`, shared or per query, as few calls to the engine as can be."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain
from typing import Any

import numpy as np

from nearish.catalog import Catalog
from nearish.catalog.runs import NO_ROWS, absent, union
from nearish.engine import Selection
from nearish.engine.plans import Without, some_of
from nearish.errors import InputError
from nearish.hits import Hits
from nearish.memory import Array
from nearish.state import State, filter_key

# Past either of these, a shared `exclude` is cheaper as one selection than as a list for each query.
EXCLUDED_ROWS = 1024
EXCLUDED_PAIRS = 1 << 22

Group = tuple[Sequence[int], Array, Selection | None, Without | None]
"""Queries with equal filters: their numbers, their matrix, the rows allowed, and those that each leaves out."""

Found = Iterable[tuple[Array, Array, Array]]
"""For each of some queries: ids, distances and rows."""


def is_one_id(given: Any) -> bool:
    return isinstance(given, (str, int)) or getattr(given, "ndim", None) == 0


def start_row(catalog: Catalog, start: Any) -> int:
    """Users name the node that a walk starts at by id, and the engine by row."""
    if not is_one_id(start):
        raise InputError(f"start must be the id of one item; got {start!r:.80}")
    return int(catalog.required_rows(start)[0])


def each_where(where: Any) -> list[Any] | None:
    return list(where) if isinstance(where, (list, tuple)) else None


def each_ids(ids: Any) -> list[Any] | None:
    """The lists of ids, one for each query; None if `ids` is one list for all."""
    if not isinstance(ids, (list, tuple)):
        if not hasattr(ids, "__array__"):
            return None
        ids = np.asarray(ids)
        if ids.ndim != 1:
            return list(ids) if ids.ndim else None
    nested = len(ids) and not is_one_id(ids[0]) and (ids[0] is None or isinstance(ids[0], Sized))
    return list(ids) if nested else None


class Filters:
    """The filters of one call, for one query or a matrix of them. `own` has a row for each query to leave out."""

    per_query = False
    _wheres: list[Any] | None = None
    _amongs: list[Any] | None = None
    _deselected: Array | None = None
    without: Without | None = None
    """The rows that a query's selection may have but its results must not."""

    def __init__(
        self, state: State, queries: Array, where: Any, among: Any, exclude: Any, own: Array | None = None
    ) -> None:
        self.state, self.queries, self._where, self._among = state, queries, where, among
        self._count = count = len(queries) if queries.ndim > 1 else 1
        if where is not None:
            self._wheres = self._counted("where", each_where(where))
        if among is not None:
            self._among = _repeatable(among)
            self._amongs = self._counted("among", each_ids(self._among))
        if exclude is not None:
            self._exclude(_repeatable(exclude))
        if own is not None:
            alone = np.arange(count + 1), own.astype(np.int32)
            self.without = alone if self.without is None else _left_out(self.without, alone)

    def _counted(self, name: str, each: list[Any] | None) -> list[Any] | None:
        if each is not None:
            self.per_query = True
            if len(each) != self._count:
                raise InputError(
                    f"{name} has {len(each)} entries for {self._count} queries; give one each, or one for all"
                )
        return each

    def _exclude(self, ids: Any) -> None:
        if (each := self._counted("exclude", each_ids(ids))) is not None:
            self.without = _left_out(_rows_of_each(self.state.catalog, each))
            return
        rows, count = self.state.catalog.known_rows(ids), self._count
        size = len(rows)
        if size > EXCLUDED_ROWS or size * count > EXCLUDED_PAIRS:
            self._deselected = rows
        elif size:
            repeated = rows if count == 1 else np.tile(rows, count)
            self.without = np.arange(0, size * count + 1, size), repeated.astype(np.int32)

    def shared(self) -> Selection | None:
        """The rows allowed, where `where` and `among` are the same for all queries."""
        return self.state.selection(self._where, self._among, self._deselected)

    def groups(self) -> Iterator[Group]:
        batch = self.queries if self.queries.ndim > 1 else self.queries[None]
        if self._wheres is None and self._amongs is None:
            yield range(self._count), batch, self.shared(), self.without
            return
        self.state.snapshot.check_queries(batch)  # whole, so that an error names the user's row and not a group's
        groups: dict[bytes | int, list[int]] = {}
        for query, own in enumerate(zip(*filter(None, (self._wheres, self._amongs)), strict=True)):
            groups.setdefault(filter_key(own) or query, []).append(query)
        for members in groups.values():
            where = self._wheres[members[0]] if self._wheres else self._where
            among = self._amongs[members[0]] if self._amongs else self._among
            try:
                selection = self.state.selection(where, among, self._deselected)
            except InputError as error:
                raise InputError(f"in the filter of query {members[0]}: {error}") from None
            numbers = np.array(members)
            yield members, batch[numbers], selection, some_of(self.without, numbers)


def _repeatable(ids: Any) -> Any:
    return list(ids) if hasattr(ids, "__next__") else ids


def _rows_of_each(catalog: Catalog, lists: list[Any]) -> tuple[Array, Array]:
    """The rows of several lists of ids in one look-up, after the offsets of each list among them."""
    lists = [[] if ids is None else ids for ids in lists]
    if set(map(type, lists)) <= {list, tuple, set}:
        with contextlib.suppress(InputError):  # it is raised again below, with the id's place in its own list
            return _offsets(lists), catalog.rows_of(list(chain.from_iterable(lists)))
    arrays = list(map(catalog.coerce_ids, lists))
    return _offsets(arrays), catalog.rows_of(np.concatenate(arrays))


def _offsets(lists: Iterable[Sized]) -> Array:
    return np.cumsum([0, *map(len, lists)])


def _left_out(*parts: tuple[Array, Array]) -> Without:
    """Each query's rows from all the parts, in the engine's form. A part may have them in any order, and −1."""
    firsts = np.arange(len(parts[0][0])) << 32  # a key is a query's number and then a row, so one sort serves all
    keys = union([np.sort((firsts[:-1].repeat(np.diff(offsets)) + rows)[rows >= 0]) for offsets, rows in parts])
    return keys.searchsorted(firsts), keys.astype(np.int32)


def search(
    filters: Filters, k: int, recall: float | None, effort: float | None, exact: bool, threads: int | None
) -> Hits:
    state, queries = filters.state, filters.queries
    find = state.snapshot.search
    if not filters.per_query:
        rows, distances = find(queries, k, recall, effort, exact, threads, filters.shared(), filters.without)
        if not _run_out(rows):
            return state.hits(rows, distances)
        counts = np.unique(np.count_nonzero(rows >= 0, axis=-1))
        if len(counts) == 1:
            return state.hits(rows[..., : counts[0]].copy(), distances[..., : counts[0]].copy())
        return _listed(filters, [(range(len(rows)), _lists(state, rows, distances))])
    answers = [
        (members, _lists(state, *find(asked, k, recall, effort, exact, threads, only, without)))
        for members, asked, only, without in filters.groups()
    ]
    return _listed(filters, answers)


def within(filters: Filters, radius: float, recall: float | None, exact: bool, threads: int | None) -> Hits:
    state, answers = filters.state, []
    for members, asked, only, without in filters.groups():
        found = state.snapshot.within(asked, radius, recall, exact, threads, only)
        if without is not None:  # afterwards, since the engine would search harder to make up for them
            for query, (rows, distances) in enumerate(found):
                kept = absent(without[1][without[0][query] : without[0][query + 1]], rows)
                found[query] = rows[kept], distances[kept]
        answers.append((members, [(state.catalog.ids_of(rows), distances, rows) for rows, distances in found]))
    return _listed(filters, answers)


def _run_out(rows: Array) -> bool:
    """Whether any query was left with fewer rows than the answer has room for."""
    return rows.size > 0 and bool((rows[-1] if rows.ndim == 1 else rows[:, -1].min()) < 0)


def _lists(state: State, rows: Array, distances: Array) -> Found:
    found = zip(state.catalog.ids_of(rows), distances, rows, strict=True)
    if not _run_out(rows):
        return found
    counts = np.count_nonzero(rows >= 0, axis=1).tolist()
    return [(ids[:n], apart[:n], some[:n]) for (ids, apart, some), n in zip(found, counts, strict=True)]


def _listed(filters: Filters, answers: Sequence[tuple[Sequence[int], Found]]) -> Hits:
    """The groups' answers in the order of the queries."""
    if filters.queries.ndim == 1:
        (answer,) = answers[0][1]
        return Hits(*answer, filters.state.catalog)
    ids, distances, rows = ([NO_ROWS] * len(filters.queries) for _ in range(3))
    for members, found in answers:
        for query, answer in zip(members, found, strict=True):
            ids[query], distances[query], rows[query] = answer
    return Hits(ids, distances, rows, filters.state.catalog)
