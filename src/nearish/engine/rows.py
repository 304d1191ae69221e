"""One immutable version of an index's rows, and how the next is derived from it.

New rows wait in a tail that searches score exactly, and join the structure a few at a time. Removed rows stay in it as
waypoints, under a mask. When the rows have changed enough the recall is measured again, and when they have changed a
lot everything is rebuilt from the live ones, which retrains the structure and gives their space back. A version
whose rows are on disk only says that it is `stale`, and whoever writes its file rebuilds it (see `engine.bulk`).
"""

from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearish.codecs.space import place
from nearish.codecs.store import Store, check, row_bytes
from nearish.engine.choice import check_memory, fits, on_disk, pages_vectors
from nearish.engine.layout import Layout, split_queries
from nearish.engine.probes import MOST
from nearish.engine.selection import Everything
from nearish.engine.settings import Settings
from nearish.engine.sizes import UNSAVED_SHARE, budget, cache_bytes
from nearish.errors import DamagedFileError, InputError
from nearish.jobs import Job
from nearish.kinds import KINDS
from nearish.kinds.base import State, require
from nearish.memory import Array
from nearish.storage.nested import flatten, unflatten
from nearish.storage.paged import Paged
from nearish.storage.workspace import Memory

MAX_ROWS = 2**31 - 64
TAIL = 32  # rows; each costs every search a little, and merging fewer at once costs more a row
REMEASURE = 1.0  # added rows, as a share of those measured
REMEASURE_DRIFTED = 0.04  # and if they lie apart from the earlier ones
REMEASURING_QUERIES = 1200  # fewer than a build takes: a write waits for it, and the wider margin costs little
DRIFT_SAMPLE = 256
REBUILD_DEAD = 0.15  # removed rows, as a share of the live ones
REBUILD_GROWN = 1.75  # rows, for those that the structure was trained on
RECENT_SHARE = 0.1  # of a closed structure's rows that may be scanned beside it
RECENT_ROWS = 30_000  # so many are quick to scan, and only count as growth
WELL_TRAINED = 5000  # rows after which a graph is only rebuilt for growth if the new rows have drifted


def _sample(queries: Array, settings: Settings) -> Array:
    """Checked sample queries, in random order, as many as are of use."""
    check(queries, settings.dim, settings.metric, "query row")
    if not len(queries):
        raise InputError("there are no sample queries; give some, or leave them out")
    return np.asarray(queries[np.random.default_rng(settings.seed).permutation(len(queries))[: 3 * MOST]], np.float32)


