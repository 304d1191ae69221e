"""`nearish search`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.hitfiles import WRITERS, cell, write_hits
from nearish.cli.options import AsJson, IndexFile, K, Threads, Where, check_output, parsed_filter
from nearish.cli.sidefiles import typed_ids
from nearish.memory import Array
from nearish.readers import read

SHOWN = 1000  # the most hits in a table for people


def read_queries(path: Path) -> Array:
    source = read(path)
    return source.vectors if source.test is None else source.test


def search(
    path: IndexFile,
    queries: Annotated[
        Path | None, typer.Argument(metavar="QUERIES", help="A .npy vector or matrix, or HDF5 with `test`.")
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
    with nearish.open(path) as index:
        if queries:
            hits = index.search(read_queries(queries), k, **settings)
        else:
            hits = index.similar(typed_ids(like or [], index), k, **settings)
        table = hits.to_arrow()

    if hit_file:
        write_hits(hits, hit_file)
        sentence = f"Wrote {output.counted(len(table), 'hit')} to {hit_file}."
        output.result(as_json, {"path": hit_file, "queries": len(hits.ids), "hits": len(table)}, sentence)
    elif as_json:
        output.say(output.to_json(table.to_pylist()))
    else:
        _print_hits(table, like)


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
