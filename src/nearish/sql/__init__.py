"""Indexes in DuckDB: table macros that search them, and views that describe them. See docs/sql.md."""

import os
import string
import uuid
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import nearish
from nearish import Index, InputError
from nearish.extras import require
from nearish.sql.macros import MACROS, Function, quoted
from nearish.sql.views import LiveTable, indexes_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["register", "unregister"]

LISTING = "nearish_indexes"
_FOLD = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # DuckDB ignores the case of ASCII alone


@dataclass
class _Entry:
    """An index, and the names of what has been made for it."""

    name: str
    index: Index
    opened: bool  # here, from a path, so that nobody else can refresh or close it
    functions: list[str] = field(default_factory=list)
    macros: list[tuple[str, str]] = field(default_factory=list)
    views: list[str] = field(default_factory=list)

    def current(self) -> Index:
        if self.opened:
            self.index.refresh()
        return self.index

    def release(self) -> None:
        if self.opened:
            self.index.close()


_entries: "weakref.WeakKeyDictionary[DuckDBPyConnection, dict[str, _Entry]]" = weakref.WeakKeyDictionary()


def register(
    connection: "DuckDBPyConnection", name: str, index: Index | str | os.PathLike[str], *, threads: int | None = None
) -> None:
    """Make an index, or an index file, searchable from this connection, in place of any that has this name.

    That adds the table macros `NAME_search`, `NAME_similar` and `NAME_within`, the scalar macro `NAME_hits`, the views
    `NAME_items` and `NAME_edges`, and a row to the view `nearish_indexes`. They follow later writes to the index, and
    store nothing in the database.
    """
    entries = _entries_of(connection)
    key = _key(name)
    if not isinstance(index, Index | str | os.PathLike):
        raise InputError(f"index must be a nearish.Index or the path of an index file; got {index!r:.80}")
    if key not in entries:
        names = [f"{name}_{suffix}" for suffix in (*(macro.call for macro in MACROS), "hits", "items", "edges")]
        _refuse_to_hide(connection, names if entries else [*names, LISTING])
    if isinstance(index, Index):
        entry = _Entry(name, index, opened=False)
    else:
        entry = _Entry(name, nearish.open(index, threads=threads), opened=True)
    functions = {f"{name}_{macro.call}": Function(macro, entry.current, threads) for macro in MACROS}
    views = {f"{name}_items": LiveTable.of_items(entry.current), f"{name}_edges": LiveTable.of_edges(entry.current)}
    if key in entries:
        _drop(connection, entries[key])

    entries[key] = entry
    for macro_name, function in functions.items():
        # Functions belong to the database and macros to the connection, so a cursor may use the same name.
        function_name = f"nearish_{uuid.uuid4().hex}"
        function.create(connection, function_name)
        entry.functions.append(function_name)
        connection.execute(function.definition(macro_name, function_name))
        entry.macros.append(("MACRO TABLE", macro_name))
        if macro_name == f"{name}_search":
            connection.execute(function.definition(f"{name}_hits", function_name, table=False))
            entry.macros.append(("MACRO", f"{name}_hits"))
    for view_name, table in views.items():
        connection.register(view_name, table)
        entry.views.append(view_name)
    listing = LiveTable(
        lambda: indexes_table({each.name: each.current() for each in entries.values()}),
        lambda: indexes_table({}).schema,
    )
    connection.register(LISTING, listing)


def unregister(connection: "DuckDBPyConnection", name: str) -> None:
    """Remove what `register` added. An index that it opened from a path is closed; any other stays open."""
    entries = _entries_of(connection)
    if _key(name) not in entries:
        raise InputError(f"no index is registered as {name!r:.80}; there are {[e.name for e in entries.values()]}")
    _drop(connection, entries.pop(_key(name)))
    if not entries:
        connection.unregister(LISTING)


def _entries_of(connection: "DuckDBPyConnection") -> dict[str, _Entry]:
    duckdb = require("duckdb", extra="sql", purpose="nearish.sql")
    if not isinstance(connection, duckdb.DuckDBPyConnection):
        raise InputError(f"connection must be what duckdb.connect() returns; got {connection!r:.80}")
    return _entries.setdefault(connection, {})


def _key(name: str) -> str:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise InputError(f"the name of an index must be printable text; got {name!r:.80}")
    return name.translate(_FOLD)


def _refuse_to_hide(connection: "DuckDBPyConnection", names: list[str]) -> None:
    """A temporary view would silently stand in for the user's table of that name, such as `order_items`."""
    existing = connection.execute(
        "SELECT table_name FROM information_schema.tables "
        "UNION ALL SELECT function_name FROM duckdb_functions() WHERE function_type IN ('table_macro', 'macro')"
    ).fetchall()
    wanted = {name.translate(_FOLD) for name in names}
    for (name,) in existing:
        if name.translate(_FOLD) in wanted:
            raise InputError(f"the database already has a {name!r}; rename it, or give the index another name")


def _drop(connection: "DuckDBPyConnection", entry: _Entry) -> None:
    for kind, name in entry.macros:
        connection.execute(f"DROP {kind} IF EXISTS temp.main.{quoted(name)}")
    for name in entry.views:
        connection.unregister(name)
    for name in entry.functions:
        connection.remove_function(name)
    entry.release()
