"""`nearish build`, `add` and `remove`."""

import time
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import nearish
from nearish.cli import output
from nearish.cli.options import (
    AsJson,
    AttributeFile,
    Columns,
    Encoding,
    IdColumn,
    IdFile,
    IndexFile,
    Metric,
    NoId,
    SkipNull,
    TextColumns,
    Threads,
    VectorColumn,
    VectorFile,
    Where,
    check_output,
    kind_options,
    known_kinds,
    metric_of,
    names_in,
    parsed_filter,
    source_of,
)
from nearish.cli.search import query_source
from nearish.cli.sidefiles import read_attributes, read_ids, text_columns, typed_ids
from nearish.edge_tables import ROLES
from nearish.memory import Array
from nearish.progress import bars
from nearish.readers import FORMATS
from nearish.readers.request import RENAMED_ID


def _about_edges(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Taking the graph from a table")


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


def _sample_queries(path: Path, vector: str | None, encoding: str | None) -> Array:
    source = query_source(path, vector, encoding)
    return next(part for part in (source.queries, source.test, source.vectors) if part is not None)


def build(
    vectors: VectorFile,
    path: Annotated[Path, typer.Option("-o", "--output", metavar="INDEX", help="The index file to write.")],
    metric: Metric = None,
    ids: IdFile = None,
    attributes: AttributeFile = None,
    kind: Annotated[str, typer.Option(help=f"One of auto, {', '.join(nearish.KINDS)}.")] = "auto",
    precision: Annotated[
        Literal["float32", "float16", "int8"], typer.Option(help="How the vectors are stored.")
    ] = "float32",
    recall: Annotated[float, typer.Option(min=0, max=1, help="The recall that searches deliver by default.")] = 0.95,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sample queries, if they are unlike the items.")
    ] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="A cap on memory, such as 2GB.")] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the kind, such as degree=48.")
    ] = None,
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
    options, roles = kind_options(option or []), _edge_columns(edge_columns or [])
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
        "ids": read_ids(ids) if ids else None,
        "attributes": read_attributes(attributes, names_in(text), encoding) if attributes else None,
        "precision": precision,
        "recall": recall,
        "queries": _sample_queries(queries, vector, encoding) if queries else None,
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
            cap = int(memory) if memory and memory.isdecimal() else memory
            made = nearish.build(source, kind=kind, memory=cap, progress=progress, **settings, **options)
        with made as index:
            facts = index.info()
    seconds = time.perf_counter() - began
    sentence = (
        f"Wrote {path} in {seconds:.1f} s: {facts['count']:,} × {facts['dim']}, {facts['metric']}, "
        f"kind {facts['kind']}, {output.size(path.stat().st_size)}."
    )
    output.result(as_json, facts | {"path": path, "seconds": seconds}, " ".join([sentence, *facts["notes"]]))


def add(
    path: IndexFile,
    vectors: VectorFile,
    ids: IdFile = None,
    attributes: AttributeFile = None,
    upsert: Annotated[bool, typer.Option("--upsert", help="Replace the items whose ids exist.")] = False,
    as_json: AsJson = False,
    vector: VectorColumn = None,
    id: IdColumn = None,
    no_id: NoId = False,
    columns: Columns = None,
    text: TextColumns = None,
    skip_null: SkipNull = False,
    encoding: Encoding = None,
) -> None:
    """Add vectors to an index: all of them, or none."""
    with bars() as progress, nearish.open(path, write=True, progress=progress) as index:
        words = text_columns(index).union(names_in(text))
        source = source_of(vectors, vector, id, no_id, columns, skip_null, encoding, words)
        given = read_ids(ids, index) if ids else source.ids
        if upsert and given is None:
            raise typer.BadParameter("it needs --id or --ids, to know which items to replace", param_hint="--upsert")
        if not ids and given is not None and index.info()["id_type"] == "string":
            given = np.asarray(given).astype(str) if given.dtype.kind in "iu" else given  # 17 among sku-16 and sku-18
        values = read_attributes(attributes, words, encoding) if attributes else source.attributes
        before, facts = len(index), dict[str, Any]()
        if upsert:
            index.upsert(source.vectors, given, values)
        else:
            facts["ids"] = index.add(source.vectors, given, values).tolist()
        count = len(index)
    added = count - before
    replaced = len(source.vectors) - added
    sentence = f"Added {output.counted(added, 'item')}"
    if upsert:
        sentence += f" and replaced {replaced:,}"
    elif given is None and added:
        sentence += f", with ids {facts['ids'][0]} to {facts['ids'][-1]}"
    facts = {"added": added, "replaced": replaced, "count": count} | facts
    output.result(as_json, facts, f"{sentence}; {path} holds {count:,}.")


def remove(
    path: IndexFile,
    named: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Ids; put -- before negative ones.")] = None,
    ids: IdFile = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Remove items, by id or by filter."""
    condition = parsed_filter(where)
    if bool(named) + (ids is not None) + (condition is not None) != 1:
        raise typer.BadParameter("name the items in one way: by ids, by --ids FILE or by --where")
    if condition == {}:
        raise typer.BadParameter("an empty filter would remove every item; give a condition", param_hint="--where")
    with bars() as progress, nearish.open(path, write=True, progress=progress) as index:
        if condition:
            removed = index.remove(where=condition)
        else:
            removed = index.remove(read_ids(ids, index) if ids else typed_ids(named or [], index))
        count = len(index)
    sentence = f"Removed {output.counted(removed, 'item')}; {path} holds {count:,}."
    output.result(as_json, {"removed": removed, "count": count}, sentence)