@dataclass(frozen=True)
class Rows:
    settings: Settings
    store: Store
    live: int = 0
    dead: Array | None = None  # a bit for each removed row; rows past its end are alive
    layout: Layout | None = None
    queries: Array | None = None  # the user's samples
    unmeasured: int = 0  # rows added since the recall was measured

    @classmethod
    def empty(cls, settings: Settings, queries: Array | None = None) -> Self:
        store = Store.empty(settings.dim, settings.metric, settings.precision)
        return cls(settings, store, queries=None if queries is None else _sample(queries, settings))

    @property
    def rows(self) -> int:
        return self.store.count

    @property
    def built(self) -> int:
        return self.layout.count if self.layout else 0

    @cached_property
    def everything(self) -> Everything:
        return Everything(self.rows, self.live, self.built, self.dead)

    def alive(self) -> Array:
        return self.everything.flags()

    def is_alive(self, rows: Array) -> Array:
        return self.everything.are_alive(np.asarray(rows))

    def vectors(self, rows: Array) -> Array:
        return self.store.vectors(np.asarray(rows))

    def check(self, vectors: Array, first: int = 0) -> None:
        """`first` is the number of vectors that came before these in the same call."""
        if self.rows + first + len(vectors) > MAX_ROWS:
            raise InputError(f"an index holds at most {MAX_ROWS:,} rows")
        check(vectors, self.settings.dim, self.settings.metric, "row", self.settings.precision, first)

    @property
    def stale(self) -> bool:
        """Whether its rows have changed so much that it is time to build it again."""
        if not self.layout:
            return self.rows > 0
        trained = self.layout.trained
        recent = self.rows - self.layout.structure.count if self.layout.is_closed(self.store) else 0
        crowded = recent > max(RECENT_SHARE * trained, min(RECENT_ROWS, max((REBUILD_GROWN - 1) * trained, TAIL)))
        return self.rows - self.live > REBUILD_DEAD * self.live or crowded

    def burden(self, added: int = 0) -> float:
        """The vectors in memory that belong on disk, with `added` more, as a share of those that the cap allows."""
        settings, store = self.settings, self.store
        if not settings.memory:
            return 0
        if not (
            on_disk(settings, self.live + added) or (self.layout and pages_vectors(self.layout.choice.kind, settings))
        ):
            return 0
        held = self.rows + added - (store.split if store.paged else 0)
        return float(held * store.struct.pitch / (UNSAVED_SHARE * budget(settings.memory)))

    def changed(self, vectors: Array | None, removed: Array | None, job: Job) -> tuple[Self, Array | None]:
        """Append checked vectors and remove live rows. If rows were renumbered, also returns their old numbers.

        If it raises, nothing has changed. If it returns, this version must not be changed again: they share buffers.
        """
        added, dead, gone = 0 if vectors is None else len(vectors), self.dead, 0 if removed is None else len(removed)
        if added > gone:
            check_memory(self.settings, self.live + added - gone)
        store = self.store if vectors is None else self.store.appended(vectors, job)
        if removed is not None and gone:
            dead = np.zeros(store.count // 32 + 1, np.int32)
            if self.dead is not None:
                dead[: len(self.dead)] = self.dead
            np.bitwise_or.at(dead, removed >> 5, (1 << (removed & 31)).astype(np.int32))
        live, unmeasured = self.live + added - gone, self.unmeasured + added
        new = replace(self, store=store, live=live, dead=dead, unmeasured=unmeasured)
        outgrown = not self.layout or not fits(self.layout.choice.kind, self.settings, live)
        if not store.paged and (new.stale or (added and outgrown)):
            return new._rebuilt(job)
        if not self.layout or store.count - self.built < TAIL:
            return new, None
        if self.layout.is_closed(store):
            return new._merged(job), None
        trained = self.layout.trained
        lasting = self.layout.structure.GROWS and trained >= WELL_TRAINED
        if store.count > REBUILD_GROWN * trained and (not lasting or new._drifted(trained)):
            return new._rebuilt(job)
        measured = store.count - unmeasured
        stale = unmeasured > REMEASURE * measured
        if stale or (unmeasured > REMEASURE_DRIFTED * measured and new._drifted(measured)):
            return new._merged(job, split_queries(self.queries, store.metric)[1], REMEASURING_QUERIES), None
        return new._merged(job), None

    def _drifted(self, first: int) -> bool:
        """Whether the rows from `first` on differ from the earlier ones in their mean or in their spread."""
        if not self.layout or min(first, self.rows - first) < DRIFT_SAMPLE // 4:
            return False
        spans = (
            np.arange(start, stop, 1 + (stop - start) // DRIFT_SAMPLE)
            for start, stop in ((0, first), (first, self.rows))
        )
        old, new = (place(self.store, self.layout.structure.space, rows)[0] for rows in spans)
        spreads = [float(points.var(axis=0).sum()) + 1e-30 for points in (old, new)]
        chance = 4 * (spreads[0] / len(old) + spreads[1] / len(new))
        moved = ((old.mean(axis=0) - new.mean(axis=0)) ** 2).sum() > chance + 0.02 * spreads[0]
        return bool(moved or max(spreads) > 1.5 * min(spreads))

    def _rebuilt(self, job: Job) -> tuple[Self, Array | None]:
        kept = None if self.dead is None else self.everything.rows
        bare = kept is None and self.store.struct.pitch == self.store.struct.stride
        store = self.store if bare else self.store.taken(self.everything.rows, job)
        settings = self.settings
        if self.layout and "start" in settings.options:  # it names a row of the first build
            start = np.flatnonzero((np.arange(self.rows) if kept is None else kept) == settings.options["start"])
            settings = replace(settings, options={**settings.options, "start": int(start[0]) if len(start) else None})
        return replace(self, settings=settings).laid_out(store, job), kept

    def laid_out(self, store: Store, job: Job, workspace: Memory | None = None) -> Self:
        """A version of all the rows of this store, with a new structure."""
        layout, store = None, store.widened(job).zoomed()
        if store.count:
            layout, store = Layout.build(self.settings, store, self.queries, job, workspace or Memory())
            if layout.choice.kind == "graph" and self.settings.memory is None:  # under a cap, rows may move to disk
                store = store.narrowed(job)
        return replace(self, store=store, live=store.count, dead=None, layout=layout, unmeasured=0)

    def _merged(self, job: Job, queries: Array | None = None, measuring: int = 0) -> Self:
        """With the tail in the structure, and then measured with up to `measuring` queries."""
        if not self.layout:
            return self
        with ExitStack() as undo:
            new = replace(self, layout=self.layout.extended(self.store, job, undo)) if self.built < self.rows else self
            if measuring and new.layout:
                layout = new.layout.measured(self.settings, self.store, new.everything, queries, measuring, job)
                new = replace(new, layout=layout, unmeasured=0)
            undo.pop_all()
        return new

    def tuned(self, queries: Array, job: Job) -> Self:
        sample = _sample(queries, self.settings)
        return replace(self, queries=sample)._merged(job, sample, MOST)

    def state(self) -> tuple[State, dict[str, Any]]:
        store, vectors = self.store, tuple(self.store.pieces())
        paged = self.layout and pages_vectors(self.layout.choice.kind, self.settings)
        return flatten(
            {
                "settings": asdict(self.settings),
                "vectors.paged" if paged else "vectors": vectors,
                "store": {
                    name: getattr(store, name) for name in ("zoom", "squares", "rounding", "precision", "narrow")
                },
                "layout": self.layout and self.layout.state(),
                **{name: getattr(self, name) for name in ("dead", "queries", "unmeasured")},
            }
        )

    @staticmethod
    def mapped(meta: State) -> set[str]:
        """The arrays that stay in the file."""
        if not (meta["layout"] and KINDS[meta["layout"]["kind"]].MAPS_VECTORS):
            return set()
        columns = meta["layout"]["sketch"]["signs"]["columns"]
        return {"vectors", "queries", *(f"layout.sketch.signs.columns.{name}" for name in columns)}

    @classmethod
    def restore(cls, meta: State, arrays: dict[str, Array]) -> Self:
        try:
            state = unflatten(meta, arrays)
            settings, dead = Settings(**state["settings"]), state["dead"]
            vectors = state["vectors.paged" if "vectors.paged" in state else "vectors"]
            if isinstance(vectors, Paged):
                vectors = vectors.cached(cache_bytes(state["layout"]["kind"], settings, len(vectors)))
            store = replace(Store.empty(settings.dim, settings.metric, settings.precision), **state["store"])
            require(len(vectors.shape) == 2 and vectors.shape[1] >= row_bytes(store.dim, store.precision))
            store = store.over(vectors)
            layout = state["layout"] and Layout.restore(state["layout"], store)
            live = len(vectors) - (0 if dead is None else int(np.bitwise_count(dead.view(np.uint32)).sum()))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(f"the index is damaged: {error}") from error
        rows = cls(settings, store, live, dead, layout, state["queries"], state["unmeasured"])
        return rows._merged(Job(1)) if store.paged else rows  # a tail on disk would cost every search its reads
