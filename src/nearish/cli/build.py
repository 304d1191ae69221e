"""`nearish build`."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import metric_of, read_attributes, read_ids, read_samples, source_of, typed_ids
from nearish.cli.options import (
    AsJson,
    AttributeFile,
    Columns,
    DefaultRecall,
    Encoding,
    IdColumn,
    IdFile,
    Kind,
    KindOptions,
    Metric,
    NoId,
    Precision,
    SkipNull,
    TextColumns,
    Threads,
    VectorColumn,
    VectorFile,
    check_output,
    kind_options,
    known_kinds,
    names_in,
)
from nearish.edge_tables import ROLES
from nearish.progress import bars
from nearish.readers import FORMATS
from nearish.readers.request import RENAMED_ID

_about_edges = partial(typer.Option, rich_help_panel="Taking the graph from a table")


def _edge_columns(given: list[str]) -> dict[str, str | None]:
    pairs = [each.partition("=") for text in given for each in names_in(text)]
    for role, equals, _ in pairs:
        if not equals or role not in ROLES:
            raise typer.BadParameter(f"give ROLE=COLUMN, for any of {', '.join(ROLES)}", param_hint="--edge-columns")
    return {role: name or None for role, _, name in pairs}


def _start_id(text: str | None, ids: Any) -> int | str | None:
    if text is None or (ids is not None and len(ids) and isinstance(ids[0], str)):
        return text
    return typed_ids([text], None)[0]


def build(
    vectors: VectorFile,
    path: Annotated[Path, typer.Option("-o", "--output", metavar="INDEX", help="The index file to write.")],
    metric: Metric = None,
    ids: IdFile = None,
    attributes: AttributeFile = None,
    kind: Kind = "auto",
    precision: Precision = "float32",
    recall: DefaultRecall = 0.95,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sample queries, if they are unlike the items.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="A cap on memory, such as 2GB.")] = None,
    option: KindOptions = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same index.")] = 0,
    threads: Threads = None,
    as_json: AsJson = False,
    vector: VectorColumn = None,
    id: IdColumn = None,
    no_id: NoId = False,
    columns: Columns = None,
    text: TextColumns = None,
    skip_null: SkipNull = False,
    encoding: Encoding = None,
    edges: Annotated[
        Path | None, _about_edges(metavar="FILE", help="Edges: source, target, and optionally rank and distance.")
    ] = None,
    edge_columns: Annotated[
        list[str] | None, _about_edges(metavar="ROLE=COLUMN", help="The table's own names: source=From,target=To.")
    ] = None,
    key: Annotated[
        str | None, _about_edges(metavar="COLUMN", help="The column that the edges name rows by, if not the id.")
    ] = None,
    start: Annotated[str | None, _about_edges(metavar="ID", help="The item that walks start from.")] = None,
    tolerance: Annotated[
        float | None, _about_edges(metavar="SHARE", help="How far the edges' distances may be off. Default: 0.01.")
    ] = None,
) -> None:
    """Build an index from a file or folder of vectors."""
    known_kinds([kind], "--kind")
    options, roles = kind_options(option), _edge_columns(edge_columns or [])
    if edges and (kind not in ("auto", "vamana") or memory or options):
        raise typer.BadParameter(
            "it makes a vamana index: leave out --kind, --memory and --option", param_hint="--edges"
        )
    if not edges and (roles or (key, start, tolerance) != (None, None, None)):
        raise typer.BadParameter("--edge-columns, --key, --start and --tolerance need --edges FILE")
    check_output(path, "--output", vectors, ids, attributes, queries, edges)
    if path.suffix.lower() in FORMATS:
        raise typer.BadParameter("that is the name of a vector file; end it in .nearish", param_hint="--output")
    if key and columns is not None and not attributes:
        columns += f",{key}"
    if key == "id" and not attributes:
        key = RENAMED_ID if no_id or id not in (None, "id") else None
    began = time.perf_counter()
    source = source_of(vectors, vector, id, no_id, columns, skip_null, encoding, names_in(text))
    settings: dict[str, Any] = {
        "metric": metric_of(source, metric),
        "ids": read_ids(ids, None, encoding) if ids else None,
        "attributes": read_attributes(attributes, names_in(text), encoding) if attributes else None,
        "precision": precision,
        "recall": recall,
        "queries": read_samples(queries, vector, encoding) if queries else None,
        "path": path,
        "seed": seed,
        "threads": threads,
    }
    with bars() as progress:
        if edges:
            if tolerance is not None:
                settings["tolerance"] = tolerance
            first = _start_id(start, settings["ids"] if ids else source.ids)
            made = nearish.from_edges(
                edges, source, keys=key, columns=roles, start=first, progress=progress, **settings
            )
        else:  # the source goes unread, so that a build under a cap can stream it
            made = nearish.build(source, kind=kind, memory=memory, progress=progress, **settings, **options)
        with made as index:
            facts = index.info()
    seconds = time.perf_counter() - began
    sentence = (
        f"Wrote {path} in {seconds:.1f} s: {facts['count']:,} × {facts['dim']}, {facts['metric']}, "
        f"kind {facts['kind']}, {output.size(path.stat().st_size)}."
    )
    output.result(as_json, facts | {"path": path, "seconds": seconds}, " ".join([sentence, *facts["notes"]]))
