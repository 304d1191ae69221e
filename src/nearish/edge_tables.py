"""`from_edges`: an index whose graph comes from a table of edges."""

import os
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearish.catalog import Catalog
from nearish.catalog.id_arrays import as_ids
from nearish.catalog.ids import require_distinct
from nearish.codecs.store import Store
from nearish.engine import Settings
from nearish.engine.given import with_edges
from nearish.engine.settings import checked_number
from nearish.engine.topology import edge_distances
from nearish.errors import InputError
from nearish.index import Index
from nearish.inputs import as_source, job_for
from nearish.jobs import Job, Progress
from nearish.kinds.base import Option
from nearish.kinds.vamana import Vamana
from nearish.memory import Array
from nearish.readers.tables import read_table
from nearish.starting import by_row, empty_snapshot, first_catalog, new_home
from nearish.state import State
from nearish.storage.disk import PathLike

ROLES = ("source", "target", "rank", "distance")
MOST_EDGES = int(Vamana.OPTIONS["degree"].most)
KEYS_HINT = "If the edges name rows by another key than the id, pass that key of each vector as keys"


def from_edges(
    edges: Any,
    vectors: Any,
    *,
    metric: str | None,
    precision: str = "float32",
    ids: Any = None,
    keys: Any = None,
    columns: Mapping[str, str | None] | None = None,
    start: Any = None,
    tolerance: float = 0.01,
    attributes: Any = None,
    recall: float = 0.95,
    queries: Any = None,
    path: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | bool | None = None,
) -> Index:
    """A `vamana` index of `vectors` with the given edges: a table, or its file, of source, target, rank and distance.

    The last two are optional, and `columns` maps these four names to the table's own. The edges name each vector by
    its entry in `keys` (an array, or the name of an attribute), or else by its id. Their distances must be within a
    share `tolerance` of those between the vectors. The other arguments are those of `build`.
    """
    tolerance = checked_number("tolerance", tolerance, Option(0, np.inf, 0))
    columns = {} if columns is None else columns
    if not isinstance(columns, Mapping) or not set(ROLES).issuperset(columns):
        raise InputError(f"columns must map some of {', '.join(ROLES)} to the table's names; got {columns!r:.200}")
    source = as_source(vectors)
    if source.vectors.ndim != 2 or not len(source.vectors):
        raise InputError(f"vectors must be a matrix with a vector in each row; got shape {source.vectors.shape}")
    count, dim = source.vectors.shape
    catalog = first_catalog(source, ids, attributes)
    names = _keys(keys, catalog)
    text = [] if names.type == pa.int64() else [columns.get(role) or role for role in ROLES[:2]]
    lists = _Lists(_chosen_columns(_as_table(edges, text), columns), names)
    options = by_row({"degree": lists.targets.shape[1], "start": start}, catalog)
    metric = cast(str, source.metric if metric is None else metric)  # the settings refuse None
    settings = Settings(dim, metric, "vamana", precision, recall, None, seed, options)
    empty = empty_snapshot(settings, source.queries if queries is None else queries)
    empty.check(source.vectors)
    with job_for(threads, progress) as job, new_home(path) as home:
        store = empty.store.appended(source.vectors, job).zoomed()
        lists.check_distances(store, source.vectors, tolerance, job)
        snapshot = with_edges(empty, store, lists.of_every_row(), np.arange(count, dtype=np.int32), job, measured=True)
        state = State(snapshot, catalog)
        return Index._of(home.fold(state, job) if home else state, home, threads)


def _as_table(edges: Any, text: list[str]) -> pa.Table:
    """In a file, the columns in `text` are read as they were written."""
    if isinstance(edges, str | os.PathLike):
        return read_table(edges, text)
    try:
        return pa.Table.from_pylist(edges) if isinstance(edges, list) else pa.table(edges)
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"edges must be a table, a dict of columns or the name of a file: {error}") from error


def _chosen_columns(table: pa.Table, columns: Mapping[str, str | None]) -> pa.Table:
    """The columns that have a role, under the name of the role."""
    chosen = {}
    for role in ROLES:
        name = columns.get(role, role)
        if table.column_names.count(name) == 1:
            chosen[role] = table[name]
        elif role in ROLES[:2] or name in table.column_names or columns.get(role) is not None:
            raise InputError(
                f"the edges need one column named {name!r:.80}, but have {table.column_names!r:.400}; "
                f"name the right one, as in columns={{{role!r}: ...}}"
            )
    if not table.num_rows:
        raise InputError("the table of edges has no rows; to have edges chosen, use nearish.build")
    return pa.table(chosen)


def _keys(keys: Any, catalog: Catalog) -> pa.Array:
    """What the edges call each row."""
    rows = np.arange(catalog.rows)
    if isinstance(keys, str):
        if keys not in catalog.names:
            raise InputError(
                f"keys names the attribute {keys!r:.80}, but the vectors have {list(catalog.names)!r:.400}"
            )
        keys = catalog.table(rows)[keys]
    try:
        names = catalog.ids_of(rows) if keys is None else as_ids(keys)
        require_distinct(names)
    except InputError as error:
        raise InputError(f"keys must be like ids: {error}") from None
    if len(names) != len(rows):
        raise InputError(f"got {len(names)} keys for {len(rows)} vectors; give one for each")
    return pa.array(names, pa.large_string() if names.dtype == object else pa.int64())


