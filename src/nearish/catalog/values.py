"""One column of users' values as an Arrow array, refusing the mixtures that Arrow would silently convert."""

import datetime
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearish.catalog.casts import as_stored, stored_type
from nearish.catalog.places import MAX_PLACES, sparse_places
from nearish.errors import InputError

MAX_NESTING = 8  # lists and dicts within each other; the limit also stops one that holds itself
MAX_KEYS = 256  # over all the dicts of a column, nested ones included, since each row has a place for each

# Naming the type spares Arrow its inference and a cast, which are most of the cost of a single row.
PLAIN = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.large_string()}

# Values of one column must all be in the same group. The first match counts, as a bool is an int and a datetime a date.
GROUPS: dict[str, Any] = {
    "boolean": bool | np.bool_,
    "duration": datetime.timedelta | np.timedelta64,
    "number": int | float | Decimal | np.number,
    "string": str,
    "timestamp": datetime.datetime | np.datetime64,
    "date": datetime.date,
    "list": list | tuple | set | frozenset | np.ndarray,
    "dict": dict,
    "other": object,
}


@dataclass
class Tally:
    """What the dicts of one call have held so far."""

    keys: int = 0  # in the current column
    values: int = 0
    sparse: int = 0  # places, as `sparse_places` counts them


@dataclass(frozen=True)
class _Level:
    """Where in their column some values are."""

    rows: Sequence[int] | None  # None if those are their positions
    depth: int = 0
    tally: Tally = field(default_factory=Tally)

    def row(self, position: int) -> int:
        return self.rows[position] if self.rows else position

    def inside(self, positions: Sequence[int]) -> "_Level":
        """The level of what the lists or dicts at these positions hold."""
        return replace(self, rows=[self.rows[at] for at in positions] if self.rows else positions, depth=self.depth + 1)


def as_arrow(name: str, values: Any, rows: Sequence[int] | None = None, tally: Tally | None = None) -> pa.Array:
    """The values in their stored type, with NaN as null, sharing no memory with the user's.

    `rows` are what an error calls the values, where that is not their position. The columns of a call share a `tally`.
    """
    level = _Level(rows, tally=tally or Tally())
    level.tally.keys = 0
    try:
        return _from_objects(values, level) if isinstance(values, list) else _from_column(values, level)
    except OverflowError as error:
        raise InputError(f"the attribute {name!r} has an integer beyond 64 bits; give it as a string") from error
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(f"the attribute {name!r} cannot be stored: {error}") from error


def _from_column(values: Any, level: _Level) -> pa.Array:
    if hasattr(values, "__arrow_array__"):  # pandas' nullable arrays, whose integers NumPy would turn into floats
        values = values.__arrow_array__()
    if isinstance(values, pa.Array):
        values = pa.chunked_array([values])
    if hasattr(values, "__array__") and getattr(values, "dtype", None) is np.dtype(object):
        values = values.tolist()
    elif hasattr(values, "__arrow_c_stream__"):
        column = pa.chunked_array(values)
        array = pa.concat_arrays(as_stored(column).chunks or [pa.array([], stored_type(column.type))])
        return pc.if_else(pc.is_nan(array), None, array) if pa.types.is_floating(array.type) else array
    elif hasattr(values, "__array__"):
        return _from_numpy(np.asanyarray(values), level)
    return _from_objects(list(values), level)


def _from_numpy(array: Any, level: _Level) -> pa.Array:
    if array.dtype.kind in "OTU":
        return _from_objects(array.tolist(), level)
    if array.ndim > 1:
        items = _from_numpy(array.reshape(len(array) * array.shape[1], *array.shape[2:]), _Level(None))
        return pa.ListArray.from_arrays(np.arange(len(array) + 1) * array.shape[1], items)
    coarse = array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] in ("Y", "M", "W", "h", "m", "generic")
    return as_stored(pa.array(array.astype("M8[s]" if coarse else array.dtype.newbyteorder("=")), from_pandas=True))


