"""The Ray actor that serves some of the shards."""

from pathlib import Path
from typing import Any

import numpy as np

import nearish
from nearish.cluster.folder import shard_file
from nearish.cluster.merging import Part
from nearish.cluster.request import Request
from nearish.memory import Array


class Worker:
    """It holds nothing but open files, so Ray can start it again anywhere and repeat any call."""

    def __init__(self, generation: Path) -> None:
        self._generation = generation
        self._opened: dict[int, nearish.Index] = {}

    def _shard(self, shard: int) -> nearish.Index:
        # Not in the constructor, where an error would end the actor for good and reach the caller as a crash.
        if shard not in self._opened:
            self._opened[shard] = nearish.open(shard_file(self._generation, shard))
        return self._opened[shard]

    def load(self, shards: list[int], query: Array) -> None:
        """Open the shards and load their kernels, so that no real query waits for that."""
        for shard in shards:
            self._shard(shard).search(query)

    def find(self, request: Request, asked: dict[int, Array]) -> list[Part]:
        """Each shard's hits for those of the request's queries that visit it."""
        parts = []
        for shard, rows in asked.items():
            some = request.narrowed(rows)
            hits = getattr(self._shard(shard), some.call)(some.queries, **some.shared, **some.each)
            parts.append(Part.of(hits, some.numbers, some.described))
        return parts

    def read(self, shards: list[int], call: str, ids: Array | None, arguments: dict[str, Any]) -> list[Any]:
        """`get` or `items` in each shard, each with the positions of the `ids` that it holds."""
        answers = []
        for shard in shards:
            index = self._shard(shard)
            held = None if ids is None else np.flatnonzero([each in index for each in ids.tolist()])
            answers.append((held, getattr(index, call)(None if ids is None else ids[held], **arguments)))
        return answers
