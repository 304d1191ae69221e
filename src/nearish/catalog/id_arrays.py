"""Ids as arrays (int64, or objects for strings): made from what users pass, and packed for files."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from nearish.errors import DamagedFileError, InputError
from nearish.memory import Array

INT64 = range(-(2**63), 2**63)


def as_ids(given: Any) -> Array:
    """A new 1-D array of the ids. A lone integer or string is one id."""
    if type(given) is int or type(given) is str:
        return _from_objects([given])
    if isinstance(given, (list, tuple)):
        return _from_objects(given)
    if hasattr(given, "__array__"):
        return _from_array(given)
    lone = isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable)
    return _from_objects([given] if lone else list(given))


def _from_array(given: Any) -> Array:
    if type(given) is np.ndarray and given.dtype == np.int64 and given.ndim == 1:
        return given.copy()
    array = np.atleast_1d(np.asanyarray(given))
    if array.ndim > 1:
        raise InputError(f"ids must be a flat sequence; got an array of shape {array.shape}")
    if array.dtype.kind in "iu" and not hasattr(array, "mask") and (array.dtype != np.uint64 or (array < 2**63).all()):
        return np.array(array, np.int64)
    if array.dtype.kind == "f" and np.isnan(array).any():  # how an integer column with a null reaches NumPy
        raise InputError(f"the id in row {np.isnan(array).argmax()} is null; give every item an id")
    return _from_objects(list(array) if array.dtype.kind in "mM" else array.tolist())


def _from_objects(values: list[Any] | tuple[Any, ...]) -> Array:
    types = set(map(type, values))
    try:
        if types == {int}:
            return np.array(values, np.int64)
        if types == {str}:
            "".join(values).encode()
            return np.array(values, object)
        if all(map(_is_integer, types)):
            return np.array(list(map(int, values)), np.int64)
        if all(issubclass(each, str) for each in types):
            return _from_objects(list(map(str.__str__, values)))
    except (OverflowError, UnicodeEncodeError):
        pass
    row, fault = next((row, fault) for row, value in enumerate(values) if (fault := _fault(value, values[0])))
    raise InputError(f"the id in row {row} {fault}")


def _is_integer(kind: type) -> bool:
    return issubclass(kind, int | np.integer) and not issubclass(kind, bool | np.timedelta64)


def _fault(value: Any, first: Any) -> str | None:
    if value is None:
        return "is null; give every item an id"
    if not (isinstance(value, str) or _is_integer(type(value))):
        return f"is the {type(value).__name__} {value!r:.80}; ids must be integers or strings"
    if isinstance(value, str) != isinstance(first, str):
        return f"is {value!r:.80} but the first is {first!r:.80}; ids must be all integers or all strings"
    if isinstance(value, str):
        whole = value.encode(errors="replace").decode() == value
        return None if whole else f"({value!r:.80}) is not valid Unicode; decode it with the right encoding"
    return None if int(value) in INT64 else "does not fit in a signed 64-bit integer; use strings for such ids"


def text_size(ids: Array) -> int:
    """The characters in string ids. An array holds a repeated one once, but a table or an answer does not."""
    return sum(map(len, ids.flat)) if ids.dtype == object else 0


def pack_ids(ids: Array) -> Array:
    """Integer ids as they are, and string ids as the bytes of a JSON list."""
    if ids.dtype != object:
        return ids
    return np.frombuffer(json.dumps(ids.tolist(), ensure_ascii=False, separators=(",", ":")).encode(), np.uint8)


def unpack_ids(packed: Array) -> Array:
    if packed.dtype == np.int64 and packed.ndim == 1:
        return packed
    try:
        return np.array(list(map(str.__str__, json.loads(packed.tobytes()))), object)
    except (ValueError, TypeError, RecursionError) as error:
        raise DamagedFileError(f"the index is damaged: its ids cannot be read ({error})") from error
