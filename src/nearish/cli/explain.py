"""`nearish explain` and `nearish edges`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import read_queries, typed_ids
from nearish.cli.options import (
    AsJson,
    Effort,
    Encoding,
    IndexFile,
    K,
    Like,
    Recall,
    Threads,
    VectorColumn,
    Where,
    check_output,
    parsed_filter,
)
from nearish.cli.outfiles import TABLE_WRITERS, print_json, write_table
from nearish.errors import InputError
from nearish.memory import Array

if TYPE_CHECKING:
    from nearish import Trace

SHOWN_QUERIES = 50
SHOWN_EDGES = 20
FIGURES = ("recall", "expanded", "evaluated", "missing", "page_reads", "bytes_read")


def explain(
    path: IndexFile,
    queries: Annotated[Path | None, typer.Argument(metavar="QUERIES", help="A file of one or more vectors.")] = None,
    like: Like = None,
    row: Annotated[int | None, typer.Option(min=0, help="Explain only this query of the file, from 0.")] = None,
    k: K = 10,
    recall: Recall = None,
    effort: Effort = None,
    start: Annotated[str | None, typer.Option(metavar="ID", help="Walk a graph from this item.")] = None,
    where: Where = None,
    misses: Annotated[bool, typer.Option(help="Scan for the true neighbours, and say why any was missed.")] = True,
    threads: Threads = None,
    as_json: AsJson = False,
    vector: VectorColumn = None,
    encoding: Encoding = None,
) -> None:
    """Show what a search does, what it reads, and why it misses a neighbour."""
    if (queries is None) == (not like):
        raise typer.BadParameter("give either a file of queries or --like ID")
    if recall is not None and effort is not None:
        raise typer.BadParameter("give only one of --recall and --effort")
    if row is not None and queries is None:
        raise typer.BadParameter("it picks from a file of queries", param_hint="--row")
    settings: dict[str, Any] = {
        "recall": recall,
        "effort": effort,
        "where": parsed_filter(where),
        "misses": misses,
        "threads": threads,
    }
    with nearish.open(path) as index:
        settings["start"] = None if start is None else typed_ids([start], index)[0]
        if queries:
            names, vectors = _rows(read_queries(queries, vector, encoding), row)
        else:
            names = typed_ids(like or [], index)
            vectors, settings["exclude"] = index.get(names), [[id] for id in names]
        traces = index.explain(vectors, k, **settings)

    if as_json:
        output.say(output.to_json([{"query": name} | each.to_dict() for name, each in zip(names, traces, strict=True)]))
    elif len(traces) == 1:
        for line in str(traces[0]).split("\n"):
            output.say(line)
    elif traces:
        _print_work(names, traces)


def _rows(vectors: Array, row: int | None) -> tuple[Any, Any]:
    if row is None:
        return range(len(vectors)), vectors
    if row >= len(vectors):
        raise InputError(f"the file holds {len(vectors):,} queries, counted from 0, so it has no row {row}")
    return [row], vectors[row : row + 1]


def _print_work(names: Any, traces: "list[Trace]") -> None:
    figures = FIGURES[traces[0].recall is None :]
    values = [[getattr(trace, figure) for figure in figures] for trace in traces]
    means = [sum(column) / len(traces) for column in zip(*values, strict=True)]
    rows = [*zip(names, values[:SHOWN_QUERIES], strict=False), (f"mean of {len(traces):,}", means)]
    forms = [".3f" if figure == "recall" else ",.0f" for figure in figures]
    cells = ([str(name), *map(format, numbers, forms)] for name, numbers in rows)
    output.table(["query", *figures], cells, range(1, len(figures) + 1))
    output.note("One query (--row N, or one --like) shows its path and misses; --json gives them for all.")


def edges(
    path: IndexFile,
    edge_file: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help=f"Write them: {', '.join(TABLE_WRITERS)}.")
    ] = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """List the edges of a graph index: source, target, rank and distance."""
    if edge_file:
        check_output(edge_file, "--output", path, endings=TABLE_WRITERS)
    with nearish.open(path, threads=threads) as index:
        table = index.edges()

    if edge_file:
        write_table(table, edge_file)
        sentence = f"Wrote {output.counted(len(table), 'edge')} to {edge_file}."
        output.result(as_json, {"path": edge_file, "edges": len(table)}, sentence)
    elif as_json:
        print_json(table)
    else:
        records = (edge.values() for edge in table.slice(0, SHOWN_EDGES).to_pylist())
        rows = ([str(source), str(target), str(rank), f"{apart:.4g}"] for source, target, rank, apart in records)
        output.table(table.column_names, rows, [2, 3])
        if len(table) > SHOWN_EDGES:
            output.note(f"These are the first {SHOWN_EDGES} of {len(table):,} edges; -o FILE or --json gives them all.")
