"""The kind that `auto` picks against the best of the others, at recall 0.95."""

import nearish
from benchmarks.arena import Arena
from benchmarks.makers import TUNED
from benchmarks.race import race
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab.timing import MODES, by_either

SETS = TUNED


def run(arena: Arena, report: Report) -> None:
    info = arena.nearish().index.info()
    report.figures("auto", kind=info["kind"], why=info["why"])
    others = arena.chosen_kinds or [kind for kind in nearish.KINDS if kind != info["kind"]]
    built = {kind: arena.nearish(kind) for kind in ("auto", *others)}
    searchers = {kind: by_either(each.index, K) for kind, each in built.items()}
    speeds = race(searchers, arena.data.truth(), [0.95], arena.rounds, field=others)
    for kind, each in built.items():
        report.speeds(kind, speeds[kind], **each.figures, bytes_a_vector=each.index.info()["bytes"] / len(each.index))
    report.ratios(speeds, "auto", others, dict.fromkeys(MODES, 0.85))
