"""Approximate nearest-neighbour search at the recall you ask for."""

import importlib
from typing import TYPE_CHECKING, Any

from nearish.errors import (
    ClosedError,
    DamagedFileError,
    FileError,
    InputError,
    LockedError,
    NearishError,
    ReadOnlyError,
    UnknownIdError,
)
from nearish.hits import Hits
from nearish.index import Index
from nearish.making import build, open
from nearish.readers import Source, read
from nearish.tools import KINDS, plan, recall, verify, warmup

if TYPE_CHECKING:
    from nearish.edge_tables import from_edges
    from nearish.graphs import Graph
    from nearish.joining import join
    from nearish.lab.compare import Comparison, compare
    from nearish.trace import Trace

__version__ = "0.1.0"

# The names that a search does not need, with the modules that are imported on their first use.
_LAZY = {
    "Comparison": "lab.compare",
    "Graph": "graphs",
    "Trace": "trace",
    "compare": "lab.compare",
    "from_edges": "edge_tables",
    "join": "joining",
}
_PACKAGES = ("cluster", "langchain", "sklearn", "sql")

__all__ = [
    "KINDS",
    "ClosedError",
    "Comparison",
    "DamagedFileError",
    "FileError",
    "Graph",
    "Hits",
    "Index",
    "InputError",
    "LockedError",
    "NearishError",
    "ReadOnlyError",
    "Source",
    "Trace",
    "UnknownIdError",
    "build",
    "compare",
    "from_edges",
    "join",
    "open",
    "plan",
    "read",
    "recall",
    "verify",
    "warmup",
]


def __dir__() -> list[str]:
    return [*globals(), *_LAZY]


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name in _PACKAGES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
