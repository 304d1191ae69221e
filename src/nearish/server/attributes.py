"""From the attributes of a write, as JSON gave them, to the types of the index's columns.

JSON has no dates, decimals or bytes, so answers give them as text, and a write may send that text back.
"""

import datetime
import decimal
import re
import uuid
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from nearish.catalog import Attributes, coerce_attributes
from nearish.catalog.casts import with_items
from nearish.catalog.operands import key_maker
from nearish.memory import Array
from nearish.server.limits import Limits, Refusal, within

Read = Callable[[str], Any]

TICKS_PER_MICROSECOND = {"s": Fraction(1, 10**6), "ms": Fraction(1, 1000), "us": Fraction(1), "ns": Fraction(1000)}
FINER = re.compile(r"(?<=\.\d{6})\d+")  # the digits that Python's types would drop


def typed(given: Any, count: int, schema: pa.Schema, limits: Limits) -> Attributes:
    """The attributes of `count` items, for an index whose columns are `schema`."""
    _check_nesting(given, limits)
    if isinstance(given, dict):
        _check_repeats(given, count, limits)
    attributes = coerce_attributes(given, count)
    assert attributes
    columns = dict(attributes.columns)
    for name, run in columns.items():
        if (at := schema.get_field_index(name)) >= 0:
            columns[name] = replace(run, values=_parsed(name, run.values, schema.field(at).type, run.row_array()))
    return Attributes(count, columns)


def _check_nesting(given: Any, limits: Limits) -> None:
    level = [given]
    for _ in range(limits.attribute_depth + 2):  # the items and their columns are two
        nested = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
        level = [value for each in nested for value in each]
    if any(type(each) in (dict, list) for each in level):
        raise Refusal(422, f"an attribute is nested more than {limits.attribute_depth} deep; flatten it")


def _check_repeats(columns: dict[str, Any], count: int, limits: Limits) -> None:
    """A lone value in place of a column is stored once for each item."""
    lone = [value for value in columns.values() if type(value) not in (dict, list)]
    size = sum(max(8, len(value.encode())) if type(value) is str else 8 for value in lone)
    within(size * count, limits.body_bytes, "the size in bytes of the lone attribute values, repeated for each id,")


def _parsed(name: str, values: pa.Array, stored: pa.DataType, rows: Array) -> pa.Array:
    """`values`, with text read wherever `stored` has a type that JSON lacks. The index judges all the rest."""
    if pa.types.is_list(values.type) and pa.types.is_list(stored):
        owners = rows[np.asarray(values.value_parent_indices())]
        return with_items(values, _parsed(name, values.flatten(), stored.value_type, owners))
    if pa.types.is_struct(values.type) and pa.types.is_struct(stored) and values.type.num_fields:
        known = {field.name: field.type for field in stored}
        fields = [_parsed(name, values.field(key), known.get(key, pa.null()), rows) for key in values.type.names]
        return pa.StructArray.from_arrays(fields, values.type.names, mask=values.is_null())
    if pa.types.is_large_string(values.type) and (reader := _reader(stored)):
        return _read(name, values.to_pylist(), stored, rows, *reader)
    return values


def _read(name: str, texts: list[str | None], stored: pa.DataType, rows: Array, read: Read, form: str) -> pa.Array:
    try:
        array = pa.array([None if text is None else read(text) for text in texts], stored)
        if pa.types.is_timestamp(stored) and stored.unit == "us":
            array.to_pylist()  # an offset can move a time out of the years that an answer can give
        return array
    except (ValueError, TypeError, ArithmeticError, msgspec.MsgspecError, pa.ArrowException):
        if len(texts) == 1:
            value = f"{texts[0]!r:.80} in row {rows[0]}"
            raise Refusal(422, f"the attribute {name!r} is {stored}, which cannot hold {value}; give {form}") from None
    halves = slice(len(texts) // 2), slice(len(texts) // 2, None)
    return pa.concat_arrays([_read(name, texts[half], stored, rows[half], read, form) for half in halves])


def _reader(stored: pa.DataType) -> tuple[Read, str] | None:
    """How to read text as a value of this type, and what such text looks like."""
    if pa.types.is_date(stored):
        return partial(_moment, stored), "a date such as 2024-05-01"
    if pa.types.is_timestamp(stored):
        zone = "Z, with a time zone" if stored.tz else ", with no time zone"
        return partial(_moment, stored), f"a time such as 2024-05-01T12:00:00{zone}"
    if pa.types.is_time(stored):
        return partial(_elapsed, stored), "a time of day such as 12:00:00"
    if pa.types.is_duration(stored):
        return partial(_elapsed, stored), "a duration such as P1DT30S"
    if pa.types.is_decimal(stored):
        exact = decimal.Context(stored.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
        step = decimal.Decimal(1).scaleb(-stored.scale)
        return lambda text: exact.quantize(decimal.Decimal(text), step), f"a multiple of {step}"
    if pa.types.is_large_binary(stored) or pa.types.is_fixed_size_binary(stored):
        return partial(msgspec.convert, type=bytes), "base64"
    if isinstance(stored, pa.UuidType):
        return lambda text: uuid.UUID(text).bytes, "a UUID"
    return None


def _moment(stored: pa.DataType, text: str) -> int:
    """As a filter reads it."""
    to_ticks = key_maker(stored)
    assert to_ticks
    return _whole(to_ticks(text))


def _elapsed(stored: pa.DataType, text: str) -> int:
    coarse, finer = FINER.sub("", text), Fraction(f"0.{''.join(FINER.findall(text))}")
    if pa.types.is_time(stored):
        span = datetime.datetime.combine(datetime.date.min, datetime.time.fromisoformat(coarse)) - datetime.datetime.min
    else:
        span = msgspec.convert(coarse, datetime.timedelta)
    microseconds = span // datetime.timedelta(microseconds=1) + (-finer if text.startswith("-") else finer)
    return _whole(microseconds * TICKS_PER_MICROSECOND[stored.unit])


def _whole(ticks: int | Fraction) -> int:
    if ticks.denominator != 1:
        raise ValueError("finer than the column's unit")
    return int(ticks)
