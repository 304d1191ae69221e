"""The page model: what a search in memory would read if its rows were in the pages of a database.

Each table holds rows of one size, in order. A row never straddles two pages, unless it is larger than one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nearish.memory import Array, distinct_rows

PAGE = 8192


class Read(NamedTuple):
    """The bytes that were read from one table, and the distinct pages that hold them."""

    table: str
    size: int
    pages: Array


def picked(table: str, rows: Array, row_bytes: int) -> Read:
    """A read of these rows."""
    if row_bytes <= PAGE:
        return Read(table, len(rows) * row_bytes, distinct_rows(rows // (PAGE // row_bytes)))
    span = -(-row_bytes // PAGE)
    return Read(table, len(rows) * row_bytes, distinct_rows(rows[:, None] * np.int64(span) + np.arange(span)))


def scanned(table: str, count: int, row_bytes: int) -> Read:
    """A read of the first `count` rows."""
    pages = -(-count // (PAGE // row_bytes)) if row_bytes <= PAGE else count * -(-row_bytes // PAGE)
    return Read(table, count * row_bytes, np.arange(pages))


def count_pages(reads: Iterable[Read]) -> int:
    """The pages that any of the reads touched."""
    tables: dict[str, Array] = {}
    for table, _, pages in reads:
        tables[table] = np.union1d(tables[table], pages) if table in tables else pages
    return sum(map(len, tables.values()))
