"""Users' attributes (a dict of columns, a list of dicts, a table or a data frame) as Arrow columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from nearish.catalog.column import Run
from nearish.catalog.values import Tally, as_arrow
from nearish.errors import InputError

MAX_COLUMNS = 4096  # more than this means that data, such as ids, has been used as names


def read_columns(given: Any, count: int) -> dict[str, Run]:
    """Each column, with the positions in `range(count)` that it has a value or an explicit null for."""
    from_pandas = hasattr(given, "iloc") and hasattr(given, "columns")  # its Arrow export would add the index
    if isinstance(given, Mapping) or from_pandas:
        columns = list(given.items())
    elif hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema"):
        table = pa.table(given)
        columns = list(zip(table.column_names, table.columns, strict=True))
    elif isinstance(given, np.ndarray) and given.dtype.names:
        columns = [(name, given[name]) for name in given.dtype.names]
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return _from_records(list(given), count)
    else:
        raise InputError(
            "attributes must be a dict of columns, a list of dicts, an Arrow table or a data frame; "
            f"got {type(given).__name__}"
        )
    check_names([name for name, _ in columns])
    tally = Tally()
    return {name: Run(range(count), _whole_column(name, values, count, tally)) for name, values in columns}


def _whole_column(name: str, values: Any, count: int, tally: Tally) -> pa.Array:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        return as_arrow(name, [values]).take(np.zeros(count, np.int64))  # one value stands for every item
    if isinstance(values, Mapping | set | frozenset):
        raise InputError(f"the attribute {name!r} is a {type(values).__name__}; give a list with a value for each item")
    array = as_arrow(name, values, tally=tally)
    if len(array) != count:
        hint = ", and put a list value inside a list of its own" if count == 1 else ""
        raise InputError(f"the attribute {name!r} has {len(array)} values for {count} items; give one for each{hint}")
    return array


def _from_records(records: list[Any], count: int) -> dict[str, Run]:
    if len(records) != count:
        raise InputError(f"got attributes for {len(records)} items, but there are {count}; give one dict for each")
    rows: dict[str, list[int]] = defaultdict(list)
    for row, record in enumerate(records):
        if not isinstance(record, dict | Mapping | None):
            raise InputError(f"the attributes in row {row} are a {type(record).__name__}; give a dict for each item")
        for name in record or ():
            rows[name].append(row)
    check_names(list(rows))
    tally = Tally()
    return {
        name: Run.of(np.array(given), as_arrow(name, [records[row][name] for row in given], given, tally))
        for name, given in rows.items()
    }


def check_names(names: list[Any]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"an index holds at most {MAX_COLUMNS} attributes; got {len(names)}. Use a list column")
    seen = set()
    for name in names:
        if not isinstance(name, str) or name.startswith("$") or name.encode(errors="replace").decode() != name:
            raise InputError(f"an attribute's name must be text that does not start with $; rename {name!r:.80}")
        if name in seen:
            raise InputError(f"there are two attributes named {name!r}; rename one")
        seen.add(name)
