"""The `where` language, checked against the columns and parsed into conditions.

Logic has two values: a null fails every comparison, and `$ne`, `$nin` and `$not` are exact complements.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from nearish.catalog.casts import family
from nearish.catalog.column import Column
from nearish.catalog.conditions import And, Compare, Condition, Not, Or, Present
from nearish.catalog.operands import key_maker
from nearish.errors import InputError

MAX_DEPTH = 32
MAX_CONDITIONS = 10_000

OPERATORS = ("$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$in", "$nin", "$contains", "$not")
COMPLEMENTS = {"$ne": "$eq", "$nin": "$in"}


class Parser:
    """Reads one filter over `count` rows."""

    def __init__(self, columns: dict[str, Column], count: int) -> None:
        self._columns = columns
        self._count = count
        self._conditions = 0

    def parse(self, where: Any, depth: int = 0) -> Condition:
        self._admit(where, depth)
        return _all_of([self._clause(key, value, depth) for key, value in where.items()])

    def _admit(self, conditions: Any, depth: int) -> None:
        if not isinstance(conditions, dict | Mapping) or not conditions:
            found = "an empty one" if isinstance(conditions, Mapping) else f"a {type(conditions).__name__}"
            raise InputError(f"a filter is a dict of conditions, such as {{'price': {{'$lt': 30}}}}; got {found}")
        if depth > MAX_DEPTH:
            raise InputError(f"the filter is nested more than {MAX_DEPTH} deep; flatten it")
        self._conditions += len(conditions)
        if self._conditions > MAX_CONDITIONS:
            raise InputError(f"the filter has more than {MAX_CONDITIONS:,} conditions; use $in for a list of values")

    def _clause(self, key: Any, value: Any, depth: int) -> Condition:
        if column := self._columns.get(key):
            if isinstance(value, Mapping):
                return self._operators(column, value, depth)
            return self._operator(column, "$eq", value, depth)
        if key == "$not":
            return Not(self.parse(value, depth + 1), self._count)
        if key in ("$and", "$or"):
            if not isinstance(value, list | tuple) or not value:
                raise InputError(f"{key} takes a list of one or more filters")
            parts = [self.parse(each, depth + 1) for each in value]
            return _all_of(parts) if key == "$and" else Or(parts, self._count)
        if isinstance(key, str) and key.startswith("$"):
            raise InputError(f"the filter has {key!r:.80} where an attribute, $and, $or or $not should be")
        known = f"the index has {list(self._columns)!r:.400}" if self._columns else "the index has no attributes"
        hint = ". To filter by id, use among or exclude" if key == "id" else ""
        raise InputError(f"the filter names the unknown attribute {key!r:.80}; {known}{hint}")

    def _operators(self, column: Column, operators: Any, depth: int) -> Condition:
        self._admit(operators, depth)
        return _all_of([self._operator(column, operator, operand, depth) for operator, operand in operators.items()])

    def _operator(self, column: Column, operator: Any, operand: Any, depth: int) -> Condition:
        if operator not in OPERATORS:
            raise InputError(f"unknown operator {operator!r:.80} on {column.name!r}; use {', '.join(OPERATORS)}")
        if operator == "$not":
            return Not(self._operators(column, operand, depth + 1), self._count)
        if operator in COMPLEMENTS:
            return Not(self._operator(column, COMPLEMENTS[operator], operand, depth), self._count)
        if operator == "$in":
            return self._one_of(column, operand)
        if operator == "$eq" and operand is None:
            return Not(Present(column), self._count)
        (key,) = _keys(column, operator, [operand])
        return Compare(column, "$eq" if operator == "$contains" else operator, key)

    def _one_of(self, column: Column, operand: Any) -> Condition:
        single = isinstance(operand, str | bytes | Mapping) or getattr(operand, "ndim", 1) == 0
        if single or not isinstance(operand, Iterable):
            raise InputError(f"$in and $nin on {column.name!r} take a list of values; got a {type(operand).__name__}")
        values = operand.to_pylist() if hasattr(operand, "to_pylist") else list(operand)
        known = [value for value in values if value is not None]
        listed = Compare(column, "$in", set(_keys(column, "$in", known)))
        return listed if len(known) == len(values) else Or([listed, Not(Present(column), self._count)], self._count)


def _all_of(parts: list[Condition]) -> Condition:
    return parts[0] if len(parts) == 1 else And(parts)


def _keys(column: Column, operator: str, operands: list[Any]) -> list[Any]:
    lists = isinstance(column.type, pa.ListType)
    to_key = key_maker(column.type.value_type if lists else column.type)
    if to_key is None:
        raise _mismatch(column, "which a filter can compare only with None")
    if lists != (operator == "$contains") and not pa.types.is_null(column.type):
        raise _mismatch(column, "so use $contains" if lists else "but $contains is for lists; use $eq or $in")
    keys = []
    for operand in operands:
        try:
            keys.append(to_key(operand))
        except ValueError as error:
            shown = f"a {type(operand).__name__}" if isinstance(operand, list | tuple | dict) else f"{operand!r:.80}"
            raise _mismatch(column, f"but the filter compares it with {shown}; {error}") from None
    return keys


def _mismatch(column: Column, problem: str) -> InputError:
    return InputError(f"the attribute {column.name!r} holds {family(column.type)}, {problem}")