def _from_objects(values: list[Any], level: _Level) -> pa.Array:
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and (plain := PLAIN.get(*types)):
        array = pa.array(values, plain, from_pandas=True)
        return array if array.null_count < len(array) else pa.nulls(len(array))  # NaN alone says nothing of the type
    groups = set(map(_group, types))
    if len(groups) > 1 or "timestamp" in groups:
        values = [None if _is_null(value) else value for value in values]
        groups = {_require_one_group(values, level)}
    if level.depth == MAX_NESTING and groups & {"list", "dict"}:
        raise ValueError(f"its lists or dicts are nested more than {MAX_NESTING} deep; flatten them")
    if groups == {"dict"} and any(values):
        return _from_dicts(values, level)
    if groups == {"list"}:
        return _from_lists(values, level)
    if groups == {"timestamp"}:
        return _from_timestamps(values)
    return as_stored(pa.array(values, from_pandas=True))


@lru_cache(maxsize=256)
def _group(kind: type) -> str:
    return next(group for group, types in GROUPS.items() if issubclass(kind, types))


def _is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating | datetime.datetime | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"  # pandas.NA, without importing pandas


def _require_one_group(values: list[Any], level: _Level) -> str:
    first: dict[tuple[type, bool], int] = {}
    for position, value in enumerate(values):
        if value is not None:
            first.setdefault((type(value), getattr(value, "tzinfo", None) is None), position)
    groups = {(_group(kind), naive): position for (kind, naive), position in reversed(first.items())}
    if len(groups) > 1:
        one, other = (f"{values[at]!r:.80} in row {level.row(at)}" for at in sorted(groups.values())[:2])
        raise ValueError(f"it mixes {one} with {other}; give values of one type")
    return next((group for group, _ in groups), "other")


def _from_lists(values: list[Any], level: _Level) -> pa.Array:
    lengths = [0 if value is None else len(value) for value in values]
    owners = [position for position, length in enumerate(lengths) for _ in range(length)]
    items = _from_objects([item for value in values if value is not None for item in value], level.inside(owners))
    nulls = pa.array([value is None for value in values], pa.bool_())
    offsets = pa.array([0, *itertools.accumulate(lengths)], pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=nulls if nulls.true_count else None)


def _from_dicts(values: list[Any], level: _Level) -> pa.Array:
    """Only the values that are there are converted, so the limits are checked before any key takes a place in each."""
    counts = Counter(itertools.chain.from_iterable(filter(None, values)))
    tally, before = level.tally, replace(level.tally)
    tally.keys += len(counts)
    tally.values += counts.total()
    if tally.keys > MAX_KEYS:
        raise ValueError(
            f"its dicts have at least {tally.keys:,} keys, counting those of nested ones, and the most is {MAX_KEYS}; "
            "store them as JSON text"
        )
    alike = counts.total() == len(counts) * len(values)
    holders = dict.fromkeys(counts, range(len(values))) if alike else _holders(values)
    given = {key: _from_objects([values[at][key] for at in held], level.inside(held)) for key, held in holders.items()}
    keys, filled = tally.keys - before.keys, tally.values - before.values
    tally.sparse = max(tally.sparse, before.sparse + sparse_places(len(values) * keys, filled))  # nested ones once
    if tally.sparse > MAX_PLACES:
        others = f", beside {before.sparse:,} such places in other dicts" if before.sparse else ""
        raise ValueError(
            f"each of {len(values):,} dicts would have a place for {keys} keys, for only {filled:,} values in all"
            f"{others}; store them as JSON text, or each key as an attribute"
        )
    fields = [_spread(given[key], held, len(values)) for key, held in holders.items()]
    return pa.StructArray.from_arrays(fields, list(holders), mask=pa.array([value is None for value in values]))


def _holders(dicts: list[Any]) -> Mapping[Any, Sequence[int]]:
    """The positions of the dicts that have each key."""
    holders = defaultdict(list)
    for position, value in enumerate(dicts):
        for key in value or ():
            holders[key].append(position)
    return holders


def _spread(given: pa.Array, positions: Sequence[int], count: int) -> pa.Array:
    """`count` values: these at their positions, and nulls between."""
    if len(given) == count:
        return given
    sources = np.full(count, -1)
    sources[positions] = np.arange(len(positions))
    return given.take(pa.array(sources, mask=sources < 0))


def _from_timestamps(values: list[Any]) -> pa.Array:
    if any(isinstance(value, np.datetime64) for value in values):
        return _from_numpy(np.array(values, "M8"), _Level(None))
    array = pa.array(values)
    if any(getattr(value, "nanosecond", 0) for value in values):  # Arrow would cut pandas' timestamps to microseconds
        return pa.array(values, pa.timestamp("ns", array.type.tz))
    return array
