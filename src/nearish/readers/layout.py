"""Which columns of a sheet are the vector, the id and the attributes."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from nearish.errors import InputError
from nearish.readers.cells import VECTOR_TEXT, is_list, plain
from nearish.readers.column_types import guessed, mark_of
from nearish.readers.request import Column, Request, id_name, listing, named
from nearish.readers.sheets import Sheet, check_names, is_number, is_text

NUMBERED = re.compile(r"(.*?)(\d{1,9})(\]?)")  # dim_0, V1, x[2], 3
SURELY_IDS = 8  # distinct integers in this many rows, or before this many columns of fractions, are no coincidence
LONG_LIST = 16  # a list of numbers this long is of no use in a filter


@dataclass(frozen=True)
class Layout:
    vector: list[str]  # one column of vectors, or a column for each dimension
    wide: bool
    id: str | None
    columns: list[str] | None  # None: all the others
    spare: tuple[str, ...] = ()  # other embeddings, which are attributes only if asked for

    def labels(self, names: list[str]) -> list[str]:
        """The columns among `names` that are the id or attributes."""
        vector = {*self.vector, *self.spare}
        wanted = [name for name in names if name not in vector] if self.columns is None else self.columns
        return [name for name in dict.fromkeys([self.id, *wanted]) if name is not None and name in names]


def layout_of(sheet: Sheet, sample: pa.Table, request: Request) -> Layout:
    names = sample.column_names
    check_names(names, sheet.name)
    if not names:
        raise InputError(f"{sheet.name} is empty")
    columns = request.columns
    if columns is not None:  # a sample need not show every key of a JSON file
        columns = [str(name) if sheet.ragged else named(name, names, sheet.name) for name in columns]
    ids = id_name(request, names, sheet.name)
    asked = sheet.vector if request.vector is None else request.vector
    vector = None if asked is None else _asked(asked, names, sheet.name)
    free = vector or [name for name in names if name != ids and name not in (columns or ())]
    lists = [name for name in free if _holds_vectors(sample[name])]
    if ids is None and request.id is None and sheet.key is not None and sheet.key not in (vector or lists):
        ids = sheet.key if vector or lists or sheet.headed or _first_is_id(sample, sheet.name) else None
    if vector is not None:
        wide = len(vector) > 1 or (not lists and is_number(_kind(sample, vector[0])))
        spare = tuple(name for name in set(names).difference(vector) if _is_embedding(sample[name]))
        return Layout(vector, wide, None if request.id is None and ids in vector else ids, columns, spare)
    lists = [name for name in lists if not _varies(sample[name])] or lists
    if len(lists) == 1:
        return Layout(lists, False, ids, columns)
    groups = {} if lists else _dimensions(sample, [name for name in free if name != ids], sheet.headed)
    if len(groups) == 1:
        return Layout(groups.popitem()[1], True, ids, columns)
    if several := lists or list(groups):
        raise InputError(
            f"{sheet.name} has several vectors a row: {listing(several)}; name one with vector= (--vector)"
        )
    if not len(sample):
        raise InputError(f"{sheet.name} has no rows")
    raise InputError(
        f"found no vectors in {sheet.name}, whose columns are {listing(names)}. A vector is a list of numbers, text "
        "such as [1,2,3], or columns such as dim_0, dim_1; name other columns with vector= (--vector)"
    )


def _asked(asked: Column | Sequence[Column], names: list[str], where: str) -> list[str]:
    if isinstance(asked, str) and asked not in names and (matches := fnmatch.filter(names, asked)):
        return sorted(matches, key=lambda name: int(found[2]) if (found := NUMBERED.fullmatch(name)) else 0)
    if not (wanted := [asked] if isinstance(asked, str | int) else list(asked)):
        raise InputError("vector must name a column, or several")
    return [named(name, names, where) for name in wanted]


def _kind(sample: pa.Table, name: str) -> pa.DataType:
    field = sample.field(name)
    return guessed(sample[name], mark) if (mark := mark_of(field)) else field.type


def _holds_vectors(column: pa.ChunkedArray) -> bool:
    values = plain(column)
    if is_text(values.type):
        return bool((pc.mean(pc.match_substring_regex(values, VECTOR_TEXT)).as_py() or 0) >= 0.5)
    return is_list(values.type) and is_number(values.type.value_type)


def _lengths(column: pa.ChunkedArray) -> tuple[list[int], bool]:
    """The lengths that a column's lists have, and whether they hold integers."""
    values = plain(column).drop_null()
    if is_text(values.type):
        lengths = pc.add(pc.count_substring(values, ","), 1)
        return lengths.unique().to_pylist(), not pc.any(pc.match_substring(values, ".")).as_py()
    return pc.list_value_length(values).unique().to_pylist(), pa.types.is_integer(values.type.value_type)


def _varies(column: pa.ChunkedArray) -> bool:
    """Whether these are lists such as tags, rather than vectors with a bad row among them."""
    lengths, integers = _lengths(column)
    return integers and len(lengths) > 1


def _is_embedding(column: pa.ChunkedArray) -> bool:
    return _holds_vectors(column) and not _varies(column) and max(_lengths(column)[0], default=0) >= LONG_LIST


def _first_is_id(sample: pa.Table, where: str) -> bool:
    """In columns of numbers with no header, the first may be an id or a dimension."""
    first, *others = sample.column_names
    if not others or not _mostly_numbers(sample[first]):
        return bool(others)
    if _kind(sample, first) == pa.string():
        return bool(pc.all(pc.match_substring_regex(sample[first], r"^\s*\+?\d+\s*$")).as_py())  # 007
    keys = _kind(sample, first) == pa.int64() and len(sample) > 1
    integers = [_kind(sample, name) == pa.int64() for name in others[:64]] if keys else []
    if all(integers):
        return False
    repeated = len(sample[first].unique()) < len(sample)
    if repeated or (len(sample) < SURELY_IDS and (len(others) < SURELY_IDS or any(integers))):
        raise InputError(
            f"{where} has no header, and its first column may be ids or a dimension; "
            "say which with id=0 (--id 0) or id=False (--no-id)"
        )
    return True


def _mostly_numbers(column: pa.ChunkedArray) -> bool:
    """A bad value must be reported with its line, and not turn a dimension into an attribute."""
    if not is_text(column.type):
        return is_number(column.type) or column.type == pa.null()
    share = pc.mean(pc.match_substring_regex(plain(column), r"^\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*$")).as_py()
    return share is None or bool(share >= 0.5)


def _dimensions(sample: pa.Table, names: list[str], headed: bool) -> dict[str, list[str]]:
    """The runs of columns that could each hold one dimension, by a pattern that names them."""
    numeric = [name for name in names if _mostly_numbers(sample[name])]
    if not headed:
        return {"*": numeric} if numeric else {}
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        if found := NUMBERED.fullmatch(name):
            runs[f"{found[1]}*"][int(found[2])] = name
    known = set(numeric)
    groups = {
        pattern: [run[number] for number in sorted(run)]
        for pattern, run in runs.items()
        if min(run) <= 1 < len(run) and 2 * len(known.intersection(run.values())) > len(run)
    }
    if not groups and names and all(pa.types.is_floating(_kind(sample, name)) for name in names):
        return {"*": names}
    return groups
