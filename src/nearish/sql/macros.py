"""The table macros, and the Arrow function under each, which DuckDB calls with up to 2,048 queries at a time."""

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearish import Index, InputError, NearishError
from nearish.inputs import unique_keys
from nearish.memory import Array

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Macro(NamedTuple):
    call: str  # the method of the index
    parameters: str  # its own, after the query
    settings: str  # the keywords of the call that those become


_TOP_N = "top_n := 10, effort := NULL", "'k', top_n, 'effort', effort"
MACROS = Macro("search", *_TOP_N), Macro("similar", *_TOP_N), Macro("within", "radius", "'radius', radius")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def id_type(index: Index) -> pa.DataType:
    return pa.string() if index.info()["id_type"] == "string" else pa.int64()


class Function:
    """One call of one index, from columns of arguments to a list of hits for each row."""

    def __init__(self, macro: Macro, current: Callable[[], Index], threads: int | None) -> None:
        """`current` brings the index up to date, and returns it."""
        self._macro, self._current, self._index, self._threads = macro, current, current(), threads
        self._dim, self._id_type = self._index.info()["dim"], id_type(self._index)
        self._id_sql = "BIGINT" if self._id_type == pa.int64() else "VARCHAR"
        self._query_sql = self._id_sql if macro.call == "similar" else f"FLOAT[{self._dim}]"  # quicker than a list

    def create(self, connection: "DuckDBPyConnection", name: str) -> None:
        ids = f"{self._id_sql}[]"
        connection.create_function(  # type: ignore[call-overload]  # the stubs leave out the options as text
            name,
            self.answer,
            [self._query_sql, "VARCHAR", ids, ids],
            f"STRUCT(id {self._id_sql}, distance FLOAT, rank BIGINT)[]",
            type="arrow",
            null_handling="special",
            side_effects=True,  # or a prepared statement would keep its first answer, whatever is written later
        )

    def definition(self, macro_name: str, function_name: str, table: bool = True) -> str:
        """A table macro, or a scalar one that gives the hits as a list.

        It has no FROM clause, whose columns could capture the names in a caller's arguments.

        `list(id)` of no rows is a typed NULL, which as `among` must match nothing; only a bare NULL is no filter.
        """
        hits = f"""{function_name}(
            query::{self._query_sql},
            json_object({self._macro.settings}, 'recall', recall, 'exact', exact::BOOLEAN, 'where', filter::JSON),
            CASE WHEN typeof(among) <> typeof(NULL) THEN coalesce(among::{self._id_sql}[], []) END,
            exclude::{self._id_sql}[]
        )"""
        body = f"TABLE SELECT unnest({hits}, recursive := true)" if table else hits
        return f"""
            CREATE OR REPLACE TEMP MACRO {quoted(macro_name)}(
                query, {self._macro.parameters},
                recall := NULL, exact := false, filter := NULL, among := NULL, exclude := NULL
            ) AS {body}
        """

    def answer(self, queries: Any, settings: Any, among: Any, exclude: Any) -> pa.Array:
        """A NULL query has no hits."""
        self._current()
        rows = pa.table({"query": queries, "among": among, "exclude": exclude})
        answers, places = [], np.full(len(rows), -1)
        done = 0
        for members, keywords in _groups(settings, np.asarray(queries.is_valid())):
            answers.append(self._blaming(rows if len(members) == len(rows) else rows.take(members), keywords))
            places[members] = np.arange(done, done + len(members))
            done += len(members)
        if len(answers) == 1 and done == len(rows):
            return answers[0]
        return pa.concat_arrays(answers or [self._lists([], [])]).take(pa.array(places, mask=places < 0))

    def _blaming(self, rows: pa.Table, keywords: dict[str, Any]) -> pa.Array:
        """A row's number in DuckDB's batch means nothing to the user, so an error shows the query instead."""
        try:
            return self._search(rows, keywords)
        except NearishError as error:
            if len(rows) == 1:
                raise type(error)(f"for the query {rows['query'][0].as_py()!r:.80}: {error}") from None
        halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        return pa.concat_arrays([self._blaming(half, keywords) for half in halves])

    def _search(self, rows: pa.Table, keywords: dict[str, Any]) -> pa.Array:
        column = rows["query"]
        queries = np.asarray(column) if self._macro.call == "similar" else self._matrix(column)
        filters = {name: _id_lists(rows[name]) for name in ("among", "exclude")}
        hits = getattr(self._index, self._macro.call)(queries, **keywords, **filters, threads=self._threads)
        return self._lists(hits.ids, hits.distances)

    def _matrix(self, column: pa.ChunkedArray) -> Array:
        """The vectors without a copy, which the index would make of an Arrow column."""
        lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        return np.asarray(lists.flatten()).reshape(len(lists), self._dim)

    def _lists(self, ids: Any, distances: Any) -> pa.Array:
        if isinstance(ids, list):
            counts = np.array([len(each) for each in ids], np.int64)
            ids, distances = (np.concatenate(each) if len(each) else np.empty(0) for each in (ids, distances))
        else:
            counts = np.full(len(ids), ids.shape[1])
        if ids.size and (ids.dtype == object) != (self._id_type == pa.string()):
            raise InputError("the type of the index's ids has changed since it was registered; register it again")
        offsets = np.append(0, counts.cumsum())
        columns = {
            "id": pa.array(ids.ravel() if ids.size else [], self._id_type),
            "distance": pa.array(distances.ravel(), pa.float32()),
            "rank": np.arange(1, ids.size + 1) - offsets[:-1].repeat(counts),
        }
        return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(list(columns.values()), list(columns)))


def _groups(settings: pa.ChunkedArray, wanted: Array) -> Iterator[tuple[Array, dict[str, Any]]]:
    """The wanted rows that have the same settings, and those settings."""
    distinct = settings.combine_chunks().dictionary_encode()
    numbers = np.asarray(distinct.indices)
    for number, text in enumerate(distinct.dictionary.to_pylist()):
        if (members := np.flatnonzero((numbers == number) & wanted)).size:
            try:
                keywords = json.loads(text, object_pairs_hook=unique_keys)
            except ValueError as error:
                raise InputError(f"in filter: {error}") from None
            if not isinstance(keywords["where"], dict | None):  # a list would be a filter for each row of the batch
                raise InputError(f"filter must be a struct or a JSON object; got {keywords['where']!r:.80}")
            yield members, keywords


def _id_lists(column: pa.ChunkedArray) -> list[Array | None] | None:
    """The ids that each row lists. A NULL among them names no item."""
    if column.null_count == len(column):
        return None
    return [np.asarray(ids.values.drop_null()) if ids.is_valid else None for ids in column]
