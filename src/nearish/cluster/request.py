"""One search as it travels to the shards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearish.catalog.id_arrays import as_ids
from nearish.errors import InputError
from nearish.memory import Array
from nearish.searches import each_ids, each_where


def _plain(value: Any) -> Any:
    """A filter without generators and views, which cannot be sent or read twice."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return list(value) if isinstance(value, Iterator | type({}.keys()) | type({}.values())) else value


@dataclass(frozen=True)
class Request:
    call: str  # the shards' method
    queries: Array
    numbers: Array  # the queries' places in the user's batch
    shared: dict[str, Any]  # arguments for all queries
    each: dict[str, list[Any]]  # filters with an entry for each
    described: bool  # whether hits have attributes to bring along

    @classmethod
    def of(cls, call: str, queries: Array, described: bool, filters: dict[str, Any], **shared: Any) -> Self:
        each = {}
        for name, given in filters.items():
            given = _plain(given)
            entries = each_where(given) if name == "where" else each_ids(given)
            tidy = _plain if name == "where" else as_ids
            if entries is None:
                shared |= {} if given is None else {name: tidy(given)}
            elif len(entries) == len(queries):
                each[name] = [None if entry is None else tidy(entry) for entry in entries]
            else:
                raise InputError(
                    f"{name} has {len(entries)} entries for {len(queries)} queries; give one each, or one for all"
                )
        return cls(call, queries, np.arange(len(queries)), shared, each, described)

    @property
    def filtered(self) -> bool:
        """Whether the matching items could be anywhere."""
        return "among" in self.shared or self.shared.get("where", {}) != {} or bool(self.each.keys() - {"exclude"})

    def excluded(self) -> Array:
        """How many ids each query leaves out."""
        lists = self.each.get("exclude") or [self.shared.get("exclude")] * len(self.queries)
        return np.array([0 if ids is None else len(ids) for ids in lists], np.int64)

    def narrowed(self, rows: Array) -> Self:
        """For some of the queries, given by ascending rows."""
        if len(rows) == len(self.queries):
            return self
        each = {name: [entries[row] for row in rows.tolist()] for name, entries in self.each.items()}
        return replace(self, queries=self.queries[rows], numbers=self.numbers[rows], each=each)
