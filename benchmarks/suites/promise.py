"""The recall delivered against the recall asked for, and what asking costs against the best effort."""

from itertools import product

from benchmarks.arena import Arena
from benchmarks.makers import TUNED
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab.timing import MODES, by_effort, by_recall

SETS = TUNED
ASKED = (0.90, 0.95, 0.99)


def run(arena: Arena, report: Report) -> None:
    data, index = arena.data, arena.nearish().index
    indexes = {"": index}
    if data.learn is not None:
        indexes["without sample queries, "] = arena.nearish(learn=False).index
    for (label, checked), k, asked in product(indexes.items(), (1, 10, 100), ASKED):
        report.promise(label, data.truth(k), checked.search(data.queries, k, recall=asked).ids, asked)
    speeds = race({"recall=": by_recall(index, K), "effort=": by_effort(index, K)}, data.truth(), ASKED, arena.rounds)
    report.ratios(speeds, "recall=", ["effort="], dict.fromkeys(MODES, 0.75))
