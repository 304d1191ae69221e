"""`nearish bench`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import nearish
from nearish.cli import output
from nearish.cli.infiles import metric_of, read_queries, source_of
from nearish.cli.options import (
    AsJson,
    Encoding,
    IdColumn,
    K,
    Kinds,
    Metric,
    NoId,
    SkipNull,
    VectorColumn,
    VectorFile,
    check_output,
    known_kinds,
)
from nearish.jobs import Job
from nearish.lab import bench as lab
from nearish.lab import plots
from nearish.lab.timing import MODES
from nearish.progress import bars
from nearish.storage.exports import exporting

SCALING_RECALL = 0.95


def bench(
    vectors: VectorFile,
    metric: Metric = None,
    kinds: Kinds = None,
    queries: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Queries. Default: HDF5's `test`, or rows held out.")
    ] = None,
    k: K = 10,
    scaling: Annotated[bool, typer.Option("--scaling", help="Time a query against the count instead.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the curves: .png, .svg or .pdf.")] = None,
    as_json: AsJson = False,
    vector: VectorColumn = None,
    id: IdColumn = None,
    no_id: NoId = False,
    skip_null: SkipNull = False,
    encoding: Encoding = None,
) -> None:
    """Compare the kinds on your own vectors: speed at each recall, build time and size."""
    chosen = known_kinds(kinds) or (["auto"] if scaling else list(nearish.KINDS))
    if plot:
        check_output(plot, "--plot", vectors, queries, endings=plots.FORMATS)
    figure = plots.new_figure() if plot else None  # a missing Matplotlib is reported before the work
    source = source_of(vectors, vector, id, no_id, skip_null=skip_null, encoding=encoding)
    asked = read_queries(queries, vector, encoding) if queries else None
    workload = lab.Workload.of(source, metric_of(source, metric), asked)
    count, dim = workload.vectors.shape
    title = output.printable(f"{vectors.name}: {count:,} × {dim}, {workload.metric}, {len(workload.queries):,} queries")
    facts = {"count": count, "dim": dim, "metric": workload.metric, "queries": len(workload.queries), "k": k}

    with bars() as progress:
        job = Job(progress=progress)
        nearish.warmup(chosen, progress=progress)  # or the build times would include it
        if scaling:
            growth = lab.scaling(workload, list(dict.fromkeys([*chosen, "exact"])), k, SCALING_RECALL, job)
        else:
            truth = workload.truth(k, job)
            curves = [lab.curve(workload, truth, kind, job) for kind in chosen]

    if as_json:
        output.say(output.to_json(facts | (asdict(growth) if scaling else {"kinds": list(map(_facts, curves))})))
    elif scaling:
        _print_scaling(growth, title)
    else:
        _print_curves(curves, k, title)
    if plot and figure:
        if scaling:
            plots.growth(figure, growth, title)
        else:
            plots.pareto(figure, curves, k, title)
        with exporting(plot) as file:
            figure.savefig(file, format=plot.suffix[1:].lower())


def _facts(curve: lab.Curve) -> dict[str, Any]:
    speeds = {mode: {str(recall): curve.speed(mode, recall) for recall in lab.RECALLS} for mode in MODES}
    return asdict(curve) | speeds


def _print_curves(curves: list[lab.Curve], k: int, title: str) -> None:
    output.say(title)
    output.say(f"Queries a second on one thread at each recall@{k}; a dash where no effort reached it.")
    output.say("Sizes are bytes a vector.")
    output.say()
    rows = []
    for curve in curves:
        built = [f"{curve.build_seconds:.1f} s", f"{curve.bytes_a_vector:,.0f}", f"{curve.memory_a_vector:,.0f}"]
        for mode in MODES:
            speeds = [f"{speed:,.0f}" if (speed := curve.speed(mode, recall)) else "-" for recall in lab.RECALLS]
            rows.append([curve.kind, mode, *speeds, *(built if mode == MODES[0] else ("", "", ""))])
    headings = ["kind", "calls", *map(str, lab.RECALLS), "build", "file", "memory"]
    output.table(headings, rows, right=range(2, len(headings)))


def _print_scaling(growth: lab.Scaling, title: str) -> None:
    output.say(title)
    output.say(f"Microseconds a query on one thread, at recall {growth.recall}.")
    output.say(f"A bound is the time to read every row from memory, at the {output.size(growth.bandwidth)}/s measured.")
    output.say()
    columns = growth.seconds | {f"{name} bound": seconds for name, seconds in growth.bounds.items()}
    rows = [
        [f"{count:,}", *(f"{each * 1e6:,.1f}" for each in seconds)]
        for count, *seconds in zip(growth.counts, *columns.values(), strict=True)
    ]
    output.table(["vectors", *columns], rows, right=range(len(columns) + 1))
