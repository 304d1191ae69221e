"""The index behind a server: what requests need to know about it, and following its writer."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearish import Index
from nearish.server.limits import Limits, Refusal

_DIGITS = re.compile(r"0|-?[1-9][0-9]{0,18}")

log = logging.getLogger("nearish.server")


class Served:
    def __init__(self, index: Index, writable: bool, limits: Limits, threads: int | None) -> None:
        self.index, self.writable, self.limits, self.threads = index, writable, limits, threads
        self.stale = False
        self.learn()
        self._warm()

    def learn(self) -> None:
        """The first write fixes the type of the ids, and a new file can change anything."""
        info = self.index.info()
        self.dim: int = info["dim"]
        self.id_type: str | None = info["id_type"]

    def _warm(self) -> None:
        """Load the kernels and the attributes now, so that the first request does not."""
        self.index.search(np.ones(self.dim, np.float32))
        if self.index.info()["attributes"]:
            self.index.items([])

    def ids(self, given: Any) -> Any:
        """An id, or lists of them, with strings of digits as integers if the index's ids are."""
        if self.id_type != "integer" or given is None or isinstance(given, int):
            return given
        if isinstance(given, list):
            return [each if type(each) is int else self.ids(each) for each in given]
        if not _DIGITS.fullmatch(given):
            raise Refusal(422, f"this index's ids are integers, and {given!r:.80} is not one")
        return int(given)

    def _refresh(self) -> None:
        try:
            if self.index.refresh():
                self.learn()
        except Exception as error:  # whatever it is, the contents in memory still serve, and the next try may work
            if not self.stale:
                log.warning("cannot follow the file, so answers may be out of date: %r", error)
            self.stale = True
        else:
            self.stale = False

    @contextlib.contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        """Catch up with the file's writer this often."""
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(seconds):
                self._refresh()

        thread = threading.Thread(target=follow, name="nearish-follow")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
