"""One search over loopback HTTP, alone and beside large batches, and a batch's speed against the library's."""

import base64
import json
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import nearish
from benchmarks.arena import Arena
from benchmarks.report import Report
from benchmarks.server import Server, post, send, serving

SETS = ("minilm-384",)
SEARCHES = 5000
BATCH = 2000


def milliseconds(server: Server, path: str, bodies: Sequence[bytes], count: int = SEARCHES) -> dict[str, float]:
    """From sending an encoded body to having its answer decoded, by Python's `http.client` on one connection."""
    times = []
    with server.connect() as connection:
        for at in range(-100, count):  # the first hundred warm it up
            began = time.perf_counter()
            post(connection, path, bodies[at % len(bodies)])
            times.append(1000 * (time.perf_counter() - began))
    return dict(zip(("p50", "p99", "max"), np.percentile(times[100:], (50, 99, 100)).tolist(), strict=True))


def best_seconds(call: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def send_until(stop: threading.Event, server: Server, path: str, body: bytes) -> None:
    with server.connect() as connection:
        while not stop.is_set():
            send(connection, path, body)  # decoding would hold up the thread that is being timed


def measure(index: nearish.Index, server: Server, queries: np.ndarray, rounds: int, report: Report) -> None:
    singles = {
        "JSON": ("/search", [json.dumps({"vector": query.tolist()}).encode() for query in queries]),
        "raw": ("/search/raw", [query.tobytes() for query in queries]),
    }
    for name, request in singles.items():
        times = milliseconds(server, *request)
        report.check(f"one search, {name}, p50 ms", times["p50"], most=1)
        report.check(f"one search, {name}, p99 ms", times["p99"], most=3)

    batch = queries[np.arange(BATCH) % len(queries)]
    batches = {
        "JSON": ("/search", json.dumps({"vectors": batch.tolist()}).encode()),
        "base64": ("/search", json.dumps({"vectors": base64.b64encode(batch).decode()}).encode()),
        "raw": (f"/search/raw?count={BATCH}", batch.tobytes()),
    }
    library = best_seconds(partial(index.search, batch), rounds)
    report.figures("batch, library", qps=BATCH / library)
    with server.connect() as connection:
        for name, request in batches.items():
            seconds = best_seconds(partial(post, connection, *request), rounds)
            report.figures(f"batch, {name}", qps=BATCH / seconds, share_of_library=library / seconds)

    for name in ("JSON", "raw"):
        with ThreadPoolExecutor(1) as pool:
            stop = threading.Event()
            sender = pool.submit(send_until, stop, server, *batches[name])
            try:
                times = milliseconds(server, *singles["JSON"], SEARCHES // 5)
            finally:
                stop.set()
            sender.result()
        report.figures(f"one search beside {name} batches, ms", **times)


def run(arena: Arena, report: Report) -> None:
    index = arena.nearish().index
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "served.nearish")
        index.save(path)
        with serving(path) as server:
            measure(index, server, arena.data.queries, arena.rounds, report)
