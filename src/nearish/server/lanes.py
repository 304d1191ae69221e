"""Bounded queues with threads of their own. Slow requests fill only their lane, and a full lane refuses at once."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from threading import Thread

from nearish.jobs import cores
from nearish.server.limits import Limits, Refusal

LARGEST_BODIES = 8  # a lane holds the bytes of this many


def _settle(answer: asyncio.Future[bytes], outcome: bytes | Exception) -> None:
    if answer.cancelled():
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)


def _perform(work: Callable[[], bytes], answer: asyncio.Future[bytes]) -> None:
    if answer.cancelled():
        return
    try:
        outcome: bytes | Exception = work()
    except Exception as error:
        outcome = error
    with contextlib.suppress(RuntimeError):  # the loop has stopped, so nobody waits
        answer.get_loop().call_soon_threadsafe(_settle, answer, outcome)
    del answer, outcome  # an error's traceback holds this frame, and the cycle would keep the body until a collection


class Lane:
    """Only the event loop's thread uses one, so its counts need no lock."""

    def __init__(self, name: str, threads: int, places: int, room: int) -> None:
        self.name, self.held = name, 0
        self._places, self._room = places, room
        self._waiting: SimpleQueue[tuple[Callable[[], bytes], asyncio.Future[bytes]] | None] = SimpleQueue()
        self._threads = [Thread(target=self._serve, name=f"nearish-{name}", daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    @contextlib.contextmanager
    def place(self, size: int) -> Iterator[None]:
        """Hold a place for a request with a body of this size."""
        if self.held >= self._places or size > self._room:
            raise Refusal(503, f"the server is overloaded with {self.name} requests and did not run this; try again")
        self.held += 1
        self._room -= size
        try:
            yield
        finally:
            self.held -= 1
            self._room += size

    def run(self, work: Callable[[], bytes]) -> asyncio.Future[bytes]:
        """As `run_in_executor`, without its second future and its locks."""
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting.put((work, answer))
        return answer

    def _serve(self) -> None:
        while job := self._waiting.get():
            _perform(*job)
            del job  # or an idle thread would keep the last body and answer

    def close(self) -> None:
        for _ in self._threads:
            self._waiting.put(None)


class Lanes:
    def __init__(self, limits: Limits) -> None:
        room = LARGEST_BODIES * limits.body_bytes
        self.quick = Lane("quick", cores() + 2, limits.queue, room)  # spare threads, for filters that turn out slow
        self.bulk = Lane("bulk", 2, -(-limits.queue // 4), room)  # a batch takes every core; the second one decodes
        self.write = Lane("write", 1, limits.queue, room)

    def __iter__(self) -> Iterator[Lane]:
        return iter((self.quick, self.bulk, self.write))

    def close(self) -> None:
        for lane in self:
            lane.close()
