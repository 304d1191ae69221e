"""`nearish search`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import queries_of, source_of, typed_ids
from nearish.cli.options import (
    AsJson,
    Effort,
    Encoding,
    IdColumn,
    IndexFile,
    K,
    Like,
    NoId,
    Recall,
    SkipNull,
    Threads,
    VectorColumn,
    Where,
    check_output,
    parsed_filter,
)
from nearish.cli.outfiles import ID_WRITERS, WRITERS, cell, print_json, write_ids, write_table
from nearish.memory import Array

SHOWN = 1000  # the most hits in a table for people


def search(
    path: IndexFile,
    queries: Annotated[
        Path | None,
        typer.Argument(metavar="QUERIES", help="A file or folder of vectors, in any format that `build` takes."),
    ] = None,
    like: Like = None,
    k: K = 10,
    recall: Recall = None,
    effort: Effort = None,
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
        "effort": effort,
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
