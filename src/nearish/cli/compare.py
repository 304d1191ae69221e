"""`nearish compare`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import read_ids, read_queries, source_of, typed_ids
from nearish.cli.options import (
    AsJson,
    Columns,
    Encoding,
    IdColumn,
    K,
    Like,
    MetricName,
    NoId,
    SkipNull,
    TextColumns,
    Threads,
    VectorColumn,
    check_output,
    kind_options,
    names_in,
)
from nearish.codecs.store import PRECISIONS
from nearish.jobs import Job
from nearish.progress import bars

TEST_QUERIES = 1000  # the most that are taken from the vectors' own file

_building = partial(typer.Option, rich_help_panel="With --precision")


def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help="An index file; with --precision, a file of vectors.")],
    second: Annotated[Path | None, typer.Argument(metavar="B", help="The index to compare it with.")] = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Queries.", show_default="1,000 stored items")
    ] = None,
    queries_b: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same queries for B, if its vectors are of another model.")
    ] = None,
    like: Like = None,
    k: K = 10,
    effort: Annotated[
        list[float] | None, typer.Option(help="For graphs, the beam (48). Give it twice for two other kinds.")
    ] = None,
    starts: Annotated[tuple[str, str] | None, typer.Option(metavar="ID ID", help="The start nodes of A and B.")] = None,
    sample: Annotated[
        str | None,
        typer.Option(metavar="COUNT|IDS|FILE", help="Compare the edges of these sources: a count, id,id or a file."),
    ] = None,
    control: Annotated[
        Path | None, typer.Option(metavar="INDEX", help="Another build of A.", show_default="built here")
    ] = None,
    no_control: Annotated[bool, typer.Option("--no-control", help="Save the time of that build.")] = False,
    title: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The attribute to show beside ids.", show_default="title")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report with plots.")] = None,
    precision: Annotated[
        tuple[str, str] | None,
        _building(metavar="P P", help=f"Build a vamana graph at two of {', '.join(PRECISIONS)}."),
    ] = None,
    metric: Annotated[MetricName | None, _building(help="The distance.", show_default="the file's, or cosine")] = None,
    option: Annotated[list[str] | None, _building(metavar="NAME=VALUE", help="Such as degree=48.")] = None,
    seed: Annotated[int, _building(help="The seed of both builds.")] = 0,
    vector: VectorColumn = None,
    id: IdColumn = None,
    no_id: NoId = False,
    columns: Columns = None,
    text: TextColumns = None,
    skip_null: SkipNull = False,
    encoding: Encoding = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Compare two indexes, or two precisions of one file of vectors, and say why one is slower."""
    from nearish.lab.compare.precisions import at_precisions

    options = kind_options(option)
    if (second is None) == (precision is None):
        raise typer.BadParameter("give two index files, or a file of vectors and --precision float32 float16")
    if second and (metric or id or no_id or columns or text or skip_null or option or seed):
        raise typer.BadParameter("the options for reading and building vectors go with --precision")
    if precision and not (precision[0] != precision[1] and set(PRECISIONS).issuperset(precision)):
        raise typer.BadParameter(f"give two different ones of {', '.join(PRECISIONS)}", param_hint="--precision")
    if (queries and like) or (control and no_control) or (queries_b and not queries):
        raise typer.BadParameter("give --queries (with --queries-b) or --like, and --control or --no-control")
    if html:
        check_output(html, "--html", first, second, queries, queries_b, control, endings=(".html", ".htm"))
    asked = [read_queries(path, vector, encoding) if path else None for path in (queries, queries_b)]

    with bars() as progress, ExitStack() as files:
        if precision:
            kept = title if columns is None else columns
            source = source_of(first, vector, id, no_id, kept, skip_null, encoding, names_in(text))
            if not (queries or like) and source.test is not None:
                asked[0] = source.test[:TEST_QUERIES]
            distance = metric or source.metric or "cosine"
            a, b = at_precisions(source, distance, precision, options, seed, Job(threads, progress))
        else:
            a, b = (files.enter_context(nearish.open(path)) for path in (first, second) if path)
        comparison = nearish.compare(
            a,
            b,
            asked[0],
            queries_b=asked[1],
            like=typed_ids(like, a) if like else None,
            k=k,
            effort=effort[0] if effort and len(effort) == 1 else effort or None,
            starts=typed_ids(starts, a) if starts else None,
            sample=None if sample is None else _sample(sample, a, encoding),
            control=files.enter_context(nearish.open(control)) if control else not no_control,
            names=(first.stem, second.stem) if second and first.stem != second.stem else None,
            title=title,
            threads=threads,
            progress=progress,
        )
    print(output.to_json(comparison.to_dict()) if as_json else comparison, flush=True)
    if html:
        comparison.to_html(html)
        output.note(f"Wrote {html}.")


def _sample(text: str, index: nearish.Index, encoding: str | None) -> Any:
    """A number is a count, so one integer id needs a comma after it."""
    if text.isascii() and text.isdecimal():
        return int(text)
    if "," not in text and Path(text).exists():
        return read_ids(Path(text), index, encoding)
    return typed_ids(text.removesuffix(",").split(","), index)
