"""Building an index into its file from a source that is read in batches, within a cap on memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearish.catalog import Catalog
from nearish.durable import Home
from nearish.engine import Settings, Snapshot, bulk
from nearish.engine.choice import on_disk
from nearish.engine.sizes import machine_memory
from nearish.jobs import Job
from nearish.memory import Array
from nearish.readers import Source
from nearish.state import State
from nearish.storage.file import STAYS_ON_DISK
from nearish.storage.workspace import Workspace

STREAMED_KINDS = ("auto", "diskann", "ivfpq", "pq")


def is_streamed(source: Source, settings: Settings, has_path: bool) -> bool:
    """Whether a build should keep its vectors on disk until it knows what fits in memory."""
    if not STAYS_ON_DISK:
        return False
    if settings.memory is not None:
        return has_path or source.count is None or on_disk(settings, source.count)
    if not has_path:
        return False
    if source.count is None:  # text, which takes more bytes than its vectors do
        return settings.kind == "diskann" or sum(path.stat().st_size for path in source.files) > machine_memory() / 2
    return on_disk(bulk.capped(settings, source.count), source.count)


def build_streamed(source: Source, ids: Any, attributes: Any, empty: Snapshot, home: Home, job: Job) -> State:
    """`ids` and `attributes` replace the source's own, unless they are None."""
    own_ids, own_attributes = [], []
    if not source.files:  # its labels are in memory already, in any of the forms that the catalog takes
        ids = source.ids if ids is None else ids
        attributes = source.attributes if attributes is None else attributes

    def vectors() -> Iterator[Array]:
        for batch in source.batches():
            if ids is None and batch.ids is not None:
                own_ids.append(Catalog.empty().coerce_ids(batch.ids))
            if attributes is None and batch.attributes is not None:
                own_attributes.append(batch.attributes)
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


def _joined(tables: list[Any]) -> Any:
    import pyarrow as pa

    return pa.concat_tables(tables, promote_options="permissive")
