"""A batch of queries through `nearish search`, against the library's `search`. Start-up is left out."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nearish
from benchmarks.arena import Arena
from benchmarks.report import Report
from nearish.cli import main

SETS = ("minilm-384",)
QUERIES = 20_000
OUTPUTS = ("hits.parquet", "hits.csv", "hits.jsonl", "hits.ivecs", "--json")


def _seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _command(*arguments: object) -> None:
    with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(nowhere):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stopped:
            if stopped.code:
                raise


def run(arena: Arena, report: Report) -> None:
    queries = np.resize(arena.data.queries, (QUERIES, arena.data.dim))
    with tempfile.TemporaryDirectory() as folder:
        saved, many, one = (Path(folder, name) for name in ("index.nearish", "many.npy", "one.npy"))
        arena.nearish().index.save(saved)
        np.save(many, queries)
        np.save(one, queries[:1])
        with nearish.open(saved) as index:
            for name in OUTPUTS:
                options = ["--threads", 1, *([name] if name == "--json" else ["-o", Path(folder, name)])]
                calls = [partial(index.search, queries, 10, threads=1)]
                calls += [partial(_command, "search", saved, each, *options) for each in (one, many)]
                # In turns, so that a change in the machine's speed falls on all three.
                library, start_up, batch = np.min([list(map(_seconds, calls)) for _ in range(arena.rounds)], axis=0)
                figures = {"qps": round(QUERIES / (batch - start_up)), "library_qps": round(QUERIES / library)}
                report.check(f"command / library, to {name}", library / (batch - start_up), least=0.7, **figures)
