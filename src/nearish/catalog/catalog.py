"""The ids and attributes of an index's rows at one moment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from nearish.catalog.changes import coerce_attributes
from nearish.catalog.id_arrays import INT64, pack_ids, text_size, unpack_ids
from nearish.catalog.ids import IdMap, require_distinct
from nearish.catalog.runs import NO_ROWS
from nearish.errors import DamagedFileError, InputError, UnknownIdError
from nearish.memory import Array

if TYPE_CHECKING:
    import pyarrow as pa

    from nearish.catalog.column import Column, Run
    from nearish.catalog.where import Parser


class Catalog:
    """Immutable: a write returns a new catalog that shares most of this one, and either may be dropped."""

    def __init__(self, ids: IdMap, columns: "Callable[[], dict[str, Column]]", names: tuple[str, ...]) -> None:
        self._ids = ids
        self._columns = columns  # a function, so that opening a file need not load Arrow
        self.names = names

    @staticmethod
    def empty() -> "Catalog":
        return Catalog(IdMap(), dict, ())

    @staticmethod
    def _of(ids: IdMap, columns: "dict[str, Column]") -> "Catalog":
        return Catalog(ids, lambda: columns, tuple(columns))

    @property
    def rows(self) -> int:
        """How many row numbers have been handed out, removed ones included."""
        return self._ids.count

    @property
    def id_type(self) -> str | None:
        """`"integer"` or `"string"`; None until the first id."""
        return None if self._ids.undecided else "string" if self._ids.strings else "integer"

    @property
    def id_by_row(self) -> Array | None:
        """What `ids_of` indexes, for callers with no time for a call. None while ids are row numbers."""
        return None if self._ids.buffer is None else self._ids.buffer.values

    def coerce_ids(self, ids: Any) -> Array:
        """A user's ids as a new 1-D array of this catalog's id type. A lone integer or string is one id."""
        return self._ids.coerce(ids)

    def ids_of(self, rows: Array) -> Array:
        """The ids of rows, in an array of the same shape. That is `rows` itself while ids are row numbers."""
        return self._ids.ids_of(rows)

    def rows_of(self, ids: Any) -> Array:
        """The live row of each id, or -1."""
        return self._ids.rows_of(self._ids.coerce(ids))

    def known_rows(self, ids: Any) -> Array:
        """The ascending, distinct rows of those ids that are live."""
        return self._ids.known_rows(self._ids.coerce(ids))

    def required_rows(self, ids: Any) -> Array:
        """The row of each id, all of which must be live."""
        ids = self._ids.coerce(ids)
        rows = self._ids.rows_of(ids)
        if len(rows) and rows[least := rows.argmin()] < 0:
            raise UnknownIdError.of(ids.item(least))
        return rows

    def matching(self, where: Any, among: Array | None = None) -> Array:
        """The rows that pass a filter: of those given, in their order, or else of all, removed ones too, ascending."""
        if is_empty(where):
            return np.arange(self.rows) if among is None else among
        condition = _parser()(self._columns(), self._ids.count).parse(where)
        return condition.rows() if among is None else among[condition.test(among)]

    def table(self, rows: Array, names: Iterable[str] | None = None, max_bytes: int | None = None) -> "pa.Table":
        """The id and attributes of each row, in the order given. Their size is checked before any is copied."""
        import pyarrow as pa

        ids, known = self.ids_of(rows), self._columns()
        columns = [known[name] for name in chosen(names, self.names)]
        if max_bytes is not None:
            size = text_size(ids) + sum(column.size(rows) for column in columns)
            if size > max_bytes:
                raise InputError(
                    f"these ids and attributes take {size:,} bytes, and the limit is {max_bytes:,}; "
                    "ask for fewer items or attributes"
                )
        listed = pa.array(ids, pa.large_string() if self._ids.strings else pa.int64())
        return pa.table({"id": listed} | {column.name: column.take(rows) for column in columns})

    def appended(
        self, count: int, ids: Any = None, attributes: Any = None, replacing: Array | None = None
    ) -> "Catalog":
        """With `count` more rows.

        `replacing` gives, for each new row, the row that it replaces or -1. Those rows are removed, and pass on
        their values for whatever `attributes` leaves out.
        """
        heirs = replaced = NO_ROWS
        if replacing is not None:
            (heirs,) = (replacing >= 0).nonzero()
            replaced = replacing[heirs]
        id_map = self._ids.removed(replaced)
        if ids is None:
            ids = id_map.defaults(count)
        else:
            ids = id_map.coerce(ids)
            if len(ids) != count:
                raise InputError(f"got {len(ids)} ids for {count} vectors; give one for each")
            id_map.require_new(ids)
        given = _given(attributes, ids)
        if not given and not len(heirs):
            return Catalog(id_map.appended(ids), self._columns, self.names)
        columns = dict(self._columns())
        for name, column in columns.items():
            if len(heirs) and len(given.get(name, ())) < count:
                columns[name] = column.written(column.gathered(replaced).moved(heirs + self.rows))
        return Catalog._of(id_map.appended(ids), _written(columns, given, lambda run: run.shifted(self.rows)))

    def removed(self, rows: Array) -> "Catalog":
        return Catalog(self._ids.removed(rows), self._columns, self.names)

    def updated(self, rows: Array, attributes: Any) -> "Catalog":
        """With new values for live rows. Whatever `attributes` leaves out keeps its value."""
        ids = self.ids_of(rows)
        require_distinct(ids)
        columns = _written(self._columns(), _given(attributes, ids), lambda run: run.moved(rows))
        return Catalog._of(self._ids, columns)

    def taken(self, kept: Array) -> "Catalog":
        """After a compaction, in which the ascending rows `kept` became rows 0, 1, 2 and so on."""
        columns = {name: column.of(name, column.gathered(kept)) for name, column in self._columns().items()}
        return Catalog._of(self._ids.taken(kept), columns)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON-ready facts and plain arrays, for `restore`."""
        meta = {"rows": self.rows, "next_id": self._ids.next_default, "attributes": list(self.names)}
        arrays = {"removed": self._ids.dead_rows()}
        if self._ids.buffer is not None:
            arrays["ids"] = pack_ids(self._ids.buffer.values[: self.rows])
        if self.names:
            from nearish.catalog.packing import pack_columns

            runs = {name: column.whole() for name, column in self._columns().items()}
            arrays["attributes"] = pack_columns(self.rows, runs)
        return meta, arrays

    @staticmethod
    def restore(meta: dict[str, Any], arrays: dict[str, Array]) -> "Catalog":
        """The inverse of `state`. The attributes are decoded and checked when they are first used."""
        try:
            count, next_id, names, dead = meta["rows"], meta["next_id"], tuple(meta["attributes"]), arrays["removed"]
            ids = IdMap.of(unpack_ids(arrays["ids"]), next_id) if "ids" in arrays else IdMap(count, next_id)
            packed = arrays["attributes"] if names else None
            counted = type(count) is type(next_id) is int and ids.count == count >= 0 and 0 <= next_id <= INT64.stop
            sound = counted and dead.dtype == np.int64 and dead.ndim == 1 and ((dead >= 0) & (dead < count)).all()
        except (KeyError, TypeError):
            sound = False
        if not sound:
            raise DamagedFileError("the index is damaged: its ids do not agree with its header")
        return Catalog(ids.removed(dead), dict if packed is None else cache(lambda: _unpacked(packed, count)), names)


