"""Compiling every kernel ahead of its first use."""

import importlib
import pkgutil
from collections.abc import Iterable

from nearish import kernels
from nearish.jobs import Job
from nearish.simd.jit import Kernel

# The kernel modules that only some kinds use.
SPECIAL = {
    "records": {"graph", "diskann"},
    "leaves": {"graph", "diskann"},
    "descent": {"graph"},
    "walk": {"graph", "diskann"},
    "disk": {"diskann"},
    "pages": {"diskann", "pq", "ivfpq"},
    "links": {"graph", "diskann", "hnsw", "vamana"},
    "beam": {"hnsw", "vamana"},
    "products": {"pq", "ivfpq"},
    "buckets": {"lsh"},
}


def warm_up(kinds: Iterable[str], job: Job) -> None:
    wanted = set(kinds)
    names = [module.name for module in pkgutil.iter_modules(kernels.__path__)]
    modules = [
        importlib.import_module(f"{kernels.__name__}.{name}") for name in names if SPECIAL.get(name, wanted) & wanted
    ]
    found = {id(value): value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    for done, kernel in enumerate(found.values()):
        kernel.unchecked  # noqa: B018 (reading it compiles it)
        job.report("Compiling", done + 1, len(found))
