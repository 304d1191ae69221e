"""`nearish search`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.hitfiles import ID_WRITERS, WRITERS, cell, json_rows, write_ids, write_table
from nearish.cli.options import (
    AsJson,
    Encoding,
    IdColumn,
    IndexFile,
    K,
    NoId,
    SkipNull,
    Threads,
    VectorColumn,
    Where,
    check_output,
    parsed_filter,
    source_of,
)
from nearish.cli.sidefiles import typed_ids
from nearish.errors import InputError
from nearish.memory import Array
from nearish.readers import Source
from nearish.readers.request import NoSuchColumnError

SHOWN = 1000  # the most hits in a table for people


def query_source(path: Path, vector: str | None = None, encoding: str | None = None) -> Source:
    """Queries that accompany a file of items. That file's `--vector` applies if they have such a column."""
    try:
        return source_of(path, vector, encoding=encoding)
    except NoSuchColumnError as absent:
        try:
            return source_of(path, encoding=encoding)
        except InputError as error:
            raise InputError(f"{absent}. Without --vector: {error}") from error


def queries_of(source: Source) -> Array:
    return source.vectors if source.test is None else source.test


def read_queries(path: Path, vector: str | None = None, encoding: str | None = None) -> Array:
    return queries_of(query_source(path, vector, encoding))


def search(
    path: IndexFile,
    queries: Annotated[
        Path | None,
        typer.Argument(metavar="QUERIES", help="A file or folder of vectors, in any format that `build` takes."),
    ] = None,
    like: Annotated[list[str] | None, typer.Option(metavar="ID", help="Search by a stored item. Repeatable.")] = None,
    k: K = 10,
    recall: Annotated[
        float | None, typer.Option(min=0, max=1, help="The recall to deliver.", show_default="the index's")
    ] = None,
    effort: Annotated[float | None, typer.Option(help="The kind's own knob, in place of a recall.")] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Scan every item.")] = False,
    where: Where = None,
    hit_file: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help=f"Write the hits: {', '.join(WRITERS)}.")
    ] = None,
    threads: Threads = None,
    as_json: AsJson = False,
    vector: VectorColumn = None,
    id: IdColumn = None,
    no_id: NoId = False,
    skip_null: SkipNull = False,
    encoding: Encoding = None,
) -> None:
    """Find the nearest items to each query, or to a stored item."""
    if (queries is None) == (not like):
        raise typer.BadParameter("give either a file of queries or --like ID")
    if (recall is not None) + (effort is not None) + exact > 1:
        raise typer.BadParameter("give only one of --recall, --effort and --exact")
    if hit_file:
        check_output(hit_file, "--output", path, queries, endings=WRITERS)
    settings: dict[str, Any] = {
        "recall": recall,
        "effort": int(effort) if effort is not None and effort.is_integer() else effort,
        "exact": exact,
        "where": parsed_filter(where),
        "threads": threads,
    }
    labels = None
    with nearish.open(path) as index:
        if queries:
            source = source_of(queries, vector, id, no_id, skip_null=skip_null, encoding=encoding)
            hits = index.search(queries_of(source), k, **settings)
            labels = source.ids if source.test is None else None
        else:
            hits = index.similar(typed_ids(like or [], index), k, **settings)

        if hit_file:
            if hit_file.suffix.lower() in ID_WRITERS:
                write_ids(hits.ids, hit_file)
            else:
                write_table(_table(hits, labels), hit_file)
            count = sum(map(len, hits.ids)) if isinstance(hits.ids, list) else hits.ids.size
            sentence = f"Wrote {output.counted(count, 'hit')} to {hit_file}."
            output.result(as_json, {"path": hit_file, "queries": len(hits.ids), "hits": count}, sentence)
        elif as_json:
            print_json(_table(hits, labels))
        else:
            _print_hits(_table(hits, labels), like)


def _table(hits: nearish.Hits, labels: Array | None) -> Any:
    """The hits, each with its query's id if the queries have ids."""
    import pyarrow as pa

    table, name = hits.to_arrow(), "query_id"
    if labels is None:
        return table
    while name in table.column_names:
        name += "_"
    return table.add_column(1, name, pa.array(labels).take(table["query"]))


def print_json(table: Any) -> None:
    sys.stdout.write("[")
    for at, rows in enumerate(json_rows(table, ",")):
        sys.stdout.write("," * bool(at) + str(rows[:-1], "ascii"))
    output.say("]")


def _print_hits(table: Any, like: list[str] | None) -> None:
    records = table.slice(0, SHOWN).to_pylist()
    for record in records:
        record["distance"] = f"{record['distance']:.4g}"
        if like:
            record["query"] = like[record["query"]]
    numeric = [
        at for at, field in enumerate(table.schema) if str(field.type).startswith(("int", "uint", "float", "double"))
    ]
    output.table(table.column_names, ([cell(value) for value in record.values()] for record in records), numeric)
    if len(table) > SHOWN:
        output.note(f"These are the first {SHOWN:,} of {len(table):,} hits; -o FILE or --json gives them all.")
