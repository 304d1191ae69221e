"""What an index of some size will need and how fast it will answer, by a model fitted to measured ones."""

import math
from typing import Any

from nearish.codecs.store import row_bytes
from nearish.engine import sizes
from nearish.engine.choice import expected_kind, fits, pages_vectors
from nearish.engine.settings import Settings, checked_number
from nearish.errors import InputError
from nearish.kinds import KINDS
from nearish.kinds.base import Option

SHARD_ROWS = 250_000_000  # past this, one machine takes too long to build its part
MOST_SHARDS = 100_000
# The machine of docs/performance.md.
BANDWIDTH = 14e9  # bytes a second that one core reads from memory
CACHED_READ, DIRECT_READ = 1.5e-6, 13e-6  # seconds for a page, with several in flight
HOP, CALL, NETWORK = 250e-9, 12e-6, 1.5e-3


def _effort(recall: float) -> float:
    """Work, for that at recall 0.95."""
    return float((0.05 / max(1 - recall, 1e-4)) ** 0.45)


def _hops(count: int, recall: float) -> float:
    return float(40 * (count / 50_000) ** 0.17 * _effort(recall))


def _seconds(kind: str, settings: Settings, count: int) -> float:
    """The median time of a search for ten neighbours, on one core, in data about as hard as sentence embeddings."""
    structure, effort = KINDS[kind], _effort(settings.recall)
    code, vector = structure.bytes_a_row(settings.dim, settings.options), row_bytes(settings.dim, settings.precision)
    if kind == "diskann":
        return CALL + 30 * math.pow(count / 1e6, 0.05) * effort * (DIRECT_READ if settings.memory else 2 * CACHED_READ)
    if structure.GROWS:  # a graph: one of whole codes reads many for each hop
        return CALL + _hops(count, settings.recall) * (HOP if kind == "graph" else 20 * code / BANDWIDTH)
    scanned = min(count, 22 * count**0.5 * effort) if kind in ("ivf", "ivfpq") else count
    bits = max(0.5, 8 * (code - 13) / settings.dim)  # of a code, for each dimension
    reranked = 10 + 160 * (count / 1e6) ** 0.2 / bits**1.6 * effort
    read = CACHED_READ if pages_vectors(kind, settings) else vector / BANDWIDTH
    return float(CALL + (scanned * code + 3 * count**0.5 * settings.dim) / BANDWIDTH + reranked * read)


def forecast(settings: Settings, count: Any) -> dict[str, Any]:
    """`settings.memory` is that of one machine, which holds one shard."""
    count = round(checked_number("count", count, Option(1, SHARD_ROWS * MOST_SHARDS, 0)))
    for shards in range(math.ceil(count / SHARD_ROWS), min(count, MOST_SHARDS) + 1):
        rows = math.ceil(count / shards)
        if fits(kind := expected_kind(settings, rows), settings, rows):
            break
    else:
        raise InputError(f"{count:,} rows do not fit in {MOST_SHARDS:,} machines with so little memory; allow more")
    file, scan = sizes.file_bytes(kind, settings, rows), count * row_bytes(settings.dim, settings.precision)
    held = sizes.resident_bytes(kind, settings, rows)
    return {
        "kind": kind,
        "count": count,
        "shards": shards,
        "memory_bytes": shards * held,
        "cache_bytes": shards * min(file, sizes.cache_bytes(kind, settings, rows)),
        "disk_bytes": shards * file,
        "shard_memory_bytes": held,
        "shard_disk_bytes": file,
        "shard_build_disk_bytes": sizes.working_bytes(kind, settings, rows),
        "latency_seconds": _seconds(kind, settings, rows) + NETWORK * (shards > 1),
        "scan_seconds": scan / BANDWIDTH,
    }
