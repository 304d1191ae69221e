"""Long work in short chunks on one thread pool, which gives progress reports and a prompt Ctrl-C."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache

from nearish.errors import InputError

Progress = Callable[[str, int, int], None]
"""Called on the caller's thread with a stage's name, the work done in it, and its total."""

CHUNK_SECONDS = 0.05  # long enough to hide the hand-over, short enough to stop promptly


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(32, cores()), thread_name_prefix="nearish")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


@dataclass(frozen=True)
class Job:
    """How one call may use the machine (`threads=None` is every core), and whom it tells of its progress."""

    threads: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and not (hasattr(self.threads, "__index__") and self.threads >= 1):
            raise InputError(f"threads must be a positive integer, or None for every core; got {self.threads!r}")

    def report(self, stage: str, done: int, total: int) -> None:
        if self.progress and stage:
            self.progress(stage, done, total)

    def run(self, work: Callable[[int, int], object], count: int, stage: str = "", least: int = 16) -> None:
        """Call `work(start, stop)` over `range(count)`, in chunks of `least` or more items.

        Chunks are sized by the clock, so results must not depend on where they are cut.
        """
        if count <= least:
            if count:
                work(0, count)
                self.report(stage, count, count)
            return
        threads = min(self.threads or cores(), -(-count // least))
        lock, taken = threading.Lock(), 0

        def take(size: int) -> tuple[int, int]:
            nonlocal taken
            with lock:
                start = taken
                share = (count - start) // (2 * threads - 1)  # smaller towards the end, so that all finish together
                taken = min(count, start + max(least, min(size, share)))
                return start, taken

        def drain(reporting: bool) -> None:
            nonlocal taken
            start, stop = take(least)
            try:
                while start < stop:
                    began = time.perf_counter()
                    work(start, stop)
                    growth = min(16.0, CHUNK_SECONDS / (time.perf_counter() - began + 1e-9))
                    if reporting:
                        self.report(stage, stop, count)
                    start, stop = take(int((stop - start) * growth))
            finally:
                with lock:
                    taken = count  # after an error, the other threads stop too

        helpers: list[Future[None]] = []
        try:
            with contextlib.suppress(RuntimeError):  # once the main thread has ended the pool is closed; go on alone
                for _ in range(threads - 1):
                    helpers.append(_pool().submit(drain, False))
            drain(True)
        finally:
            with lock:
                taken = count
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)  # they write to the caller's buffers
        for helper in started:
            helper.result()
        self.report(stage, count, count)
