"""The limit on sparse dicts. Each has a place for every key of its column, so a small write could take gigabytes."""

from collections.abc import Iterable

import pyarrow as pa

from nearish.errors import InputError

MAX_PLACES = 1 << 25  # dicts × keys, over all the sparse columns of a call
PLACES_A_VALUE = 16  # with more, a column is sparse


def sparse_places(places: int, filled: int) -> int:
    """The places that count towards the limit."""
    return places if places > PLACES_A_VALUE * filled else 0


def check_widening(columns: Iterable[tuple[str, pa.Array, pa.DataType]]) -> None:
    """Refuse values that would pass the limit once they have the keys of the types that their columns are stored in."""
    total = 0
    for name, values, stored in columns:
        if stored.num_fields and values.type != stored:
            total += sparse_places(*_places(values, stored))
            if total > MAX_PLACES:
                raise InputError(
                    f"the attribute {name!r} has a place for each of its keys in every dict, which brings this write "
                    f"to {total:,} places, nearly all empty, and the most is {MAX_PLACES:,}; write fewer at once"
                )


def _places(values: pa.Array, stored: pa.DataType) -> tuple[int, int]:
    """The places for keys that the values take in a type, and how many of those they fill."""
    if pa.types.is_list(values.type) and pa.types.is_list(stored):
        return _places(values.flatten(), stored.value_type)
    given = dict(zip(values.type.names, values.flatten(), strict=True)) if pa.types.is_struct(values.type) else {}
    places = filled = 0
    for field in stored if pa.types.is_struct(stored) else ():
        inner = given.get(field.name, pa.nulls(len(values)))
        more, used = _places(inner, field.type)
        places, filled = places + len(inner) + more, filled + len(inner) - inner.null_count + used
    return places, filled
