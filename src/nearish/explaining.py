"""`Index.explain`: the engine's traced searches, in the users' ids and in words."""

from typing import Any

import numpy as np

from nearish.engine.misses import Lost, misses
from nearish.engine.pages import count_pages
from nearish.engine.topology import stand_ins
from nearish.engine.tracing import Attempt, Traced, Tracer
from nearish.errors import InputError
from nearish.graphs import graph_structure
from nearish.jobs import Job
from nearish.kernels.pages import PAGE
from nearish.kernels.query import HARD, SETTLED
from nearish.searches import Filters, start_row
from nearish.state import State
from nearish.trace import Miss, Step, Trace

WHY = {
    "misjudged": "it was a candidate, but the estimate of its distance ruled it out",
    "list_not_probed": "its list was not among those probed",
    "bucket_not_probed": "none of its buckets was probed",
    "signature_too_far": "its signature disagrees with the query's in more bits than the effort allows",
    "no_edge_in": "no edge leads to it",
    "unreachable": "no chain of edges leads to it from the start",
    "not_reached": "the walk stopped before it expanded any node with an edge to it",
}


def explain(
    filters: Filters,
    k: int,
    recall: float | None,
    effort: float | None,
    start: Any,
    with_misses: bool,
    threads: int | None,
) -> list[Trace]:
    state, job = filters.state, Job(threads)
    snapshot = state.snapshot
    snapshot.check_queries(np.atleast_2d(filters.queries))
    node = None if start is None else _start_node(state, start)
    traces: dict[int, Trace] = {}
    for members, asked, only, without in filters.groups():
        tracer = Tracer(snapshot, k, recall, effort, node, only, without)
        found = [tracer.trace(query, number) for number, query in enumerate(asked)]
        if not with_misses:
            traces |= {query: _trace(state, traced, None, 0) for query, traced in zip(members, found, strict=True)}
            continue
        rows, distances = snapshot.search(asked, k, exact=True, threads=job.threads, only=only, without=without)
        each = zip(members, found, misses(tracer, asked, found, rows, distances), (rows >= 0).sum(axis=1), strict=True)
        traces |= {query: _trace(state, traced, lost, int(wanted)) for query, traced, lost, wanted in each}
    return [traces[query] for query in range(len(traces))]


def _start_node(state: State, start: Any) -> int:
    structure = graph_structure(state.snapshot, "start")
    row = start_row(state.catalog, start)
    if row >= structure.count:
        raise InputError(f"the item {start!r:.80} was added too lately to be in the graph; start at another")
    return int(stand_ins(structure, np.array([row]))[0])


def _step(attempt: Attempt, last: bool) -> Step:
    if attempt.verdict == SETTLED:
        outcome = "answered"
    elif attempt.verdict == HARD:
        outcome = "the query is harder than most, so it was tried again with more effort"
    elif not last:
        outcome = "its answer could not be trusted, so a scan took over"
    elif len(attempt.visit.path):
        outcome = "it ran out of edges before it had k hits, where a search goes on to scan"
    else:
        outcome = "answered"  # with all that the filters leave
    seen = attempt.visit
    return Step(seen.method, len(seen.path), seen.evaluated + attempt.tail, attempt.scored, outcome)


def _miss(state: State, lost: Lost) -> Miss:
    own, nearest = state.catalog.ids_of(np.array([lost.row, lost.nearest if lost.sources else lost.row])).tolist()
    why = WHY[lost.reason]
    if lost.reason == "not_reached":
        why += f" ({lost.sources:,} in all; the nearest to the query is {nearest!r}, at {lost.nearest_distance:.4g})"
    return Miss(own, lost.rank, lost.distance, lost.reason, why)


def _trace(state: State, traced: Traced, lost: list[Lost] | None, wanted: int) -> Trace:
    attempts, catalog = traced.attempts, state.catalog
    steps = [_step(attempt, attempt is attempts[-1]) for attempt in attempts]
    reads = [read for attempt in attempts for read in attempt.visit.reads]
    path, evaluated = np.concatenate([each.visit.path for each in attempts]), sum(step.evaluated for step in steps)
    paged = state.snapshot.store.paged
    from_file, cached = (sum(attempt.pages[at] for attempt in attempts) for at in (0, 1))
    return Trace(
        hits=state.hits(traced.rows, traced.distances),
        steps=steps,
        path=catalog.ids_of(path),
        path_distances=np.concatenate([attempt.path_distances for attempt in attempts]),
        expanded=len(path),
        evaluated=evaluated,
        scored=sum(step.scored for step in steps),
        missing=sum(attempt.visit.missing for attempt in attempts),
        page_reads=from_file if paged else count_pages(reads),
        bytes_read=from_file * PAGE if paged else sum(read.size for read in reads),
        cached_pages=cached,
        candidate_fraction=min(1.0, evaluated / max(1, state.snapshot.live)),
        recall=None if lost is None else (wanted - len(lost)) / wanted if wanted else 1.0,
        missed=None if lost is None else [_miss(state, each) for each in lost],
    )
