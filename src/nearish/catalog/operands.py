"""The values in a filter, turned into keys that compare exactly with those of a column's postings."""

import datetime
import math
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from nearish.catalog.casts import family

ToKey = Callable[[Any], Any]
"""Returns the key, or raises a ValueError that says what would be right."""

EPOCH = datetime.datetime(1970, 1, 1)
NANOSECONDS = {"ns": 1, "us": 1000, "day": 86_400 * 10**9}
FLOAT32_MAX = float(np.finfo(np.float32).max)


@lru_cache(maxsize=256)
def key_maker(stored: pa.DataType) -> ToKey | None:
    """How to read an operand for values of this type; None if such values cannot be compared."""
    if pa.types.is_timestamp(stored):
        return partial(_ticks, NANOSECONDS[stored.unit], stored.tz is not None)
    if pa.types.is_float32(stored):
        return _float32
    if pa.types.is_decimal(stored):
        return _decimal
    makers: dict[str, ToKey] = {
        "numbers": _number,
        "strings": _string,
        "booleans": _boolean,
        "dates": partial(_ticks, NANOSECONDS["day"], False),
        "nulls": _any_scalar,
    }
    return makers.get(family(stored))


def _string(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("give a string")
    return value


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError("give True or False")
    return bool(value)


def _number(value: Any) -> int | float | Decimal:
    if isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64):
        return int(value)
    if not isinstance(value, float | np.floating | Decimal):
        raise ValueError("give a number")
    if math.isnan(value):
        raise ValueError("NaN is stored as null, so compare with None")
    return value if isinstance(value, Decimal) else float(value)


def _float32(value: Any) -> int | float | Decimal:
    """Rounded as the column's values were, so that 0.1 equals the 0.1 that was stored."""
    number = _number(value)
    return float(np.float32(number)) if isinstance(number, float) and abs(number) <= FLOAT32_MAX else number


def _decimal(value: Any) -> int | Decimal:
    number = _number(value)
    return Decimal(repr(number)) if isinstance(number, float) else number


def _any_scalar(value: Any) -> int:
    """A column of nulls has no type yet, and nothing that a key could match."""
    if not isinstance(value, str | int | float | Decimal | datetime.date | np.generic):
        raise ValueError("give a number, a string, a boolean or a timestamp")
    return 0


def _ticks(tick: int, zoned: bool, value: Any) -> int | Fraction:
    nanoseconds, has_zone = _instant(value)
    if has_zone != zoned:
        raise ValueError("give a time zone, as in 2024-05-01T00:00Z" if zoned else "leave out the time zone")
    return Fraction(nanoseconds, tick) if nanoseconds % tick else nanoseconds // tick


def _instant(value: Any) -> tuple[int, bool]:
    """Nanoseconds since 1970, and whether the value has a time zone."""
    if isinstance(value, datetime.date):
        value = value.isoformat()
    elif isinstance(value, np.datetime64):
        value = str(value + np.timedelta64(0, "s"))
    try:
        moment = datetime.datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("give a datetime, or ISO 8601 text such as 2024-05-01T12:00:00") from None
    digits = re.search(r"[.,]\d{6}(\d{1,3})", value)  # a datetime stops at microseconds
    extra = int(digits[1].ljust(3, "0")) if digits else 0
    offset = moment.utcoffset()
    elapsed = moment.replace(tzinfo=None) - EPOCH - (offset or datetime.timedelta())
    return elapsed // datetime.timedelta(microseconds=1) * 1000 + extra, offset is not None
