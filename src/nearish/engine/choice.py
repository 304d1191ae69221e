"""What `kind="auto"` picks, and whether a kind fits in `memory`."""

from typing import NamedTuple

from nearish.engine.calibration import Calibration
from nearish.engine.settings import Settings
from nearish.engine.sizes import budget, building_bytes, cap_for
from nearish.errors import InputError
from nearish.kinds import KINDS
from nearish.memory import round_up

SCANNED_BYTES = 400_000  # a scan of this many bytes stays in cache, and takes about as long as a walk
HARD = 30  # the intrinsic dimension past which a graph may lose to lists
LISTS_COST = 1.5  # what lists then take, in scans of the signatures
FRUGAL = ("graph", "ivf", "ivfpq", "diskann")  # from the fastest to the smallest


class Choice(NamedTuple):
    kind: str
    why: str


def fits(kind: str, settings: Settings, count: int) -> bool:
    return settings.memory is None or building_bytes(kind, settings, count) <= budget(settings.memory)


def check_memory(settings: Settings, count: int) -> None:
    """Refuse to grow to a count that no kind allowed by the settings has the memory for."""
    kind = FRUGAL[-1] if settings.kind == "auto" else settings.kind
    if not fits(kind, settings, count):
        advice = "allow more" if kind == FRUGAL[-1] else f"allow more, or use kind={FRUGAL[-1]!r}"
        needed = f"{count:,} rows as {kind} need about {cap_for(building_bytes(kind, settings, count)):,} bytes"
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


def _first_that_fits(settings: Settings, count: int) -> str:
    return next((kind for kind in FRUGAL if fits(kind, settings, count)), FRUGAL[-1])


def expected_kind(settings: Settings, count: int) -> str:
    """The kind, as far as can be told without a look at the data."""
    choice = evident(settings, count)
    return choice.kind if choice else _first_that_fits(settings, count)


def pages_vectors(kind: str, settings: Settings) -> bool:
    """Whether an index in a file reads its vectors by pages. Mapping them is quicker, but they become resident."""
    return KINDS[kind].PAGED or (KINDS[kind].MAPS_VECTORS and settings.memory is not None)


def on_disk(settings: Settings, count: int) -> bool:
    """Whether a build that has a folder to work in leaves the vectors there."""
    return pages_vectors(expected_kind(settings, count), settings)


def measured(settings: Settings, count: int, hardness: float, unequal_lengths: bool) -> Choice:
    if unequal_lengths:
        best = Choice("ivfpq", "under dot with items of unequal length, lists are faster than a graph")
    else:
        measure = "" if settings.metric == "dot" else f" of intrinsic dimension {hardness:.0f}"
        best = Choice("graph", f"a graph is fastest for {count:,} rows{measure} at recall {settings.recall:g}")
    if fits(best.kind, settings, count):
        return best
    return Choice(
        _first_that_fits(settings, count), f"{best.kind} would not fit in {settings.memory:,} bytes of memory"
    )


def instead_of_graph(settings: Settings, hardness: float, walks: Calibration, scan: float) -> Choice | None:
    """Lists, if the graph's walks turned out slower than a scan, which takes `scan` nanoseconds.

    Only walking tells. At the same intrinsic dimension, real embeddings take far fewer hops than random vectors.
    """
    advice = walks.prescribe(10, settings.recall)
    if settings.kind != "auto" or hardness <= HARD or (advice and advice.cost < LISTS_COST * scan):
        return None
    return Choice("ivfpq", f"at intrinsic dimension {hardness:.0f} a graph was slower than a scan")
