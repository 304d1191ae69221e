"""A snapshot whose graph was given, not built."""

from dataclasses import replace

import numpy as np

from nearish.codecs.store import Store
from nearish.engine.choice import Choice
from nearish.engine.layout import Layout, split_queries
from nearish.engine.probes import MOST, USUAL_HARDNESS
from nearish.engine.snapshot import Snapshot
from nearish.jobs import Job
from nearish.kinds.base import SAMPLE, Materials
from nearish.kinds.signatures import SignatureScan
from nearish.kinds.vamana import Vamana
from nearish.memory import Array


def with_edges(
    empty: Snapshot, store: Store, targets: Array, stand_ins: Array, job: Job, *, measured: bool
) -> Snapshot:
    """An empty `vamana` snapshot, filled. Rows past the last list of targets are the tail.

    Unless it is `measured`, it has nothing to choose an effort by, and a search for a recall scores every row.
    """
    settings, count = empty.settings, len(targets)
    training = np.random.default_rng(settings.seed).permutation(count).astype(np.int32)
    materials = Materials(
        store=replace(store, count=count),
        options=settings.options,
        seed=settings.seed,
        job=job,
        training=training,
        distinct=stand_ins,
        queries=store.vectors(training[:SAMPLE]) if store.metric == "dot" else None,
        two_towers=False,
        neighbours=np.zeros((0, 10), np.int64),
        hardness=USUAL_HARDNESS,
    )
    structure, sketch = Vamana.of_edges(materials, targets), SignatureScan.build(materials) if measured else None
    layout = Layout(Choice("vamana", "its edges were given"), structure, sketch, None, count)
    snapshot = replace(empty, store=store, live=store.count, layout=layout)
    if not measured:
        return snapshot
    queries = split_queries(empty.queries, store.metric)[1]
    return replace(snapshot, layout=layout.measured(settings, store, snapshot.everything, queries, MOST, job))


def borrowed(store: Store, rows: Array, job: Job) -> Store:
    """A store of these rows that its owner and the borrower can each add to. In the same order, it is no copy."""
    if store.paged or store.struct.pitch > store.struct.stride or not np.array_equal(rows, np.arange(store.count)):
        return store.taken(rows, job)
    return replace(store, extra=store.pieces()[1])  # with no room to spare, the first addition moves it
