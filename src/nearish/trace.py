"""What `Index.explain` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from nearish.hits import Hits
from nearish.memory import Array

SHOWN = 12  # nodes of a path, and misses, that are spelled out for people


class Step(NamedTuple):
    """One try at the answer. A search makes another when the first is not good enough."""

    method: str
    expanded: int
    evaluated: int
    scored: int
    outcome: str


class Miss(NamedTuple):
    """A true neighbour that was not found. `reason` is for programs and `why` for people."""

    id: int | str
    rank: int
    distance: float
    reason: str
    why: str


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One search: its `hits`, and the work of all its `steps` together. docs/explain.md defines each figure."""

    hits: Hits
    steps: list[Step]
    path: Array
    path_distances: Array
    expanded: int
    evaluated: int
    scored: int
    missing: int
    page_reads: int
    bytes_read: int
    cached_pages: int  # that an index on disk found in its own cache, and so did not read
    candidate_fraction: float
    recall: float | None
    missed: list[Miss] | None

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return vars(self) | {
            "hits": {"ids": self.hits.ids.tolist(), "distances": self.hits.distances.tolist()},
            "steps": [step._asdict() for step in self.steps],
            "path": self.path.tolist(),
            "path_distances": self.path_distances.tolist(),
            "missed": None if self.missed is None else [miss._asdict() for miss in self.missed],
        }

    def __repr__(self) -> str:
        figures = ("expanded", "evaluated", "missing", "page_reads", "recall")
        return f"Trace({len(self.hits.ids)} hits, {', '.join(f'{name}={getattr(self, name)}' for name in figures)})"

    def __str__(self) -> str:
        """Ids appear as Python literals, so a control character in one is spelled out."""
        lines = [("hits", _places(self.hits.ids, self.hits.distances, ", "))]
        if self.recall is not None:
            lines += [("recall", f"{self.recall:.3g}")]
        lines += [("step", f"{step.method}, {step.evaluated:,} evaluated: {step.outcome}") for step in self.steps]
        if self.expanded:
            lines += [("path", _places(self.path, self.path_distances, " > "))]
            lines += [("expanded", f"{self.expanded:,}, of which {self.missing:,} had no adjacency list")]
        lines += [
            ("evaluated", f"{self.evaluated:,} ({self.candidate_fraction:.2%} of the items); {self.scored:,} scored"),
            ("read", f"{self.bytes_read:,} bytes in {self.page_reads:,} pages"),
        ]
        missed = self.missed or []
        lines += [("missed", f"{m.id!r} (rank {m.rank}, at {m.distance:.4g}): {m.why}") for m in missed[:SHOWN]]
        if len(missed) > SHOWN:
            lines += [("missed", f"{len(missed) - SHOWN:,} more")]
        return "\n".join(f"{label:<10} {text}" for label, text in lines)


def _places(ids: Array, distances: Array, between: str) -> str:
    places = [f"{id!r} ({distance:.4g})" for id, distance in zip(ids[:SHOWN].tolist(), distances, strict=False)]
    return between.join(places + [f"{len(ids) - SHOWN:,} more"] * (len(ids) > SHOWN)) or "none"
