"""The HTML report: the sections of a comparison, with plots beside the tables."""

from collections.abc import Iterator

import jinja2
import numpy as np

from nearish.lab.compare import plots
from nearish.lab.compare.figures import names
from nearish.lab.compare.pair import SIDES, Facts
from nearish.lab.compare.plots import Plot
from nearish.lab.compare.results import pages_are_alike
from nearish.lab.compare.sections import sections, walk_names
from nearish.terminal import printable

WALK_STYLES = ("a wide", "a wide dashed", "b", "b dashed")  # walks often coincide, so b's lie within a's


def _jaccards(facts: Facts) -> Iterator[Plot]:
    counts, control = {" and ".join(names(facts).values()): facts["overlap"]["histogram"]}, facts["verdict"]["control"]
    counts |= {f"{names(facts)[control['of']]} and its control": control["histogram"]} if control else {}
    x, y = ("Jaccard similarity of a node's two lists", [0, 1]), ("nodes", [0, np.max(list(counts.values()))])
    plot = Plot.spanning("Overlap per node", x, y, whole="y")
    for number, ((label, heights), style) in enumerate(zip(counts.items(), ("a", "control"), strict=False)):
        width = 0.9 / len(heights) / len(counts)
        plot.bars(label, style, (np.arange(len(heights)) + 0.05) / len(heights) + number * width, width, heights)
    yield plot


def _hops(facts: Facts) -> Iterator[Plot]:
    captions = {"first": "The four walks of the first query", "mean": "The four walks, averaged over the queries"}
    for key in list(captions)[: facts["queries"]["count"]]:
        curves = [walk["distance_by_hop"][key] for walk in facts["traversal"]["walks"]]
        x, y = ("hop", [0, max(map(len, curves))]), ("distance of the node expanded", np.concatenate(curves))
        plot = Plot.spanning(captions[key], x, y, whole="x")
        for label, style, curve in zip(walk_names(facts), WALK_STYLES, curves, strict=True):
            plot.line(label, style, np.arange(len(curve)), curve)
        yield plot


def _work(facts: Facts, sides: list[Facts], pages: bool = True) -> Iterator[Plot]:
    for measure, what in [("evaluated", "Candidates evaluated"), *[("page_reads", "Pages read")] * pages]:
        work = [side["by_query"][measure] for side in sides]
        x, y = ((name, work) for name in names(facts).values())
        plot = Plot.spanning(f"{what} per query", x, y, whole="xy")
        plot.line("equal work", "control", plot.x.span, plot.y.span)
        plot.dots("a query", "a", *work)
        yield plot


def _drawn(facts: Facts) -> dict[str, list[Plot]]:
    """The plots of each section."""
    if not facts["traversal"]:
        return {"results": list(_work(facts, [facts["results"][side] for side in SIDES], pages_are_alike(facts)))}
    walks = facts["traversal"]["walks"]
    judged = [walks[0], walks[2 if facts["starts"][1]["of"] == "arbitrary" else 3]]  # each from its own start
    return {"verdict": list(_work(facts, judged)), "overlap": list(_jaccards(facts)), "traversal": list(_hops(facts))}


def page(facts: Facts) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(str(value)),  # or a control character in an id could reorder the text near it
        trim_blocks=True,
        lstrip_blocks=True,
    )
    ordered = sorted(sections(facts), key=lambda section: section.key != "verdict")  # the answer comes first
    return templates.get_template("report.html").render(
        names=names(facts), sections=ordered, plots=_drawn(facts), box=plots
    )
