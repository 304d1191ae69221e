"""What `kind="auto"` picks, and whether a kind fits in `memory`."""

from typing import NamedTuple

from nearish.codecs.store import row_bytes
from nearish.engine.probes import Probes
from nearish.engine.settings import Settings
from nearish.errors import InputError
from nearish.memory import round_up

SCANNED_BYTES = 400_000  # a scan of this many bytes stays in cache, and takes about as long as a walk


class Choice(NamedTuple):
    kind: str
    why: str


def is_small(settings: Settings, count: int) -> bool:
    return count < 2048 or count * round_up(settings.dim, 16) <= SCANNED_BYTES


def _bytes_a_row(kind: str, dim: int) -> float:
    """About what a kind holds in memory for a row, besides its stored vector."""
    return {"graph": dim + 76 + 256 + 4 * min(round_up(dim, 64), 384), "ivf": 1.1 * (dim + 32), "ivfpq": dim / 4 + 20}[
        kind
    ]


def choose(settings: Settings, count: int, probes: Probes) -> Choice:
    """The kind for more rows than `is_small`."""
    dimension = probes.hardness(settings.metric)
    wanted = ["graph", "ivf", "ivfpq"]
    why = f"a graph is fastest for {count:,} rows"
    if dimension:
        why += f" of intrinsic dimension {dimension:.0f}"
    if settings.memory is None:
        return Choice(wanted[0], why)
    for kind in wanted:
        needed = count * (
            _bytes_a_row(kind, settings.dim) + (kind != "ivfpq") * row_bytes(settings.dim, settings.precision)
        )
        if needed <= settings.memory:
            return Choice(
                kind, why if kind == wanted[0] else f"it is the fastest kind that fits in {settings.memory:,} bytes"
            )
    raise InputError(f"{count:,} rows need about {needed:,.0f} bytes, but memory is {settings.memory:,}; allow more")
