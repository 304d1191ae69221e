"""What a new index starts from, however it is made: its catalog, its options, an empty snapshot and its file."""

import contextlib
from collections.abc import Iterator
from typing import Any

from nearish.catalog import Catalog
from nearish.durable import Home
from nearish.engine import Settings, Snapshot
from nearish.errors import InputError
from nearish.inputs import as_samples
from nearish.readers import Source
from nearish.searches import start_row
from nearish.storage import disk


def first_catalog(source: Source, ids: Any, attributes: Any) -> Catalog:
    """Of all the source's items. `ids` and `attributes` replace its own, unless they are None."""
    if source.vectors.ndim != 2:
        raise InputError(
            f"vectors must be a matrix with a vector in each row; got shape {source.vectors.shape}. "
            "To start with none, use nearish.Index(dim, metric=...)"
        )
    return Catalog.empty().appended(
        len(source.vectors), source.ids if ids is None else ids, source.attributes if attributes is None else attributes
    )


def by_row(options: dict[str, Any], catalog: Catalog) -> dict[str, Any]:
    """A kind's options as the engine takes them, with the start node named by its row."""
    start = options.get("start")
    return options if start is None else options | {"start": start_row(catalog, start)}


def empty_snapshot(settings: Settings, queries: Any) -> Snapshot:
    return Snapshot.empty(settings, None if queries is None else as_samples(queries, settings.dim))


@contextlib.contextmanager
def new_home(path: disk.PathLike | None) -> Iterator[Home | None]:
    """The file, locked for writing unless an error ends the block."""
    home = None if path is None else Home(path, write=True)
    with home.released_on_error() if home else contextlib.nullcontext():
        yield home
