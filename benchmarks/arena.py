"""The entrants on one set. Each is built once, however many suites use it."""

import json
import sys
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nearish
from benchmarks.libraries import PEERS, SavedPeer
from benchmarks.sets import Dataset
from nearish.lab.timing import Searcher

Extra = Callable[[Dataset], Searcher | None]
"""Builds an outside entrant on a set, or returns None to sit that set out."""


@dataclass(frozen=True)
class Built:
    index: Any
    seconds: float
    cached: bool = False  # the time is from an earlier run

    @property
    def figures(self) -> dict[str, Any]:
        return {"build_s": round(self.seconds, 1)} | ({"build_cached": True} if self.cached else {})


def build(name: str, builder: Callable[[], Any]) -> Built:
    print(f"  building {name}", file=sys.stderr, flush=True)
    began = time.perf_counter()
    return Built(builder(), time.perf_counter() - began)


@cache
def compiled(kind: str) -> None:
    """Keeps compilation out of the build times."""
    nearish.warmup(["exact", "graph", "ivf"] if kind == "auto" else kind)  # what auto picks from with no memory cap


@dataclass
class Arena:
    data: Dataset
    cache_folder: Path | None
    rounds: int
    chosen_peers: Sequence[str] | None = None
    chosen_kinds: Sequence[str] | None = None
    extras: Mapping[str, Extra] = field(default_factory=dict)
    _built: dict[str, Built] = field(default_factory=dict)

    def peers(self, wanted: Sequence[str]) -> list[str]:
        return [name for name in wanted if self.chosen_peers is None or name in self.chosen_peers]

    def kinds(self, wanted: Sequence[str]) -> list[str]:
        return [name for name in wanted if self.chosen_kinds is None or name in self.chosen_kinds]

    def nearish(self, kind: str = "auto", learn: bool = True) -> Built:
        """An index with default settings, given the set's sample queries if it has any."""
        name, data = f"nearish {kind}{'' if learn else ' without sample queries'}", self.data
        if name not in self._built:
            compiled(kind)
            queries = data.learn if learn else None
            self._built[name] = build(
                name, lambda: nearish.build(data.vectors, metric=data.metric, kind=kind, queries=queries)
            )
        return self._built[name]

    def peer(self, name: str) -> Built:
        if name not in self._built:
            self._built[name] = self.load_or_build(name)
        return self._built[name]

    def searcher(self, name: str) -> Searcher:
        return PEERS[name].searcher(self.peer(name).index, self.data)

    def load_or_build(self, name: str) -> Built:
        peer = PEERS[name]
        if self.cache_folder is None or not isinstance(peer, SavedPeer):
            return build(name, lambda: peer.build(self.data))
        folder = self.cache_folder / self.data.name / name
        record = folder / "built.json"
        recipe = f"{peer} {version(peer.package)} {self.data.metric} {zlib.crc32(self.data.vectors):08x}"
        if record.exists() and (saved := json.loads(record.read_text()))["recipe"] == recipe:
            return Built(peer.load(folder / "index"), saved["seconds"], cached=True)
        built = build(name, lambda: peer.build(self.data))
        folder.mkdir(parents=True, exist_ok=True)
        record.unlink(missing_ok=True)  # the record vouches for the index, so it goes first and comes back last
        peer.save(built.index, folder / "index")
        record.write_text(json.dumps({"recipe": recipe, "seconds": built.seconds}))
        return built
