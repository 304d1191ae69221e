"""Building an index into its file from a source that is read in batches, within a cap on memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearish.catalog import Catalog
from nearish.durable import Home
from nearish.engine import Settings, Snapshot, bulk
from nearish.engine.choice import on_disk
from nearish.jobs import Job
from nearish.kinds import KINDS
from nearish.memory import Array
from nearish.readers.source import Source, Stream
from nearish.state import State
from nearish.storage.file import STAYS_ON_DISK
from nearish.storage.workspace import Workspace

STREAMED_KINDS = ("auto", *(name for name, structure in KINDS.items() if structure.MAPS_VECTORS))
LEAST_BYTES = 2  # that a value takes in a file that gives no count: a digit and a separator


def is_streamed(source: Source, settings: Settings, has_path: bool) -> bool:
    """Whether a build should keep its vectors on disk until it knows what fits in memory. It reads none of them."""
    has_cap, count = settings.memory is not None, source.count
    if not (STAYS_ON_DISK and (has_cap or has_path)):
        return False
    if count is None and source.files and not has_cap:
        count = sum(path.stat().st_size for path in source.files) // (LEAST_BYTES * source.dim)
    return count is None or (has_cap and has_path) or on_disk(bulk.capped(settings, count), count)


def build_streamed(source: Source, ids: Any, attributes: Any, empty: Snapshot, home: Home, job: Job) -> State:
    """`ids` and `attributes` replace the source's own, unless they are None."""
    own_ids, own_attributes = [], []
    if not isinstance(source, Stream):  # its labels are in memory already, in any of the forms that the catalog takes
        ids = source.ids if ids is None else ids
        attributes = source.attributes if attributes is None else attributes

    def vectors() -> Iterator[Array]:
        """The labels are copied, since a view could keep alive a buffer that holds the vectors too."""
        for batch in source.batches():
            if ids is None and batch.ids is not None:
                own_ids.append(Catalog.empty().coerce_ids(batch.ids).copy())
            if attributes is None and batch.attributes is not None:
                own_attributes.append(_copied(batch.attributes))
            yield batch.vectors

    def make(workspace: Workspace) -> State:
        snapshot = bulk.spooled(empty, vectors(), source.count, workspace, job)
        catalog = Catalog.empty().appended(
            snapshot.rows,
            np.concatenate(own_ids) if own_ids else ids,
            _joined(own_attributes) if own_attributes else attributes,
        )
        own_ids.clear()
        own_attributes.clear()
        return State(bulk.built(snapshot, workspace, job), catalog)

    return home.rebuild(empty.settings, 1, make, job)


def _copied(columns: Any) -> Any:
    """A batch's attributes, which are a table or a dict of arrays, as a table with memory of its own."""
    import pyarrow as pa

    from nearish.catalog.values import as_arrow

    names = columns if isinstance(columns, dict) else columns.column_names
    return pa.table({name: as_arrow(name, columns[name]) for name in names})


def _joined(tables: list[Any]) -> Any:
    import pyarrow as pa

    return pa.concat_tables(tables, promote_options="permissive")
