"""A batch of queries through `nearish search`, against the library's `search`. Start-up is left out."""

import contextlib
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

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
    queries, index = np.resize(arena.data.queries, (QUERIES, arena.data.dim)), arena.nearish().index
    # Opening is start-up, and varies by more than a batch takes, so the command is handed the open index.
    already_open = mock.patch.object(nearish, "open", lambda _: contextlib.nullcontext(index))
    with tempfile.TemporaryDirectory() as folder, already_open:
        np.save(asked := Path(folder, "queries.npy"), queries)
        for name in OUTPUTS:
            options = ["--threads", 1, *([name] if name == "--json" else ["-o", Path(folder, name)])]
            calls = partial(index.search, queries, 10, threads=1), partial(_command, "search", "index", asked, *options)
            # In turns, so that a change in the machine's speed falls on both.
            library, command = np.min([list(map(_seconds, calls)) for _ in range(arena.rounds)], axis=0)
            figures = {"qps": round(QUERIES / command), "library_qps": round(QUERIES / library)}
            report.check(f"command / library, to {name}", library / command, least=0.7, **figures)
