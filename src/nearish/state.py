"""An index at one moment: the engine's snapshot of the vectors, and the catalog of ids and attributes beside it."""

import pickle
from typing import Any

import numpy as np

from nearish.catalog import Catalog
from nearish.catalog.catalog import is_empty
from nearish.engine import Selection, Snapshot
from nearish.errors import DamagedFileError
from nearish.hits import Hits
from nearish.memory import Array
from nearish.storage.sections import Arrays, Meta

CACHE_BYTES = 64 << 20  # for the selections of recent filters
CACHE_SHARE = 16  # and at most this fraction of a memory cap


class State:
    """Immutable, so any number of threads may search one while a writer derives the next."""

    __slots__ = ("_cached_bytes", "_selections", "catalog", "id_by_row", "snapshot")

    def __init__(self, snapshot: Snapshot, catalog: Catalog) -> None:
        self.snapshot = snapshot
        self.catalog = catalog
        self.id_by_row = catalog.id_by_row
        self._selections: dict[bytes, Selection] = {}
        self._cached_bytes = 0

    @property
    def dim(self) -> int:
        return self.snapshot.settings.dim

    def hits(self, rows: Array, distances: Array) -> Hits:
        return Hits(self.catalog.ids_of(rows), distances, rows, self.catalog)

    def matching(self, where: Any = None, among: Any = None) -> Array:
        """The ascending live rows that pass both filters."""
        if among is not None:
            listed = self.catalog.known_rows(among)
            return listed if where is None else self.catalog.matching(where, listed)
        if where is None:
            return np.flatnonzero(self.snapshot.alive())
        return self.snapshot.everything.live_among(self.catalog.matching(where))

    def selection(self, where: Any, among: Any = None, exclude: Array | None = None) -> Selection | None:
        """`matching`, less the rows `exclude`, in the engine's form; None for everything. Repeats are cached."""
        if among is None and exclude is None and (where is None or is_empty(where)):
            return None
        key = filter_key((where, among, exclude))
        selection = self._selections.get(key)
        if selection is None:
            rows = self.matching(where, among)
            selection = self.snapshot.select(
                rows if exclude is None else np.setdiff1d(rows, exclude, assume_unique=True)
            )
            if key:
                self._remember(key, selection)
        return selection

    def _remember(self, key: bytes, selection: Selection) -> None:
        """Starting afresh when full needs no lock. A race between threads only miscounts an entry."""
        memory = self.snapshot.settings.memory
        size = len(key) + len(selection) * (16 + self.dim // 8) + 2048  # its plans may gather a signature for each row
        self._cached_bytes += size
        if self._cached_bytes > (min(CACHE_BYTES, int(memory) // CACHE_SHARE) if memory else CACHE_BYTES):
            self._selections, self._cached_bytes = {}, size
        self._selections[key] = selection

    def pack(self) -> tuple[Meta, Arrays]:
        """The contents of a file. Call it under the writer's lock."""
        meta: Meta = {}
        arrays: dict[str, Array | list[Array]] = {}
        for part, (facts, named) in {"engine": self.snapshot.state(), "catalog": self.catalog.state()}.items():
            meta[part] = facts
            arrays |= {f"{part}/{name}": array for name, array in named.items()}
        return meta, arrays

    @staticmethod
    def mapped(meta: Meta) -> set[str]:
        """The arrays that are better left on disk."""
        return {f"engine/{name}" for name in Snapshot.mapped(_part(meta, {}, "engine")[0])}

    @staticmethod
    def unpack(meta: Meta, arrays: dict[str, Array]) -> "State":
        snapshot = Snapshot.restore(*_part(meta, arrays, "engine"))
        catalog = Catalog.restore(*_part(meta, arrays, "catalog"))
        if catalog.rows != snapshot.rows:
            raise DamagedFileError(f"the index is damaged: it has {snapshot.rows} vectors and {catalog.rows} ids")
        return State(snapshot, catalog)


def filter_key(filters: Any) -> bytes:
    """Equal only for equal filters: unlike `==` or `repr`, it tells 1 from True and sees all of a long array.

    Empty for what cannot be keyed, such as a generator. The bytes are never unpickled.
    """
    try:
        return pickle.dumps(filters)
    except (TypeError, AttributeError, RecursionError, pickle.PicklingError):
        return b""


def _part(meta: Meta, arrays: dict[str, Array], part: str) -> tuple[Meta, dict[str, Array]]:
    if not isinstance(meta.get(part), dict):
        raise DamagedFileError(f"the index is damaged: its header does not describe the {part}")
    prefix = f"{part}/"
    return meta[part], {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
