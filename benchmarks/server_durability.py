"""Kill a server under concurrent writes, and check that no acknowledged write is lost and none shows by half.

python -m benchmarks.server_durability [--kills 100] [--kind graph]
"""

import argparse
import http.client
import json
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import nearish
from benchmarks.durability import DIM, Items, contents
from benchmarks.server import Server, post, serving

CLIENTS = 4
WRITES = 100  # a kill comes a moment after up to this many
IDS = 1000  # of each client. No two share one, so the order in which their writes landed does not matter.


class Client:
    """Writes one request after another, and knows what its ids must hold."""

    def __init__(self, number: int, items: Items) -> None:
        self.ids = range(number * IDS, (number + 1) * IDS)
        self.rng, self.step = np.random.default_rng(number), 0
        self.acknowledged = self.attempted = self.own(items)

    def own(self, items: Items) -> Items:
        return {each: item for each, item in items.items() if each in self.ids}

    def write(self, connection: http.client.HTTPConnection) -> None:
        self.step += 1
        path = str(self.rng.choice(["/upsert", "/upsert/raw", "/remove"]))
        ids = self.rng.choice(self.ids, self.rng.integers(1, 40), replace=False).tolist()
        vectors, attributes = self.rng.standard_normal((len(ids), DIM), np.float32), {"step": self.step}
        self.attempted = {each: item for each, item in self.acknowledged.items() if each not in ids}
        if path != "/remove":
            self.attempted |= {each: (vector.tobytes(), self.step) for each, vector in zip(ids, vectors, strict=True)}
        if path == "/remove":
            post(connection, path, {"ids": ids})
        elif path == "/upsert":
            post(connection, path, {"ids": ids, "vectors": vectors.tolist(), "attributes": attributes})
        else:
            post(
                connection, f"{path}?{urlencode({'ids': ids, 'attributes': json.dumps(attributes)})}", vectors.tobytes()
            )
        self.acknowledged = self.attempted

    def write_until_killed(self, server: Server, progress: threading.Semaphore) -> int:
        """The number of writes that were acknowledged."""
        count = 0
        try:
            with server.connect() as connection:
                while True:
                    self.write(connection)
                    count += 1
                    progress.release()
        except (OSError, http.client.HTTPException):
            return count
        finally:
            progress.release(WRITES)  # so that nobody waits for a client that has failed

    def check(self, items: Items) -> bool:
        """Whether the write that had no answer got through."""
        found, before = self.own(items), self.acknowledged
        assert found in (before, self.attempted), "the file holds neither the acknowledged writes, nor one more"
        self.acknowledged = self.attempted = found
        return found != before


def run(folder: Path, kills: int, kind: str, count: int = 3000) -> Counter[str]:
    """Raises AssertionError at the first fault. Otherwise, counts what happened."""
    path, rng, tally = folder / "killed.nearish", random.Random(0), Counter[str]()
    vectors = np.random.default_rng(0).standard_normal((count, DIM), np.float32)
    nearish.build(vectors, metric="euclidean", kind=kind, attributes={"step": 0}, path=path).close()
    items = {each: (vector.tobytes(), 0) for each, vector in enumerate(vectors)}
    clients = [Client(number, items) for number in range(CLIENTS)]
    for _ in range(kills):
        progress = threading.Semaphore(0)
        with ThreadPoolExecutor(CLIENTS) as pool, serving(path, "--write") as server:
            counts = [pool.submit(client.write_until_killed, server, progress) for client in clients]
            for _ in range(rng.randint(1, WRITES)):
                progress.acquire()
            time.sleep(rng.uniform(0, 0.02))
            assert server.process.poll() is None, "the server failed before it was killed"
        tally["acknowledged writes"] += sum(each.result() for each in counts)
        items = contents(path)
        tally["writes that were safe but not yet acknowledged"] += sum(client.check(items) for client in clients)
        tally["kills"] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--kind", choices=nearish.KINDS, default="graph")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for what, count in run(Path(folder), arguments.kills, arguments.kind).items():
            print(f"{count:8,} {what}")
    print("No acknowledged write was lost, and none showed by half.")


if __name__ == "__main__":
    main()
