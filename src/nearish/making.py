"""The ways to get an index with items in it: building one from vectors, and opening a file."""

from typing import Any, cast

from nearish.changes import Change, Plan
from nearish.durable import Home, TemporaryHome
from nearish.engine import Settings
from nearish.index import Index
from nearish.inputs import as_source, job_for
from nearish.jobs import Progress
from nearish.kernels.scratch import MAX_K
from nearish.readers.source import Stream
from nearish.starting import by_row, empty_snapshot, first_catalog, new_home
from nearish.storage import disk
from nearish.streaming import STREAMED_KINDS, build_streamed, is_streamed


def build(
    vectors: Any,
    *,
    metric: str | None,
    ids: Any = None,
    attributes: Any = None,
    kind: str = "auto",
    precision: str = "float32",
    recall: float = 0.95,
    queries: Any = None,
    memory: int | str | None = None,
    path: disk.PathLike | None = None,
    seed: int = 0,
    max_k: int = MAX_K,
    threads: int | None = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> Index:
    """An index of `vectors`: an array-like with a vector in each row, a vector file, or what `nearish.read` returns.

    `metric` is "cosine", "euclidean" or "dot". Searches deliver a mean recall of at least `recall`. With `path`, the
    index replaces that file and is open for writing. docs/api.md describes every argument.
    """
    source = as_source(vectors)
    metric = cast(str, source.metric if metric is None else metric)  # the settings refuse None
    queries = source.queries if queries is None else queries
    if kind in STREAMED_KINDS and (isinstance(source, Stream) or source.vectors.ndim == 2):  # a stream stays unread
        settings = Settings(source.dim, metric, kind, precision, recall, memory, seed, options, max_k)
        if is_streamed(source, settings, path is not None):
            empty, own = empty_snapshot(settings, queries), TemporaryHome() if path is None else Home(path, write=True)
            with own.released_on_error(), job_for(threads, progress) as job:
                state = build_streamed(source, ids, attributes, empty, own, job)
            return Index._of(state, own, threads)
    catalog, dim = first_catalog(source, ids, attributes), source.vectors.shape[1]
    settings = Settings(dim, metric, kind, precision, recall, memory, seed, by_row(options, catalog), max_k)
    snapshot = empty_snapshot(settings, queries)
    snapshot.check(source.vectors)
    plan = Plan(Change("add", source.vectors), snapshot, catalog, None)
    with job_for(threads, progress) as job, new_home(path) as home:  # locked first, to fail before the work
        state = plan.state(*plan.run(job))
        return Index._of(home.fold(state, job) if home else state, home, threads)


def open(
    path: disk.PathLike, write: bool = False, *, threads: int | None = None, progress: Progress | bool | None = None
) -> Index:
    """The index in a file. With `write`, this is its one writer, and each write is on disk when it returns."""
    home = Home(path, write)
    with home.released_on_error(), job_for(threads, progress) as job:
        return Index._of(home.load(job), home, threads, progress)
