"""Arguments that several commands share, and the checks that need no data."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nearish
from nearish.errors import FileError
from nearish.readers import Source

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="An index file.")]
VectorFile = Annotated[Path, typer.Argument(metavar="VECTORS", help="A .npy matrix, or ann-benchmarks HDF5.")]
IdFile = Annotated[Path | None, typer.Option("--ids", metavar="FILE", help="Ids: .npy, or text with one a line.")]
AttributeFile = Annotated[
    Path | None,
    typer.Option("--attributes", metavar="FILE", help="Columns to filter on, a row a vector: .parquet, .csv, .jsonl."),
]
Metric = Annotated[
    Literal["cosine", "euclidean", "dot"] | None, typer.Option(help="The distance. An HDF5 file names its own.")
]
Where = Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as \'{"price": {"$lt": 30}}\'.')]
K = Annotated[int, typer.Option("-k", min=1, help="Neighbours a query.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to use.", show_default="every core")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Kinds = Annotated[
    list[str] | None, typer.Option("--kinds", "--kind", metavar="KINDS", help="Kinds of index, separated by commas.")
]


def known_kinds(given: list[str] | None, option: str = "--kinds") -> list[str]:
    kinds = list(dict.fromkeys(kind.strip() for each in given or () for kind in each.split(",")))
    known = ["auto", *nearish.KINDS]
    for kind in kinds:
        if kind not in known:
            raise typer.BadParameter(f"{kind!r} is not one of {', '.join(known)}", param_hint=option)
    return kinds


def metric_of(source: Source, given: str | None) -> str:
    if (metric := given or source.metric) is None:
        raise typer.BadParameter("the file names no metric: give cosine, euclidean or dot", param_hint="--metric")
    return metric


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has one key twice; join such conditions with $and")
    return found


def parsed_filter(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        where = json.loads(text, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"not valid JSON: {error}", param_hint="--where") from error
    if not isinstance(where, dict):
        raise typer.BadParameter('give a JSON object, such as {"brand": "acme"}', param_hint="--where")
    return where


def check_output(path: Path, option: str, *inputs: Path | None, endings: Collection[str] | None = None) -> None:
    """Refuses, before any work is done, a path that is an input or that cannot be written."""
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise typer.BadParameter(f"{str(path)!r} is also an input; name another file", param_hint=option)
    if endings is not None and path.suffix.lower() not in endings:
        raise typer.BadParameter(f"the name must end in one of {', '.join(endings)}", param_hint=option)
    if path.is_dir():
        raise FileError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileError(f"cannot write {path}: the folder {path.parent} does not exist")
