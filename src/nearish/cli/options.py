"""Arguments that several commands share, and the checks that need no data."""

import inspect
import json
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import nearish
from nearish.errors import FileError
from nearish.inputs import unique_keys
from nearish.readers import FORMATS

IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="An index file.")]
VectorFile = Annotated[
    Path, typer.Argument(metavar="VECTORS", help="A file or folder: .npy, Parquet, CSV, JSON Lines and more.")
]
IdFile = Annotated[Path | None, typer.Option("--ids", metavar="FILE", help="Ids: .npy, or text with one a line.")]
AttributeFile = Annotated[
    Path | None,
    typer.Option("--attributes", metavar="FILE", help="Columns to filter on, a row a vector: .parquet, .csv, .jsonl."),
]
MetricName = Literal["cosine", "euclidean", "dot"]
PrecisionName = Literal["float32", "float16", "int8"]
Metric = Annotated[MetricName | None, typer.Option(help="The distance. An HDF5 file names its own.")]
Precision = Annotated[PrecisionName, typer.Option(help="How the vectors are stored.")]
Kind = Annotated[str, typer.Option(help=f"One of auto, {', '.join(nearish.KINDS)}.")]
KindOptions = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of --kind, such as degree=64.")
]
DefaultRecall = Annotated[float, typer.Option(min=0, max=1, help="The recall that searches deliver by default.")]
Recall = Annotated[float | None, typer.Option(min=0, max=1, help="The recall to deliver.", show_default="the index's")]
Effort = Annotated[float | None, typer.Option(help="The kind's own knob, in place of a recall.")]
Like = Annotated[list[str] | None, typer.Option(metavar="ID", help="A stored item as a query. Repeatable.")]
Where = Annotated[str | None, typer.Option(metavar="JSON", help='A filter, such as \'{"price": {"$lt": 30}}\'.')]
K = Annotated[int, typer.Option("-k", min=1, help="Neighbours a query.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Threads to use.", show_default="every core")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Kinds = Annotated[
    list[str] | None, typer.Option("--kinds", "--kind", metavar="KINDS", help="Kinds of index, separated by commas.")
]


_reading = partial(typer.Option, rich_help_panel="Reading the file")

VectorColumn = Annotated[
    str | None, _reading("--vector", metavar="COLUMN", help="The column or array of vectors; or x,y,z; or 'dim_*'.")
]
IdColumn = Annotated[str | None, _reading("--id", metavar="COLUMN", help="The ids. Default: a column called id.")]
NoId = Annotated[bool, _reading("--no-id", help="Take no ids from the file.")]
Columns = Annotated[
    str | None, _reading("--columns", metavar="A,B", help="The attributes to keep. Default: all the other columns.")
]
TextColumns = Annotated[str | None, _reading("--text", metavar="A,B", help="Columns to keep as text, as written.")]
SkipNull = Annotated[bool, _reading("--skip-null", help="Pass over rows that have no vector.")]
Encoding = Annotated[str | None, _reading("--encoding", metavar="NAME", help="Of text that is not Unicode: cp1252.")]


def names_in(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def known_kinds(given: list[str] | None, option: str = "--kinds") -> list[str]:
    kinds = list(dict.fromkeys(kind.strip() for each in given or () for kind in each.split(",")))
    known = ["auto", *nearish.KINDS]
    for kind in kinds:
        if kind not in known:
            raise typer.BadParameter(f"{kind!r} is not one of {', '.join(known)}", param_hint=option)
    return kinds


def kind_options(given: list[str] | None) -> dict[str, Any]:
    """They go into a call beside its own arguments, so they may not have those names."""
    options, taken = {}, {name for call in (nearish.build, nearish.plan) for name in inspect.signature(call).parameters}
    for text in given or ():
        name, _, value = text.partition("=")
        if not (name and value) or name in taken:
            raise typer.BadParameter(f"{text!r} is not a kind's option, such as degree=64", param_hint="--option")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


def parsed_filter(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        where = json.loads(text, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"not valid JSON: {error}", param_hint="--where") from error
    if not isinstance(where, dict):
        raise typer.BadParameter('give a JSON object, such as {"brand": "acme"}', param_hint="--where")
    return where


def check_output(path: Path, option: str, *inputs: Path | None, endings: Collection[str] | None = None) -> None:
    """Refuses, before any work is done, a path that is an input or that cannot be written."""
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise typer.BadParameter(f"{str(path)!r} is also an input; name another file", param_hint=option)
    folders = [each.resolve() for each in inputs if each and each.is_dir()]
    if path.suffix.lower() in FORMATS and any(map(path.resolve().is_relative_to, folders)):
        raise typer.BadParameter(f"{str(path)!r} is inside a folder of input; name another place", param_hint=option)
    if endings is not None and path.suffix.lower() not in endings:
        raise typer.BadParameter(f"the name must end in one of {', '.join(endings)}", param_hint=option)
    if path.is_dir():
        raise FileError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileError(f"cannot write {path}: the folder {path.parent} does not exist")
