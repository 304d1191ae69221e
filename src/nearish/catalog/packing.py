"""Columns as bytes: an Arrow IPC stream of a single row, in which each column is one list.

Lists let columns differ in length, so a sparse column takes no room for the rows that it lacks.
"""

import numpy as np
import pyarrow as pa

from nearish.catalog.column import Run
from nearish.errors import DamagedFileError
from nearish.memory import Array

ROWS = "$"  # before a sparse column's name, this names its row numbers; no attribute's name starts with it


def pack_columns(count: int, columns: dict[str, Run]) -> Array:
    arrays = {name: run.values for name, run in columns.items()}
    arrays |= {ROWS + name: pa.array(run.row_array()) for name, run in columns.items() if len(run) < count}
    lists = [pa.LargeListArray.from_arrays([0, len(array)], array) for array in arrays.values()]
    batch = pa.record_batch(lists, names=list(arrays), metadata={"count": str(count)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def unpack_columns(packed: Array) -> tuple[int, dict[str, Run]]:
    try:
        batch = pa.ipc.open_stream(pa.py_buffer(packed)).read_next_batch()
        batch.validate(full=True)
        count = int(batch.schema.metadata[b"count"])
        arrays = {name: column.values for name, column in zip(batch.schema.names, batch.columns, strict=True)}
        return count, {
            name: _checked_run(values, arrays.get(ROWS + name), count)
            for name, values in arrays.items()
            if not name.startswith(ROWS)
        }
    except (pa.ArrowException, OSError, StopIteration, ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedFileError(f"the index is damaged: its attributes cannot be read ({error})") from error


def _checked_run(values: pa.Array, packed_rows: pa.Array | None, count: int) -> Run:
    rows = np.arange(count) if packed_rows is None else np.from_dlpack(packed_rows).astype(np.int64)
    if len(rows) != len(values) or (np.diff(rows, prepend=-1, append=count) <= 0).any():
        raise ValueError("a column's rows are not those of the index")
    return Run.of(rows, values)
