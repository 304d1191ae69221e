"""From results to JSON, in pieces where they are large, so that other requests get the GIL in between."""

from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from nearish.memory import Array
from nearish.server.limits import Refusal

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


def records(table: "pa.Table", wanted: bool | list[str]) -> list[Any]:
    """An object for each row, with the wanted columns."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(wanted, list):
        for name in set(wanted).difference(table.column_names):
            raise Refusal(422, f"there is no attribute {name!r:.80}; the index has {table.column_names!r:.400}")
        table = table.select(list(dict.fromkeys(wanted)))
    for at, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and field.type.unit == "ns":  # finer than a datetime
            text = pc.replace_substring(table[at].cast(pa.string()), " ", "T")
            text = pc.replace_substring_regex(text, r"([+-]\d\d)(\d\d)$", r"\1:\2")  # RFC 3339's offset
            table = table.set_column(at, field.name, text)
    return [Raw(encode(record)) for batch in table.to_batches(RECORDS) for record in batch.to_pylist()]
