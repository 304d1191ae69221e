"""The first use on a machine, and a new process's time to open 100,000 vectors and answer."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nearish
from benchmarks.arena import Arena
from benchmarks.report import Report

SETS = ("minilm-384",)
FIRST_USE = """
import sys, numpy, nearish
vectors = numpy.load(sys.argv[1])
index = nearish.build(vectors, metric=sys.argv[2], kind=sys.argv[3])
index.search(vectors[0]), index.search(vectors[:100])
"""
OPEN_AND_ANSWER = """
import sys, numpy, nearish
nearish.open(sys.argv[1]).search(numpy.load(sys.argv[2]))
"""


def process(code: str, *arguments: object, **environment: str) -> tuple[float, str]:
    """The seconds that a new Python takes, from its start to its exit, and its standard error."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    usual = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began = time.perf_counter()
    done = subprocess.run(command, env=usual | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began, done.stderr


def run(arena: Arena, report: Report) -> None:
    data = arena.data
    index = nearish.build(data.vectors[:100_000], metric=data.metric, queries=data.learn)
    kind = index.info()["kind"]
    with tempfile.TemporaryDirectory() as folder:
        vectors, query, saved = (Path(folder, name) for name in ("vectors.npy", "query.npy", "index.nearish"))
        np.save(vectors, data.vectors[:5000])
        np.save(query, data.queries[0])
        index.save(saved)
        cache = {"NEARISH_CACHE_DIR": str(Path(folder, "cache"))}

        (cold, notice), (warm, _) = (process(FIRST_USE, vectors, data.metric, kind, **cache) for _ in range(2))
        report.check("first use, seconds", cold, most=30, compiling_s=cold - warm, kind=kind)
        report.check("notices that it is compiling", notice.lower().count("compiling"), least=1)
        seconds = [process(OPEN_AND_ANSWER, saved, query, **cache)[0] for _ in range(5)]
        what = f"import, open {len(index):,} vectors and answer, median seconds"
        report.check(what, statistics.median(seconds), most=1, first=seconds[0], best=min(seconds))
