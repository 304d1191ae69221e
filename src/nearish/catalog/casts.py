"""The types that columns are stored in, and the casts into them that lose nothing."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from nearish.errors import InputError

types = pa.types


def as_stored(values: pa.Array) -> pa.Array:
    stored = stored_type(values.type)
    return values if values.type == stored else values.cast(_decodable(values.type)).cast(stored)


def _decodable(given: pa.DataType) -> pa.DataType:
    """Arrow cannot decode a dictionary of string views, as Polars makes them, until they are plain strings."""
    if types.is_dictionary(given):
        return pa.dictionary(given.index_type, stored_type(given.value_type))
    return pa.list_(_decodable(given.value_type)) if _is_any_list(given) else given


def _is_any_list(given: pa.DataType) -> bool:
    return isinstance(given, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def stored_type(given: pa.DataType) -> pa.DataType:
    """One type for all the ways to hold the same values, wide enough that a narrow first batch limits no later one."""
    if types.is_dictionary(given) or types.is_run_end_encoded(given):
        return stored_type(given.value_type)
    if types.is_integer(given) and not types.is_uint64(given):
        return pa.int64()
    if types.is_float16(given):
        return pa.float32()
    if types.is_string(given) or types.is_string_view(given):
        return pa.large_string()
    if types.is_binary(given) or types.is_binary_view(given):
        return pa.large_binary()
    if types.is_decimal(given) and given.precision <= 38:
        return pa.decimal128(38, given.scale)
    if types.is_date64(given):
        return pa.date32()
    if types.is_timestamp(given) and given.unit != "ns":
        return pa.timestamp("us", given.tz)
    if _is_any_list(given):
        return pa.list_(stored_type(given.value_type))
    if types.is_struct(given):
        return pa.struct([(field.name, stored_type(field.type)) for field in given])
    return given


def family(stored: pa.DataType) -> str:
    """What the values are, in words. Casts and comparisons stay within a family."""
    if types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored):
        return "numbers"
    if types.is_timestamp(stored):
        return "timestamps with a time zone" if stored.tz else "timestamps without a time zone"
    if types.is_list(stored):
        return f"lists of {family(stored.value_type)}"
    names = {pa.large_string(): "strings", pa.bool_(): "booleans", pa.date32(): "dates", pa.null(): "nulls"}
    return next((name for kind, name in names.items() if kind == stored), f"values of type {stored}")


def is_open(stored: pa.DataType) -> bool:
    """Whether a column has seen only nulls and empty lists, so that later values still decide its type."""
    return bool(is_open(stored.value_type) if types.is_list(stored) else types.is_null(stored))


def conform(name: str, values: pa.Array, stored: pa.DataType, row_at: Callable[[int], int]) -> pa.Array:
    """`values` in a column's type, or an error that names the first one that would not survive the cast."""
    cast = _lossless(values, stored)
    if cast is not None:
        return cast
    good, bad = 0, len(values)  # the longest start of `values` that casts, and the shortest that does not
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if _lossless(values[:middle], stored) is None else (middle, bad)
    value = f"{values[good].as_py()!r:.80} in row {row_at(good)}"
    if family(values.type) != family(stored):
        raise InputError(f"the attribute {name!r} holds {family(stored)}, but got {value}; convert the values")
    raise InputError(
        f"the attribute {name!r} is stored as {stored}, which cannot hold {value} without loss; "
        f"round the values, or give the column as {values.type} from the start"
    )


def with_items(lists: pa.ListArray, items: pa.Array) -> pa.ListArray:
    """Lists of the same lengths, with `items` in place of `lists.flatten()`."""
    offsets = pc.cumulative_sum(pa.concat_arrays([pa.array([0], "int32"), lists.value_lengths().fill_null(0)]))
    return pa.ListArray.from_arrays(offsets, items, mask=lists.is_null())


def _lossless(values: pa.Array, stored: pa.DataType) -> pa.Array | None:
    if values.type == stored:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), stored)
    if types.is_list(values.type) and types.is_list(stored):
        items = _lossless(values.flatten(), stored.value_type)
        return None if items is None else with_items(values, items)
    if types.is_struct(values.type) and types.is_struct(stored) and stored.num_fields:
        given = dict(zip(values.type.names, values.flatten(), strict=True))
        fields = [_lossless(given.pop(field.name, pa.nulls(len(values))), field.type) for field in stored]
        if any(field is None for field in fields) or any(extra.null_count < len(extra) for extra in given.values()):
            return None
        return pa.StructArray.from_arrays(fields, fields=list(stored), mask=values.is_null())
    if family(values.type) != family(stored):
        return None
    try:
        cast = values.cast(stored, safe=not types.is_floating(stored))
        same = pc.equal(cast.cast(values.type), values)
        if types.is_float32(stored) and types.is_float64(values.type):
            # 19.99 is not a float32, but the nearest float32 prints as 19.99, so no digit that was given is lost.
            same = pc.or_(same, pc.equal(cast.cast(pa.string()).cast(values.type), values))
    except pa.ArrowException:
        return None
    return None if same.false_count else cast
