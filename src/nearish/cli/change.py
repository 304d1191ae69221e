"""`nearish add` and `nearish remove`."""

from typing import Annotated, Any

import numpy as np
import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import read_attributes, read_ids, source_of, text_columns, typed_ids
from nearish.cli.options import (
    AsJson,
    AttributeFile,
    Columns,
    Encoding,
    IdColumn,
    IdFile,
    IndexFile,
    NoId,
    SkipNull,
    TextColumns,
    VectorColumn,
    VectorFile,
    Where,
    names_in,
    parsed_filter,
)
from nearish.progress import bars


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
        given = read_ids(ids, index, encoding) if ids else source.ids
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
    encoding: Encoding = None,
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
            removed = index.remove(read_ids(ids, index, encoding) if ids else typed_ids(named or [], index))
        count = len(index)
    sentence = f"Removed {output.counted(removed, 'item')}; {path} holds {count:,}."
    output.result(as_json, {"removed": removed, "count": count}, sentence)
