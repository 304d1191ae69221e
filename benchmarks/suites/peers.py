"""Speed at recall 0.95 and 0.99, and build time, against the best other library."""

from functools import partial
from timeit import timeit

import numpy as np

from benchmarks.arena import Arena, build
from benchmarks.makers import TUNED
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab.timing import MODES, by_either, by_recall

SETS = TUNED
# LoRANN takes minutes to compile, so it runs only when it is named and installed (`uv run --with lorann`).
USUAL = (
    *("symqg-32", "symqg-64", "symqg-32-int8", "symqg-64-int8", "rabitq-ivf"),
    *("scann", "faiss-hnsw-16", "faiss-hnsw-32", "faiss-ivfpq", "usearch"),
)


def rivals(arena: Arena) -> list[str]:
    return list(USUAL if arena.chosen_peers is None else arena.chosen_peers)


def run(arena: Arena, report: Report) -> None:
    ours, names = arena.nearish(), rivals(arena)
    extras = {name: build(name, partial(extra, arena.data)) for name, extra in arena.extras.items()}
    extras = {name: built for name, built in extras.items() if built.index is not None}
    # The first is interpolated to the exact recall as the peers are. The second is what a user gets.
    own = {"nearish": by_either(ours.index, K), "nearish recall=": by_recall(ours.index, K)}
    searchers = own | {name: built.index for name, built in extras.items()}
    searchers |= {name: arena.searcher(name) for name in names}
    speeds = race(searchers, arena.data.truth(), (0.95, 0.99), arena.rounds, field=names)

    info = ours.index.info()
    for name in own:
        report.speeds(name, speeds[name], **ours.figures, kind=info["kind"], options=info["options"])
    for name, built in (extras | {name: arena.peer(name) for name in names}).items():
        report.speeds(name, speeds[name], **built.figures)
    report.ratios(speeds, "nearish", names, dict.fromkeys(MODES, 2))
    report.ratios(speeds, "nearish recall=", names, dict.fromkeys(MODES, 1))
    queries = np.tile(arena.data.queries, (4, 1))
    calls = [partial(ours.index.search, queries, threads=threads) for threads in (1, 2)]
    one, two = np.min([[timeit(call, number=1) for call in calls] for _ in range(2 * arena.rounds)], axis=0)
    report.check("two threads over one", one / two, least=1.8)
    for name in extras:
        report.ratios(speeds, "nearish", [name], dict.fromkeys(MODES, 0.9))
    if "symqg-32" in names and arena.data.metric != "dot":
        theirs = arena.peer("symqg-32")
        report.check("build speed, nearish / symqg-32", theirs.seconds / ours.seconds, least=2, cached=theirs.cached)
        if arena.cache_folder:  # it keeps in memory what it saves
            size = (arena.cache_folder / arena.data.name / "symqg-32" / "index").stat().st_size
            report.check("memory, nearish / symqg-32", info["memory_bytes"] / size, most=1)
