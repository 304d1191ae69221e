"""What an index says about itself."""

import math
from typing import Any

from nearish.engine.rows import Rows
from nearish.memory import mapping_of
from nearish.storage.paged import Paged

UNKNOWN_QUERIES = (
    "The items differ in length and no sample queries were given, so searches take the effort that any query might "
    "need. Give about a thousand real ones (queries=, or --queries) to make them faster."
)
NO_FILE = "The stored vectors are in memory until the index has a file: pass path=, or save and open it."


def _held(piece: Any) -> int:
    if isinstance(piece, Paged):
        return piece.sums.nbytes
    return int(piece.nbytes) if mapping_of(piece) is None else 0


def _bytes(rows: Rows) -> tuple[int, int]:
    """All of its arrays' bytes, and those that are not mapped from a file."""
    pieces = [piece for part in rows.state()[1].values() for piece in (part if isinstance(part, list) else [part])]
    return sum(piece.nbytes for piece in pieces), sum(map(_held, pieces))


def describe(rows: Rows) -> dict[str, Any]:
    settings, layout, store = rows.settings, rows.layout, rows.store
    calibration = layout.calibration if layout else None
    size, in_memory = _bytes(rows)
    measured = {
        str(curve.k): round(curve.recall(effort), 4)
        for curve in (calibration.curves if calibration else [])
        if (effort := curve.effort(settings.recall)) < math.inf
    }
    notes = {
        UNKNOWN_QUERIES: calibration and calibration.strays,
        NO_FILE: layout
        and layout.structure.MAPS_VECTORS
        and (settings.memory or layout.structure.PAGED)
        and size == in_memory,
    }
    return {
        "kind": layout.choice.kind if layout else settings.kind,
        "why": layout.choice.why if layout else "the index is empty",
        "metric": settings.metric,
        "precision": settings.precision,
        "count": rows.live,
        "dim": settings.dim,
        "bytes": size,
        "memory_bytes": in_memory,
        "options": layout.structure.options if layout else dict(settings.options),
        "start": layout and layout.structure.start,
        "seed": settings.seed,
        "recall": settings.recall,
        # Where nothing was measured, or the structure falls short, searches are exact or scan.
        "measured_recall": measured.get("10", None if calibration else 1.0),
        "measured_recall_by_k": measured,
        "measured_on": calibration and f"{calibration.queries:,} {calibration.basis}",
        "rounding_error": math.sqrt(store.rounding / store.squares) if store.squares else 0.0,
        "notes": [note for note, applies in notes.items() if applies],
    }
