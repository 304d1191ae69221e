"""Documents as attributes, and filters on their metadata as filters on those.

An attribute has one type, but a key of the metadata may hold any. So the metadata is kept whole as JSON, and each
value that a filter can test is also kept in a column named for its type and its key, such as "number:page".
Any other value but null is marked in a column such as "other:source".
"""

import json
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from langchain_core.documents import Document

from nearish import InputError

TEXT, METADATA = "page_content", "metadata"
NOTHING = {TEXT: None}  # a filter that no document passes
TYPES = ("text", "boolean", "number", "long")
COMPARISONS = ("$eq", "$lt", "$lte", "$gt", "$gte", "$contains")
NEGATIONS = {"$ne": "$eq", "$nin": "$in"}
MAX_DEPTH = 12  # each level may become two or three in the index's filter

Where = dict[str, Any]


def _type(value: Any) -> str | None:
    """Numbers share a column of floats, but for the integers that a float would round."""
    if isinstance(value, str | bool):
        return "text" if isinstance(value, str) else "boolean"
    if isinstance(value, int) and abs(value) > 2**53:
        return "long" if -(2**63) <= value < 2**63 else None
    return "number" if isinstance(value, Real) else None


def as_attributes(id: str, document: Document) -> dict[str, Any]:
    try:
        whole = json.dumps(document.metadata)
    except (TypeError, ValueError) as error:
        raise InputError(f"the metadata of document {id!r} must be JSON values; convert it: {error}") from None
    attributes: dict[str, Any] = {TEXT: document.page_content, METADATA: whole}
    for key, given in json.loads(whole).items():
        values = given if isinstance(given, list) else [given]
        testable = [(name, value) for value in values if (name := _type(value)) and value == value]  # NaN is not
        for name, value in testable:
            stored = float(value) if name == "number" else value
            if isinstance(given, list):
                attributes.setdefault(f"{name}[]:{key}", []).append(stored)
            else:
                attributes[f"{name}:{key}"] = stored
        if not testable and given is not None:
            attributes[f"other:{key}"] = True
    return attributes


def as_document(item: Mapping[str, Any]) -> Document:
    return Document(id=item["id"], page_content=item[TEXT], metadata=json.loads(item[METADATA]))


def as_where(filter: Any, columns: Collection[str], depth: int = 0) -> Where:
    """A filter on keys as a filter on the columns that exist. A key that no document has is null in all."""
    if not (isinstance(filter, Mapping) and filter):
        raise InputError(f"a filter must be a dict with at least one entry; got {filter!r:.80}")
    if depth > MAX_DEPTH:
        raise InputError(f"a filter may be nested {MAX_DEPTH} levels deep at most; flatten it")
    parts: list[Where] = []
    for key, test in filter.items():
        if key in ("$and", "$or") and isinstance(test, list | tuple):
            parts.append({key: [as_where(each, columns, depth + 1) for each in test]})
        elif key == "$not":
            parts.append({key: as_where(test, columns, depth + 1)})
        elif not isinstance(key, str) or key.startswith("$"):
            raise InputError(f"cannot filter by {key!r:.80}; give a key, $not, or $and or $or with a list")
        else:
            for operator, operand in (test if isinstance(test, Mapping) and test else {"$eq": test}).items():
                if operator == "$not":
                    parts.append({"$not": as_where({key: operand}, columns, depth + 1)})
                else:
                    parts.append(_condition(key, operator, operand, columns))
    return parts[0] if len(parts) == 1 else {"$and": parts}


def _condition(key: str, operator: str, operand: Any, columns: Collection[str]) -> Where:
    if operator in NEGATIONS:
        return {"$not": _condition(key, NEGATIONS[operator], operand, columns)}
    if operator not in (*COMPARISONS, "$in"):
        known = ", ".join([*COMPARISONS, "$in", *NEGATIONS, "$not"])
        raise InputError(f"unknown operator {operator!r:.80} for {key!r}; use {known}")
    if operator == "$in" and not isinstance(operand, list | tuple | set):
        raise InputError(f"$in and $nin take a list; got {operand!r:.80} for {key!r}")

    by_type: dict[str, list[Any]] = {}
    options: list[Where] = []
    for value in operand if operator == "$in" else [operand]:
        if value is None and operator in ("$eq", "$in"):
            held = [f"other:{key}", *(f"{name}{shape}:{key}" for name in TYPES for shape in ("", "[]"))]
            options.append({"$not": _any([{column: {"$ne": None}} for column in held if column in columns])})
        elif name := _type(value):
            for each in ("number", "long") if name in ("number", "long") else (name,):
                by_type.setdefault(each, []).append(value)
        else:
            raise InputError(f"{key!r} can be compared with text, a number or a boolean; got {value!r:.80}")
    for name, values in by_type.items():
        if operator != "$contains" and (column := f"{name}:{key}") in columns:
            options.append({column: {operator: values if operator == "$in" else values[0]}})
        # A list equals each of its items, so that $ne and $nin keep it out and are still exact complements.
        if operator in ("$contains", "$eq", "$in") and (column := f"{name}[]:{key}") in columns:
            options += [{column: {"$contains": value}} for value in values]
    return _any(options)


def _any(options: list[Where]) -> Where:
    return {"$or": options} if len(options) > 1 else options[0] if options else NOTHING
