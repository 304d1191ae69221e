"""Kill a writer at random moments, and check that no write that returned is lost and none shows by half.

python -m benchmarks.durability [--kills 200] [--kind graph]
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import nearish

DIM = 32
BATCH = 40
IDS = 20_000  # upserts and removals draw from these, so they meet both present and absent items

Items = dict[int, tuple[bytes, int]]
"""Each id's vector, and the step that last set its attribute."""


def draw(step: int) -> tuple[str, np.ndarray, np.ndarray]:
    """The write with this number, which the writer and its checker both work out."""
    rng = np.random.default_rng(step)
    action = str(rng.choice(["add", "upsert", "upsert", "update", "remove"]))
    count = int(rng.integers(1, BATCH))
    ids = IDS + step * BATCH + np.arange(count) if action == "add" else rng.choice(IDS, count, replace=False)
    return action, ids, rng.standard_normal((count, DIM), np.float32)


def write_for_ever(path: Path, first: int) -> None:
    """Print each step's number once its write has returned."""
    index = nearish.open(path, write=True)
    for step in itertools.count(first):
        action, ids, vectors = draw(step)
        if action == "remove":
            index.remove(ids)
        elif action == "update":
            index.update([each for each in ids if each in index], {"step": step})
        else:
            getattr(index, action)(vectors, ids, {"step": step})
        print(step, flush=True)
        if step % 50 == 0:
            index.save(path)  # a fold, far more often than the log's size would call for


def apply(items: Items, step: int) -> None:
    action, ids, vectors = draw(step)
    for each, vector in zip(ids.tolist(), vectors, strict=True):
        if action == "remove":
            items.pop(each, None)
        elif action != "update":
            items[each] = vector.tobytes(), step
        elif each in items:
            items[each] = items[each][0], step


def contents(path: Path) -> Items:
    nearish.verify(path)
    with nearish.open(path) as index:
        table = index.items().to_pydict()
        vectors = map(np.ndarray.tobytes, index.get(table["id"]))
        return dict(zip(table["id"], zip(vectors, table["step"], strict=True), strict=True))


def kill_a_writer(path: Path, first: int, delay: float) -> int:
    """The first step that did not return."""
    command = [sys.executable, __file__, "--write", str(path), str(first)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            assert writer.stdout.readline(), "the writer failed before its first write"
            time.sleep(delay)
            assert writer.poll() is None, "the writer failed before it was killed"
        finally:
            writer.kill()
        return first + 1 + writer.stdout.read().count(b"\n")


def run(folder: Path, kills: int, kind: str, count: int = 5000) -> Counter[str]:
    """Raises AssertionError at the first fault. Otherwise, counts what happened."""
    path, rng, tally, step = folder / "killed.nearish", random.Random(0), Counter[str](), 1
    vectors = np.random.default_rng(0).standard_normal((count, DIM), np.float32)
    nearish.build(vectors, metric="euclidean", kind=kind, attributes={"step": 0}, path=path).close()
    items = {each: (vector.tobytes(), 0) for each, vector in enumerate(vectors)}
    for _ in range(kills):
        unreturned = kill_a_writer(path, step, rng.uniform(0, 0.3))
        for returned in range(step, unreturned):
            apply(items, returned)
        tally["writes that returned"] += unreturned - step
        tally["kills while a file was being replaced"] += any(folder.glob("*-tmp"))
        step, found = unreturned, contents(path)
        if found != items:  # the write under way may have got through, but only whole
            apply(items, step)
            assert found == items, f"the file holds neither the {step - 1} writes that returned, nor one more"
            tally["kills after a write was safe but before it returned"] += 1
            step += 1
        tally["kills"] += 1
    nearish.open(path, write=True).close()
    assert contents(path) == items, "folding the log changed the contents"
    assert list(folder.iterdir()) == [path], "a clean close left more than one file"
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--kind", choices=nearish.KINDS, default="graph")
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        write_for_ever(Path(arguments.write[0]), int(arguments.write[1]))
    with tempfile.TemporaryDirectory() as folder:
        for what, count in run(Path(folder), arguments.kills, arguments.kind).items():
            print(f"{count:8,} {what}")
    print("No write that returned was lost, and none showed by half.")


if __name__ == "__main__":
    main()
