"""From results to JSON, in pieces where they are large, so that other requests get the GIL in between."""

from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from nearish.memory import Array

if TYPE_CHECKING:
    import pyarrow as pa

VALUES, RECORDS = 8192, 256  # in one piece


def _unusual(value: Any) -> str:
    """Such as pandas' timestamps, which Arrow gives for nanoseconds."""
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


encode = msgspec.json.Encoder(enc_hook=_unusual).encode


def listed(values: Array | list[Array], as_strings: bool = False) -> list[Any]:
    """A flat array, a matrix or a list of flat arrays, ready for `encode`."""
    if isinstance(values, list):
        return [Raw(encode(listed(each, as_strings))) for each in values]
    if values.ndim > 1 and values.size > VALUES:
        step = -(-VALUES // values.shape[1])
        pieces = (_plain(values[start : start + step], as_strings) for start in range(0, len(values), step))
        return [Raw(encode(piece)[1:-1]) for piece in pieces]  # without its brackets, a piece is a run of rows
    return _plain(values, as_strings)


def _plain(values: Array, as_strings: bool) -> list[Any]:
    return list((values.astype(str) if as_strings and values.dtype != object else values).tolist())


def records(items: "pa.Table") -> list[Any]:
    """An object of attributes for each row of a table of items."""
    table = items.drop_columns("id")
    for at, field in enumerate(table.schema):
        if "[ns" in str(field.type):
            table = table.set_column(at, field.name, _with_nanoseconds(table[at].combine_chunks()))
    return [Raw(encode(record)) for batch in table.to_batches(RECORDS) for record in batch.to_pylist()]


def _with_nanoseconds(values: "pa.Array") -> "pa.Array":
    """With text for the values that are finer than Python's types."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from nearish.catalog.casts import with_items

    kind = values.type
    if pa.types.is_list(kind):
        return with_items(values, _with_nanoseconds(values.flatten()))
    if pa.types.is_struct(kind) and kind.num_fields:
        fields = [_with_nanoseconds(field) for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, kind.names, mask=values.is_null())
    if getattr(kind, "unit", None) != "ns":
        return values
    if pa.types.is_duration(kind):
        return pa.array([_duration(each) for each in values.cast(pa.int64()).to_pylist()], pa.string())
    text = pc.replace_substring(values.cast(pa.string()), " ", "T")
    return pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r"\1:\2")  # RFC 3339's offset


def _duration(nanoseconds: int | None) -> str | None:
    if nanoseconds is None:
        return None
    seconds, rest = divmod(abs(nanoseconds), 10**9)
    return f"{'-' if nanoseconds < 0 else ''}PT{seconds}.{rest:09}S"
