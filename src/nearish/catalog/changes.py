"""The ids and attributes of one write: checked once, and packed into arrays for the write-ahead log."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nearish.catalog.id_arrays import pack_ids, unpack_ids
from nearish.errors import InputError
from nearish.memory import Array

if TYPE_CHECKING:
    from nearish.catalog.column import Run


@dataclass(frozen=True)
class Attributes:
    """Arrow columns for `count` items. Unlike a table, it tells a value that was left out from a null."""

    count: int
    columns: "dict[str, Run]"


def coerce_attributes(given: Any, count: int) -> Attributes | None:
    """Whatever a user passed as the attributes of `count` items, in one form."""
    if given is None:
        return None
    if isinstance(given, Attributes):
        if given.count != count:
            raise InputError(f"got attributes for {given.count} items, but there are {count}; give one row for each")
        return given
    from nearish.catalog.frames import read_columns

    return Attributes(count, read_columns(given, count))


def pack_change(ids: Array | None, attributes: Attributes | None) -> dict[str, Array]:
    """Coerced ids and attributes as plain arrays, named `ids` and `attributes`."""
    arrays = {} if ids is None else {"ids": pack_ids(ids)}
    if attributes is not None:
        from nearish.catalog.packing import pack_columns

        arrays["attributes"] = pack_columns(attributes.count, attributes.columns)
    return arrays


def unpack_change(arrays: dict[str, Array]) -> tuple[Array | None, Attributes | None]:
    """The inverse of `pack_change`. It passes over arrays with other names."""
    ids = unpack_ids(arrays["ids"]) if "ids" in arrays else None
    if "attributes" not in arrays:
        return ids, None
    from nearish.catalog.packing import unpack_columns

    return ids, Attributes(*unpack_columns(arrays["attributes"]))
