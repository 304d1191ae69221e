"""One write, as a value that can be checked, logged, and applied now or when the log is replayed."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearish.catalog import Attributes, Catalog, pack_change, unpack_change
from nearish.engine import Snapshot
from nearish.errors import DamagedFileError
from nearish.jobs import Job
from nearish.memory import Array
from nearish.state import State
from nearish.storage.file import STAYS_ON_DISK
from nearish.storage.log import Record

Action = Literal["add", "upsert", "update", "remove", "tune"]


@dataclass(frozen=True, eq=False)
class Change:
    """It names items by id, since a process that replays it may number the rows differently."""

    action: Action
    vectors: Array | None = None  # for "tune", the queries
    ids: Array | None = None
    attributes: Attributes | None = None

    def pack(self) -> Record:
        vectors = {} if self.vectors is None else {"vectors": self.vectors}
        return {"action": self.action}, vectors | pack_change(self.ids, self.attributes)

    @staticmethod
    def unpack(record: Record) -> "Change":
        meta, arrays = record
        return Change(meta["action"], arrays.get("vectors"), *unpack_change(arrays))

    def plan(self, state: State) -> "Plan":
        """Check everything that the user can get wrong. Nothing changes yet."""
        catalog, removed = state.catalog, None
        match self.action:
            case "add" | "upsert" if self.vectors is not None:
                state.snapshot.check(self.vectors)
                replacing = catalog.rows_of(self.ids) if self.action == "upsert" else None
                catalog = catalog.appended(len(self.vectors), self.ids, self.attributes, replacing)
                removed = None if replacing is None else np.sort(replacing[replacing >= 0])
            case "update":
                catalog = catalog.updated(catalog.required_rows(self.ids), self.attributes)
            case "remove":
                removed = catalog.known_rows(self.ids)
                catalog = catalog.removed(removed)
            case "tune":
                pass
            case _:
                raise DamagedFileError(f"the index's log is damaged: it holds the unknown action {self.action!r:.80}")
        return Plan(self, state.snapshot, catalog, removed)


@dataclass(frozen=True, eq=False)
class Plan:
    """A checked change. The catalog has it already, and the engine has yet to do its part."""

    change: Change
    snapshot: Snapshot
    catalog: Catalog
    removed: Array | None

    @property
    def overflows(self) -> bool:
        """Whether it adds more vectors than may wait in memory for the next fold."""
        added = self.change.vectors if self.change.action in ("add", "upsert") else None
        return STAYS_ON_DISK and added is not None and self.snapshot.burden(len(added)) > 2

    def run(self, job: Job) -> tuple[Snapshot, Array | None]:
        """If this returns, its result must be published: the engine's snapshots share their buffers."""
        if self.change.action == "update":
            return self.snapshot, None
        if self.change.action == "tune" and self.change.vectors is not None:
            return self.snapshot.tuned(self.change.vectors, job), None
        return self.snapshot.changed(self.change.vectors, self.removed, job)

    def state(self, snapshot: Snapshot, kept: Array | None) -> State:
        """The state after `run`."""
        return State(snapshot, self.catalog if kept is None else self.catalog.taken(kept))