def _column(table: pa.Table, role: str, kind: pa.DataType) -> pa.ChunkedArray:
    try:
        column = table[role].cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        advice = f". {KEYS_HINT}" if role in ROLES[:2] else f"; repair it, or pass columns={{{role!r}: None}}"
        raise InputError(f"the {role} of each edge must be of type {kind}: {error!s:.200}{advice}") from error
    if column.null_count:
        raise InputError(f"the edge in row {pc.index(column.is_null(), True)} has no {role}; drop it or fill it in")
    return column


class _Lists:
    """A table of edges as a list of `targets` for each of the rows that have any, which are the `sources`."""

    def __init__(self, table: pa.Table, keys: pa.Array) -> None:
        self._table, self._keys = table, keys
        sources, targets = self._rows("source"), self._rows("target")
        degrees = np.bincount(sources, minlength=len(keys))
        if degrees.max() > MOST_EDGES:
            raise InputError(
                f"the source {self._key(degrees.argmax())} has {degrees.max():,} edges, and a node holds at most "
                f"{MOST_EDGES}; check that the table holds one graph, or keep the first of each node"
            )
        self.sources = np.flatnonzero(degrees)
        filled = np.arange(max(2, degrees.max())) < degrees[self.sources, None]
        self._places = np.full(filled.shape, -1)  # each edge's row in the table
        self._places[filled] = sources.argsort(kind="stable")
        if role := next((role for role in ROLES[2:] if role in table.column_names), None):
            order = self._numbers(role).argsort(axis=1, kind="stable")  # empty slots are NaN, which sorts last
            self._places = np.take_along_axis(self._places, order, 1)
        self.targets = np.append(targets, np.int32(-1))[self._places]
        self._check_repeats()

    def of_every_row(self) -> Array:
        targets = np.full((len(self._keys), self.targets.shape[1]), -1, np.int32)
        targets[self.sources] = self.targets
        return targets

    def _key(self, row: Any) -> str:
        return f"{self._keys[int(row)].as_py()!r:.80}"

    def _edge(self, source: int, slot: int) -> str:
        ends = f"from {self._key(self.sources[source])} to {self._key(self.targets[source, slot])}"
        return f"the edge in row {self._places[source, slot]}, {ends},"

    def _rows(self, role: str) -> Array:
        names = _column(self._table, role, self._keys.type)
        rows = pc.index_in(names, value_set=self._keys)
        if rows.null_count:
            first = pc.index(rows.is_null(), True).as_py()
            raise InputError(
                f"the edge in row {first} has the {role} {names[first].as_py()!r:.80}, which names no vector "
                f"({rows.null_count:,} of {len(rows):,} edges are like it). {KEYS_HINT}"
            )
        return np.asarray(rows)

    def _numbers(self, role: str) -> Array:
        """A column, shaped like the targets."""
        values = np.asarray(_column(self._table, role, pa.float64()))
        if not np.isfinite(values).all():
            row = np.isfinite(values).argmin()
            raise InputError(f"the edge in row {row} has the {role} {values[row]}; drop it or repair it")
        shaped: Array = np.append(values, np.nan)[self._places]
        return shaped

    def _check_repeats(self) -> None:
        ordered = np.sort(self.targets, axis=1)
        for source, at in np.argwhere((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0))[:1]:
            first, again = np.flatnonzero(self.targets[source] == ordered[source, at])[:2]
            raise InputError(f"{self._edge(source, again)} repeats row {self._places[source, first]}; give it once")

    def check_distances(self, store: Store, vectors: Array, tolerance: float, job: Job) -> None:
        """A wrong mapping of keys gives a graph that looks sound, but whose distances are not those of its vectors."""
        if "distance" not in self._table.column_names:
            return
        given, rows = self._numbers("distance"), self.sources
        sizes = np.abs(given)
        allowed = tolerance * np.maximum(sizes, np.median(sizes[self._places >= 0][:: 1 + len(rows) // 1000]))
        allowed += 1e-6 * (store.metric == "cosine")  # others work out 1 − cosine in float32
        found = edge_distances(store, rows, self.targets, job)
        wrong = np.abs(found - given) > allowed
        if wrong.any() and store.precision != "float32":  # they may have been measured before the rounding
            unrounded = Store.empty(store.dim, store.metric, "float32").appended(vectors, job).zoomed()
            doubted = np.where(wrong.any(axis=1)[:, None], self.targets, -1)
            wrong &= np.abs(edge_distances(unrounded, rows, doubted, job) - given) > allowed
        if wrong.any():
            source, slot = divmod(int(wrong.argmax()), wrong.shape[1])
            raise InputError(
                f"{self._edge(source, slot)} has the distance {given[source, slot]:.6g}, but those vectors are "
                f"{found[source, slot]:.6g} apart under {store.metric} ({np.count_nonzero(wrong):,} of "
                f"{len(self._table):,} edges disagree). Check the metric. {KEYS_HINT}. To accept the edges as they "
                "are, raise tolerance or pass columns={'distance': None}"
            )