def is_empty(where: Any) -> bool:
    """Whether a filter has no conditions, and so passes everything."""
    return isinstance(where, (dict, Mapping)) and not where


def chosen(names: Iterable[str] | None, known: Sequence[str]) -> Sequence[str]:
    """The attributes that were asked for, each once. None is all."""
    if names is None:
        return known
    distinct = dict.fromkeys([names] if isinstance(names, str) else names)
    for name in distinct.keys() - set(known):
        raise InputError(f"there is no attribute {name!r:.80}; the index has {list(known)!r:.400}")
    return list(distinct)


@cache
def _parser() -> "type[Parser]":
    """Imported once, as an import statement on every call would slow an equality filter."""
    from nearish.catalog.where import Parser

    return Parser


def _given(attributes: Any, ids: Array) -> "dict[str, Run]":
    """The columns of a write, less an `id` column that only repeats its ids, as a data frame's often does."""
    coerced = coerce_attributes(attributes, len(ids))
    columns = dict(coerced.columns) if coerced else {}
    repeated = columns.pop("id", None)
    if repeated is not None and repeated.values.to_pylist() != ids[repeated.row_array()].tolist():
        raise InputError("the attribute 'id' differs from the items' ids; pass it as ids, or rename it")
    return columns


def _written(
    columns: "dict[str, Column]", given: "dict[str, Run]", place: "Callable[[Run], Run]"
) -> "dict[str, Column]":
    """`columns` with the given values, each run moved to its rows by `place`."""
    if not given:
        return columns
    from nearish.catalog.column import Column
    from nearish.catalog.frames import check_names
    from nearish.catalog.places import check_widening

    check_widening((name, run.values, columns[name].type) for name, run in given.items() if name in columns)
    result = dict(columns)
    for name, run in given.items():
        column, run = (columns.get(name) or Column(name, run.values.type)).fitted(run)
        result[name] = column.written(place(run))
    if len(result) > len(columns):
        check_names(list(result))
    return result


def _unpacked(packed: Array, count: int) -> "dict[str, Column]":
    from nearish.catalog.column import Column
    from nearish.catalog.packing import unpack_columns

    rows, runs = unpack_columns(packed)
    if rows != count:
        raise DamagedFileError(f"the index is damaged: it has {count} rows but attributes for {rows}")
    return {name: Column.of(name, run) for name, run in runs.items()}
