"""Plots queries a second against recall, for nearish and the other libraries, beside the results file."""

from threadpoolctl import threadpool_limits

from benchmarks.arena import Arena
from benchmarks.report import Report
from benchmarks.sets import K
from nearish.lab import plots
from nearish.lab.bench import Curve, sweep
from nearish.lab.timing import by_effort

SETS = ("minilm-384",)
USUAL = ("symqg-32", "faiss-hnsw-32", "faiss-ivfpq-fine", "usearch")


def rivals(arena: Arena) -> list[str]:
    return list(USUAL if arena.chosen_peers is None else arena.chosen_peers)


def run(arena: Arena, report: Report) -> None:
    searchers = {"nearish": by_effort(arena.nearish().index, K)} | {
        name: arena.searcher(name) for name in rivals(arena)
    }
    with threadpool_limits(1):
        curves = [Curve(name, 0, 0, 0, sweep(each, arena.data.truth())) for name, each in searchers.items()]
    plots.pareto(figure := plots.new_figure(), curves, K, f"{arena.data.name}: {len(arena.data.vectors):,} vectors")
    figure.savefig(path := report.path.with_name(f"curves-{arena.data.name}.png"))
    report.figures("plot", path=str(path))
