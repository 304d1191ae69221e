"""What users pass as vectors, queries and progress, in the forms that the engine takes."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from nearish.errors import InputError
from nearish.jobs import Job, Progress
from nearish.memory import Array
from nearish.progress import bars
from nearish.readers import Source, read


@contextlib.contextmanager
def job_for(threads: int | None, progress: Progress | bool | None) -> Iterator[Job]:
    if progress is True:
        with bars() as report:
            yield Job(threads, report)
    elif progress is None or progress is False or callable(progress):
        yield Job(threads, progress or None)
    else:
        raise InputError(f"progress must be True, or a function of (stage, done, total); got {progress!r:.80}")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for a filter in JSON, where a repeated key would silently drop a condition."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has one key twice; join such conditions with $and")
    return found


def as_source(given: Any, name: str = "vectors") -> Source:
    """A file's contents, or an array-like as a source whose `vectors` may be a single flat one."""
    if isinstance(given, str) and not _may_be_path(given):
        raise InputError(f"{name} must be numbers or the name of a vector file; got the text {given!r:.80}")
    if isinstance(given, str | os.PathLike):
        return read(given)
    return given if isinstance(given, Source) else Source(_as_numbers(given, name))


def _may_be_path(text: str) -> bool:
    expanded = os.path.expanduser(text)  # noqa: PTH111 (pathlib's raises on text such as "~5 items")
    return PurePath(text).suffix[1:].isalnum() or os.path.lexists(expanded)


def as_matrix(values: Array, dim: int) -> Array:
    """A flat array is one vector, or none if it is empty."""
    if values.ndim == 2:
        return values
    return values[None] if len(values) else values.reshape(0, dim)


def as_samples(given: Any, dim: int) -> Array:
    return as_matrix(as_source(given, "queries").vectors, dim)


def as_queries(given: Any, dim: int) -> Array:
    """Plain float32, which one compiled kernel serves. One query stays flat."""
    values = _as_numbers(given, "queries") if isinstance(given, np.ndarray) else as_source(given, "queries").vectors
    if not values.size:
        values = as_matrix(values, dim)
    if values.dtype == np.float32:
        return np.ascontiguousarray(values)
    with np.errstate(over="ignore"):  # the engine names the row that became infinite
        return np.array(values, np.float32, order="C")


def _as_numbers(given: Any, name: str) -> Array:
    """Real numbers in one or two dimensions, without a copy where the input allows."""
    values = given if type(given) is np.ndarray else _as_array(given, name)
    if values.dtype == object and values.ndim:
        values = _from_rows(values[:, 0] if _is_column_of_rows(values) else values, name)
    if values.dtype.kind not in "iuf":
        if not np.can_cast(values.dtype, np.float32):  # booleans and bfloat16 can
            found = f"values of type {values.dtype}" if values.ndim else f"a {type(given).__name__}"
            raise InputError(f"{name} must be an array of real numbers; got {found}")
        values = values.astype(np.float32)
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must be one vector, or a matrix with a vector in each row; got shape {values.shape}")
    return values


def _as_array(given: Any, name: str) -> Array:
    if isinstance(given, Iterator):
        given = list(given)
    elif hasattr(given, "iloc"):  # pandas, whose Arrow export would add its index as a column
        given = given.to_numpy()
    elif hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__"):
        return _from_arrow(given, name)
    elif hasattr(given, "detach"):  # PyTorch, whose gradients and bfloat16 NumPy refuses
        given = given.detach().float() if "bfloat16" in str(given.dtype) else given.detach()
    elif hasattr(given, "mask") and np.ma.is_masked(given):
        raise _null(name, np.atleast_2d(given.mask).nonzero()[0][0])
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        if isinstance(given, list | tuple):
            return _from_rows(given, name)
        raise InputError(f"cannot read {name} from a {type(given).__name__}: {error}") from error


def _is_column_of_rows(values: Array) -> bool:
    return values.shape[1:] == (1,) and len(values) > 0 and hasattr(values[0, 0], "__len__")


def _from_rows(rows: Any, name: str) -> Array:
    """The slow way, for Python objects: it finds the row at fault."""
    flat = not any(hasattr(row, "__len__") for row in rows)
    vectors: list[Array] = []
    for number, row in enumerate([rows] if flat else rows):
        if row is None:
            raise _null(name, number)
        try:
            vector = np.asarray(row.tolist() if hasattr(row, "tolist") else row)
        except (TypeError, ValueError):
            vector = np.array(None)
        if vector.ndim != 1 or vector.dtype.kind not in "biuf":
            raise InputError(f"row {number} of the {name} is not a list of real numbers: {row!r:.80}")
        if vectors and len(vector) != len(vectors[0]):
            raise _ragged(name, number, len(vector), len(vectors[0]))
        vectors.append(row if isinstance(row, np.ndarray) and row.dtype != object else vector)
    return vectors[0] if flat else np.stack(vectors)


def _from_arrow(given: Any, name: str) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    column = pa.chunked_array(given if hasattr(given, "__arrow_c_stream__") else [pa.array(given)])
    if pa.types.is_struct(column.type):  # a table
        fields = column.flatten()
        if not fields or (len(fields) > 1 and any(field.type.num_fields for field in fields)):
            raise InputError(
                f"{name} is a table with the columns {column.type.names}; pass the column of vectors, "
                "or nearish.read(table) to take its ids and attributes too"
            )
        arrays = [_from_arrow(field, name) for field in fields]
        return arrays[0] if arrays[0].ndim > 1 else np.column_stack(arrays)
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if column.type.num_fields != 1:  # not lists
        return np.asarray(column)
    if column.null_count:
        raise _null(name, np.asarray(column.is_null()).argmax())
    lengths = np.asarray(pc.list_value_length(column))
    if not len(lengths):
        return np.empty((0, column.type.list_size) if pa.types.is_fixed_size_list(column.type) else 0)
    if row := int((lengths != lengths[0]).argmax()):
        raise _ragged(name, row, lengths[row], lengths[0])
    return np.asarray(pc.list_flatten(column)).reshape(len(lengths), lengths[0])  # flatten respects slices


def _null(name: str, row: Any) -> InputError:
    return InputError(f"row {row} of the {name} is null or has null values; drop that row or fill it in")


def _ragged(name: str, row: int, length: int, first: int) -> InputError:
    return InputError(f"row {row} of the {name} has {length} values and row 0 has {first}; give all one dimension")
