"""The public index: users' ids, attributes and files around the engine's rows, written once for every kind."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np
from numpy import ndarray

from nearish import searches
from nearish.catalog import Catalog, coerce_attributes
from nearish.catalog.catalog import is_empty
from nearish.changes import Action, Change, Plan
from nearish.durable import Home
from nearish.engine import Settings, Snapshot
from nearish.errors import ClosedError, FileError, InputError, ReadOnlyError
from nearish.hits import Hits
from nearish.inputs import as_matrix, as_queries, as_samples, as_source, job_for
from nearish.jobs import Job, Progress
from nearish.kernels.scratch import MAX_K
from nearish.memory import Array, aligned
from nearish.searches import Filters, is_one_id
from nearish.starting import by_row, empty_snapshot, new_home
from nearish.state import State
from nearish.storage import disk, file
from nearish.storage.sections import Meta

if TYPE_CHECKING:
    import pyarrow as pa

    from nearish.graphs import Graph

_FLOAT32 = np.dtype(np.float32)


def _refuse_closed() -> NoReturn:
    raise ClosedError("the index is closed; use it before close() or inside its `with` block, or open it again")


class _Closed:
    """Stands in for the state of a closed index, so that a search has nothing to test."""

    def __getattr__(self, name: str) -> NoReturn:
        _refuse_closed()


_CLOSED = cast(State, _Closed())


class Index:
    """Items (a vector, an id and attributes each) to search by distance. It starts empty; see also `build`.

    Any number of threads may search while others write. A write does all of its work or none.
    """

    def __init__(
        self,
        dim: int,
        *,
        metric: str,
        kind: str = "auto",
        precision: str = "float32",
        recall: float = 0.95,
        queries: Any = None,
        memory: int | str | None = None,
        path: disk.PathLike | None = None,
        seed: int = 0,
        max_k: int = MAX_K,
        threads: int | None = None,
        progress: Progress | bool | None = None,
        **options: Any,
    ) -> None:
        catalog = Catalog.empty()
        settings = Settings(dim, metric, kind, precision, recall, memory, seed, by_row(options, catalog), max_k)
        state = State(empty_snapshot(settings, queries), catalog)
        with job_for(threads, progress) as job, new_home(path) as home:
            if home and home.path.exists():
                raise FileError(f"{home.path} exists; use nearish.open(path, write=True), or delete it first")
            self._start(home.fold(state, job) if home else state, home, threads, progress)

    @classmethod
    def _of(
        cls, state: State, home: Home | None, threads: int | None = None, progress: Progress | bool | None = None
    ) -> Self:
        """An index that has this state, for the package's other ways of making one."""
        return cls.__new__(cls)._start(state, home, threads, progress)

    def _start(
        self, state: State, home: Home | None, threads: int | None = None, progress: Progress | bool | None = None
    ) -> Self:
        self._state = state  # replaced whole, so a search takes no lock
        self._home = home
        self._threads = threads
        self._progress = progress
        self._mutex = threading.Lock()  # among writers
        _indexes.add(self)
        return self

    # Searching

    def search(
        self,
        queries: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Hits:
        """The `k` items nearest to a query, or to each row of a matrix of queries.

        `recall` overrides the index's own; `effort` sets the kind's knob instead. `where` filters by attributes,
        `among` and `exclude` by id, and each may be a list with one entry for each query.
        """
        # A search takes microseconds, so the common cases go straight to the engine.
        state = self._state
        plain = type(queries) is ndarray and queries.dtype is _FLOAT32 and queries.flags.c_contiguous
        if not (plain and 0 < queries.ndim < 3):
            queries = as_queries(queries, state.dim)
        if among is None and exclude is None and (where is None or type(where) is dict):
            only = state.selection(where) if where else None
            rows, distances = state.snapshot.search(queries, k, recall, effort, exact, threads, only)
            ids = state.id_by_row
            return Hits(rows if ids is None else ids[rows], distances, rows, state.catalog)
        return searches.search(Filters(state, queries, where, among, exclude), k, recall, effort, exact, threads)

    def similar(
        self,
        ids: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Hits:
        """`search` with stored items as the queries, each left out of its own results."""
        state = self._state
        rows = state.catalog.required_rows(ids)
        queries = state.snapshot.vectors(rows)
        filters = Filters(state, queries[0] if is_one_id(ids) else queries, where, among, exclude, rows)
        return searches.search(filters, k, recall, effort, exact, threads)

    def within(
        self,
        query: Any,
        radius: float,
        *,
        recall: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        exact: bool = False,
        threads: int | None = None,
    ) -> Hits:
        """The items at a distance of at most `radius`, nearest first. A matrix of queries gives lists of arrays."""
        state = self._state
        filters = Filters(state, as_queries(query, state.dim), where, among, exclude)
        return searches.within(filters, radius, recall, exact, threads)

    # Examining. These import their modules when called, which keeps them out of the time to a first search.

    def explain(
        self,
        query: Any,
        k: int = 10,
        *,
        recall: float | None = None,
        effort: float | None = None,
        where: Any = None,
        among: Any = None,
        exclude: Any = None,
        start: Any = None,
        misses: bool = True,
        threads: int | None = None,
    ) -> Any:
        """`search`, with what it did and what it missed: a `Trace`, or a list of them for a matrix of queries.

        A graph is walked from the id `start`, if given. `misses=False` skips the exact scan for the true neighbours.
        """
        from nearish.explaining import explain

        state = self._state
        queries = as_queries(query, state.dim)
        traces = explain(Filters(state, queries, where, among, exclude), k, recall, effort, start, misses, threads)
        return traces[0] if queries.ndim == 1 else traces

    def graph(self) -> "Graph":
        """The edges of a graph kind as they are now, in NumPy arrays."""
        from nearish.graphs import Graph

        return Graph(self._state, self._threads)

    def edges(self) -> "pa.Table":
        """A row for each edge of a graph kind: `source` and `target` (ids), `rank` (from 1) and `distance`."""
        return self.graph().edges()

    def with_vectors(self, other: "Index") -> "Index":
        """This index's graph over the vectors that `other` has for the same ids, as a `vamana` index in memory."""
        from nearish.graphs import transplant

        if not isinstance(other, Index):
            raise InputError(f"with_vectors takes another index; got a {type(other).__name__}")
        state = transplant(self._state, other._state, Job(self._threads))
        return Index._of(state, None, self._threads)

    # Reading

    def get(self, ids: Any) -> Array:
        """The vectors of these items as float32, at the stored precision. A lone id gives a flat vector."""
        state = self._state
        vectors = state.snapshot.vectors(state.catalog.required_rows(ids))
        return cast(Array, vectors[0]) if is_one_id(ids) else vectors

    def items(self, ids: Any = None, where: Any = None) -> "pa.Table":
        """The id and attributes of the items that have these ids and pass this filter. By default, of all."""
        state = self._state
        if ids is None:
            return state.catalog.table(state.matching(where))
        rows = state.catalog.required_rows(ids)
        return state.catalog.table(rows if where is None else state.catalog.matching(where, rows))

    def fetch(
        self, ids: Any, columns: list[str] | None = None, *, vectors: bool = True, max_bytes: int | None = None
    ) -> "tuple[Array | None, pa.Table]":
        """A matrix of these items' vectors, and their table as in `Hits.items`, with no write between the two."""
        state = self._state
        rows = state.catalog.required_rows(ids)
        return state.snapshot.vectors(rows) if vectors else None, state.catalog.table(rows, columns, max_bytes)

    def info(self) -> dict[str, Any]:
        """What the index is, what it holds, what it chose and what it measured. Ready for JSON."""
        state = self._state
        info = state.snapshot.info()
        if info.get("start") is not None:
            start = np.array([info["start"]])
            info["start"] = state.catalog.ids_of(start).item() if state.snapshot.is_alive(start)[0] else None
        if "start" in info["options"]:
            info["options"] = info["options"] | {"start": info["start"]}
        return info | {"id_type": state.catalog.id_type, "attributes": list(state.catalog.names)}

    def __len__(self) -> int:
        return self._state.snapshot.live

    def __contains__(self, id: object) -> bool:
        if not is_one_id(id):
            raise InputError(f"`in` takes one id, an integer or a string; got {id!r:.80}")
        return bool(self._state.catalog.rows_of(id)[0] >= 0)

    def __repr__(self) -> str:
        state = self._state
        if state is _CLOSED:
            return "<nearish.Index, closed>"
        where = f", in {str(self._home.path)!r}" if self._home else ""
        return f"<nearish.Index of {state.snapshot.live:,} × {state.dim}, {state.snapshot.settings.metric}{where}>"

    # Writing

    def add(self, vectors: Any, ids: Any = None, attributes: Any = None) -> Array:
        """Add items, and return their ids. An id that exists is an error."""
        return self._insert("add", vectors, ids, attributes)

    def upsert(self, vectors: Any, ids: Any = None, attributes: Any = None) -> Array:
        """Add items, replacing those with the same ids, and return the ids. Attributes left out keep their values."""
        return self._insert("upsert", vectors, ids, attributes)

    def _insert(self, action: Action, vectors: Any, ids: Any, attributes: Any) -> Array:
        with self._writing() as state:
            source = as_source(vectors)
            vectors = as_matrix(source.vectors, state.dim)
            ids = source.ids if ids is None else ids
            if ids is None and action == "upsert":
                raise InputError("upsert needs the ids of the items; pass ids, or use add")
            ids = None if ids is None else state.catalog.coerce_ids(ids)
            attributes = coerce_attributes(source.attributes if attributes is None else attributes, len(vectors))
            plan = Change(action, vectors, ids, attributes).plan(state)
            if len(vectors):
                self._apply(plan)
        return plan.catalog.ids_of(np.arange(state.catalog.rows, plan.catalog.rows))

    def update(self, ids: Any, attributes: Any) -> None:
        """Set attributes of existing items. Those left out keep their values."""
        with self._writing() as state:
            ids = state.catalog.coerce_ids(ids)
            self._apply(Change("update", None, ids, coerce_attributes(attributes, len(ids))).plan(state))

    def remove(self, ids: Any = None, *, where: Any = None) -> int:
        """Remove the items that have these ids and pass this filter, and return how many. Unknown ids are skipped."""
        if (ids is None and where is None) or is_empty(where):
            raise InputError("remove needs ids or a filter that is not empty; to remove all, pass items()['id']")
        with self._writing() as state:
            rows = state.matching(where, ids)
            if len(rows):
                self._apply(Change("remove", None, state.catalog.ids_of(rows)).plan(state))
        return len(rows)

    def tune(self, queries: Any) -> None:
        """Measure recall again on queries like those to come, and keep them for later measurements."""
        with self._writing() as state:
            self._apply(Change("tune", as_samples(queries, state.dim)).plan(state))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[State]:
        with self._mutex:
            if self._home and not self._home.writable and self._state is not _CLOSED:
                raise ReadOnlyError(
                    f"{self._home.path} is not open for writing in this process; use nearish.open(path, write=True)"
                )
            yield self._trusted()

    def _trusted(self) -> State:
        """The state to write from, or to save. Call it under the mutex."""
        if self._home:
            self._state = self._home.trusted(self._state, Job(self._threads))
        return self._state

    def _apply(self, plan: Plan) -> None:
        home, result = self._home, None
        with job_for(self._threads, self._progress) as job:
            if home and plan.overflows:
                self._state = home.absorb(plan, job)
                return
            try:
                if home:
                    home.append(plan.change)
                result = plan.run(job)
                self._publish(plan, *result)
            except BaseException as error:
                if result and isinstance(error, KeyboardInterrupt):
                    self._publish(plan, *result)  # too late to stop: the engine has moved on
                elif home:
                    home.roll_back()
                raise
            if home:
                self._state = home.fold_if_due(self._state, job)

    def _publish(self, plan: Plan, snapshot: Snapshot, kept: Array | None) -> None:
        state = plan.state(snapshot, kept)
        if self._home:
            self._home.commit()
        self._state = state

    # Files

    def save(self, path: disk.PathLike) -> None:
        """Write the index to one file, whole or not at all. The index itself stays where it lives."""
        with self._mutex, job_for(self._threads, self._progress) as job:
            if self._home and self._home.writable and self._home.path == disk.resolve(path):
                self._state = self._home.fold(self._trusted(), job)
                return
            target = Home(path, write=True)
            try:
                target.store(self._trusted(), job)
            finally:
                target.release()

    def refresh(self) -> bool:
        """Catch up with what has been written to the file, and return whether there was anything."""
        with self._mutex:
            state = self._state
            if state is _CLOSED:
                _refuse_closed()
            if self._home and not self._home.writable:
                with job_for(self._threads, self._progress) as job:
                    self._state = self._home.load(job, state)
            return self._state is not state

    def close(self) -> None:
        """Let go of the index. A writer folds its log into the file and unlocks it."""
        with self._mutex:
            state, self._state = self._state, _CLOSED
            if self._home and state is not _CLOSED:
                with job_for(self._threads, self._progress) as job:
                    self._home.close(state, job)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the contents, and becomes an index in memory that is tied to no file."""
        with self._mutex:
            meta, arrays = self._trusted().pack()
            joined = {name: np.concatenate(a) if isinstance(a, list) else a.copy() for name, a in arrays.items()}
        return _unpickle, (file.VERSION, meta, joined)


def _unpickle(version: int, meta: Meta, arrays: dict[str, Array]) -> Index:
    if version > file.VERSION:
        raise InputError(f"the pickled index has format version {version}; upgrade nearish")
    return Index._of(State.unpack(meta, {name: aligned(a) for name, a in arrays.items()}), None)


_indexes: "weakref.WeakSet[Index]" = weakref.WeakSet()


def _after_fork() -> None:
    """A thread that was writing does not exist in the child, and would hold its lock for ever."""
    for index in _indexes:
        if index._mutex.locked():
            index._mutex = threading.Lock()
            if index._home:
                index._home.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
