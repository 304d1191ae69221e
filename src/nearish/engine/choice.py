"""What `kind="auto"` picks, and whether a kind fits in `memory`."""

import math
from typing import NamedTuple

from nearish.codecs.store import row_bytes
from nearish.engine.settings import Settings
from nearish.errors import InputError
from nearish.kinds import KINDS
from nearish.memory import round_up

SCANNED_BYTES = 400_000  # a scan of this many bytes stays in cache, and takes about as long as a walk
FRUGAL = ("graph", "ivf", "ivfpq")  # from the fastest to the smallest


class Choice(NamedTuple):
    kind: str
    why: str


def _bytes(kind: str, settings: Settings, count: int) -> int:
    """About what an index holds in memory while it serves."""
    structure, dim = KINDS[kind], settings.dim
    shared = row_bytes(dim, settings.precision) + round_up(dim, 64) // 8 + 12  # the vector and its signature
    return int(count * (structure.bytes_a_row(dim, settings.options) + (0 if structure.MAPS_VECTORS else shared)))


def fits(kind: str, settings: Settings, count: int) -> bool:
    return settings.memory is None or _bytes(kind, settings, count) <= settings.memory


def check_memory(settings: Settings, count: int) -> None:
    """Refuse to grow to a count that no kind allowed by the settings has the memory for."""
    kind = FRUGAL[-1] if settings.kind == "auto" else settings.kind
    if not fits(kind, settings, count):
        advice = "allow more" if kind == FRUGAL[-1] else f"allow more, or use kind={FRUGAL[-1]!r}"
        needed = f"{count:,} rows as {kind} need about {_bytes(kind, settings, count):,} bytes"
        raise InputError(f"{needed}, but memory is {settings.memory:,}; {advice}")


def evident(settings: Settings, count: int) -> Choice | None:
    """The kind, if it takes no measurement to tell."""
    if settings.kind != "auto":
        return Choice(settings.kind, "it was asked for")
    if fits("exact", settings, count):
        if settings.recall == 1:
            return Choice("exact", "only a full scan has recall 1")
        if count < 2048 or count * round_up(settings.dim, 16) <= SCANNED_BYTES:
            return Choice("exact", f"a full scan of {count:,} rows is as fast as any index")
    return None


def _too_hard_for_a_graph(hardness: float, recall: float, count: int) -> bool:
    """Whether a walk would cost more than scanning codes. A hop costs about what 100 rows of a scan do."""
    hops = 5 * math.exp(hardness / 7) * (0.05 / max(1 - recall, 1e-3)) ** 0.6
    return hardness > 30 and 100 * hops > count


def measured(settings: Settings, count: int, hardness: float, unequal_lengths: bool) -> Choice:
    if unequal_lengths:
        best = Choice("ivfpq", "under dot with items of unequal length, lists are faster than a graph")
    elif _too_hard_for_a_graph(hardness, settings.recall, count):
        best = Choice("ivfpq", f"at intrinsic dimension {hardness:.0f} a graph would visit too many of {count:,} rows")
    else:
        measure = "" if settings.metric == "dot" else f" of intrinsic dimension {hardness:.0f}"
        best = Choice("graph", f"a graph is fastest for {count:,} rows{measure} at recall {settings.recall:g}")
    if fits(best.kind, settings, count):
        return best
    kind = next(kind for kind in FRUGAL if fits(kind, settings, count))
    return Choice(kind, f"{best.kind} would not fit in {settings.memory:,} bytes of memory")
