"""An index after 20 rounds of replacing 10% of its rows, and the cost of adding."""

import pickle
import time

import numpy as np

import nearish
from benchmarks.arena import Arena
from benchmarks.libraries import ADD_BATCH
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab.timing import MODES, by_recall

SETS = ("minilm-384",)
RECALL = 0.95
ROUNDS = 20


def rivals(arena: Arena) -> list[str]:
    return arena.peers(["usearch"])


def run(arena: Arena, report: Report) -> None:
    churn(arena, report)
    growth(arena, report)


def churn(arena: Arena, report: Report) -> None:
    """Rows are removed and added again, as in FreshDiskANN, so that the first build is the fresh one to compare to."""
    data, fresh, rng = arena.data, arena.nearish().index, np.random.default_rng(0)
    churned, largest = pickle.loads(pickle.dumps(fresh)), 0
    began = time.perf_counter()
    for _ in range(ROUNDS):
        rows = rng.choice(len(data.vectors), len(data.vectors) // 10, replace=False)
        churned.remove(rows)
        churned.add(data.vectors[rows], ids=rows)
        largest = max(largest, churned.info()["bytes"])
    report.figures("churn", seconds_a_round=(time.perf_counter() - began) / ROUNDS)
    report.promise("churned, ", data.truth(), churned.search(data.queries, K, recall=RECALL).ids, RECALL)
    searchers = {"churned": by_recall(churned, K), "fresh": by_recall(fresh, K)}
    speeds = race(searchers, data.truth(), [RECALL], arena.rounds)
    report.ratios(speeds, "churned", ["fresh"], dict.fromkeys(MODES, 0.8))
    size = fresh.info()["bytes"]
    report.check("bytes, churned / fresh", churned.info()["bytes"] / size, most=1.3, largest=largest / size)


def one_row_milliseconds(index: nearish.Index, rows: np.ndarray) -> float:
    """The median time to add one of the rows, which are then removed again."""
    ids, seconds = -1 - np.arange(len(rows)), []
    for position in range(len(rows)):
        began = time.perf_counter()
        index.add(rows[position : position + 1], ids=ids[position : position + 1])
        seconds.append(time.perf_counter() - began)
    index.remove(ids)
    return float(np.median(seconds)) * 1000


def growth(arena: Arena, report: Report) -> None:
    data = arena.data
    index = nearish.Index(data.dim, metric=data.metric, queries=data.learn)
    starts = range(0, len(data.vectors), ADD_BATCH)
    seconds, one_row = [], []
    for start in starts:
        batch = data.vectors[start : start + ADD_BATCH]
        began = time.perf_counter()
        index.add(batch, ids=np.arange(start, start + len(batch)))
        seconds.append(time.perf_counter() - began)
        if start in (starts[len(starts) // 10], starts[-1]):
            one_row.append(one_row_milliseconds(index, data.queries[:300]))
    report.figures("batches of 1,000", rows_a_second=len(index) / sum(seconds), longest_s=max(seconds))
    report.promise("grown, ", data.truth(), index.search(data.queries, K, recall=RECALL).ids, RECALL)
    for name in rivals(arena):
        theirs = arena.peer(name)
        report.check(f"adding speed, nearish / {name}", theirs.seconds / sum(seconds), least=2, **theirs.figures)
    report.check("adding one row, median ms", one_row[-1], most=1)
    report.check("adding one row, time with 10 times the rows", one_row[-1] / one_row[0], most=1.5)
