"""The charts of `nearish bench`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearish.extras import require
from nearish.lab.bench import RECALLS, Curve, Scaling
from nearish.lab.timing import frontier

FORMATS = (".png", ".svg", ".pdf")
RECALL_TICKS = (0.8, *RECALLS)
MARKERS = "osD^vP*Xh<"  # so that the lines differ without colour too


def new_figure() -> Any:
    return require("matplotlib.figure", extra="plot", purpose="--plot").Figure((10, 4.5), 130, layout="constrained")


def _log_labels(axis: Any) -> None:
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")
    axis.get_major_locator().set_params(subs=(1, 3))


def _nines(recall: Any) -> Any:
    """An axis on which each further nine takes the same width."""
    return -np.log10(1 - np.asarray(recall))


def pareto(figure: Any, curves: Sequence[Curve], k: int, title: str) -> None:
    """Queries a second against recall. Markers are measurements; a line's ends are interpolated."""
    low, high = RECALL_TICKS[0], RECALL_TICKS[-1]
    panels = figure.subplots(1, 2, sharey=True)
    for panel, mode, heading in zip(panels, ("single", "batch"), ("One query a call", "In a batch"), strict=True):
        for number, curve in enumerate(curves):
            measured = [recall for recall, _ in frontier(curve.pairs(mode)) if low <= recall <= high]
            recalls = np.union1d([low, high], measured)
            speeds = [curve.speed(mode, recall) or np.nan for recall in recalls]
            marked = np.isin(recalls, measured).tolist()
            marker = MARKERS[number % len(MARKERS)]
            panel.plot(_nines(recalls), speeds, marker=marker, markevery=marked, markersize=4, label=curve.kind)
        panel.set_xticks(_nines(RECALL_TICKS), map(str, RECALL_TICKS))
        panel.set(title=heading, xlabel=f"recall@{k}", yscale="log")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("queries a second, one thread")
    _log_labels(panels[0].yaxis)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(title, parse_math=False)


def growth(figure: Any, scaling: Scaling, title: str) -> None:
    """Time a query against count, beside what memory bandwidth allows a full scan."""
    panel = figure.subplots()
    for number, (kind, seconds) in enumerate(scaling.seconds.items()):
        label = "exact (a full scan)" if kind == "exact" else f"{kind} at recall {scaling.recall}"
        panel.loglog(scaling.counts, np.multiply(seconds, 1e6), marker=MARKERS[number % len(MARKERS)], label=label)
    for style, (name, seconds) in zip(("--", ":"), scaling.bounds.items(), strict=True):
        label = f"reading every row as {name}\nat {scaling.bandwidth / 1e9:.1f} GB/s"
        panel.loglog(scaling.counts, np.multiply(seconds, 1e6), style, color="grey", label=label)
    panel.set(xlabel="vectors", ylabel="microseconds a query, one thread")
    panel.grid(alpha=0.3)
    _log_labels(panel.xaxis)
    _log_labels(panel.yaxis)
    figure.legend(loc="outside right center", frameon=False)
    figure.suptitle(title, parse_math=False)
