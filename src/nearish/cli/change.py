"""`nearish build`, `add` and `remove`."""

import inspect
import json
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nearish
from nearish.cli import output
from nearish.cli.options import (
    AsJson,
    AttributeFile,
    IdFile,
    IndexFile,
    Metric,
    Threads,
    VectorFile,
    Where,
    check_output,
    known_kinds,
    metric_of,
    parsed_filter,
)
from nearish.cli.sidefiles import read_attributes, read_ids, typed_ids
from nearish.memory import Array
from nearish.progress import bars
from nearish.readers import FORMATS, read


def _kind_options(given: list[str]) -> dict[str, Any]:
    options = {}
    for text in given:
        name, _, value = text.partition("=")
        if not (name and value) or name in inspect.signature(nearish.build).parameters:
            raise typer.BadParameter(f"{text!r} is not a kind's option, such as degree=48", param_hint="--option")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


def _sample_queries(path: Path) -> Array:
    source = read(path)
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
) -> None:
    """Build an index from a file of vectors."""
    known_kinds([kind], "--kind")
    options = _kind_options(option or [])
    check_output(path, "--output", vectors, ids, attributes, queries)
    if path.suffix.lower() in FORMATS:
        raise typer.BadParameter("that is the name of a vector file; end it in .nearish", param_hint="--output")
    began, source = time.perf_counter(), read(vectors)
    with (
        bars() as progress,
        nearish.build(
            source.vectors,
            metric=metric_of(source, metric),
            ids=read_ids(ids) if ids else source.ids,
            attributes=read_attributes(attributes) if attributes else source.attributes,
            kind=kind,
            precision=precision,
            recall=recall,
            queries=_sample_queries(queries) if queries else source.queries,
            memory=int(memory) if memory and memory.isdecimal() else memory,
            path=path,
            seed=seed,
            threads=threads,
            progress=progress,
            **options,
        ) as index,
    ):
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
) -> None:
    """Add vectors to an index: all of them, or none."""
    source = read(vectors)
    if upsert and not ids and source.ids is None:
        raise typer.BadParameter("it needs --ids, to know which items to replace", param_hint="--upsert")
    with bars() as progress, nearish.open(path, write=True, progress=progress) as index:
        given = read_ids(ids, index) if ids else source.ids
        columns = read_attributes(attributes, index) if attributes else source.attributes
        before, facts = len(index), dict[str, Any]()
        if upsert:
            index.upsert(source.vectors, given, columns)
        else:
            facts["ids"] = index.add(source.vectors, given, columns).tolist()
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
