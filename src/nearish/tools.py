"""The public functions that need no open index."""

from collections.abc import Iterable, Sized
from typing import Any

from nearish import engine
from nearish.engine.forecast import forecast
from nearish.errors import InputError
from nearish.hits import Hits
from nearish.inputs import job_for
from nearish.jobs import Progress
from nearish.searches import is_one_id
from nearish.storage import disk, file, log

KINDS = tuple(engine.KINDS)
"""The values of `kind`, other than "auto"."""


def verify(path: disk.PathLike, *, threads: int | None = None, progress: Progress | bool | None = None) -> None:
    """Check every byte of an index file and its log. Raises DamagedFileError at the first fault."""
    with job_for(threads, progress) as job:
        file.verify(path, job)
    log.read(disk.resolve(path))


def warmup(kinds: str | Iterable[str] | None = None, progress: Progress | bool | None = None) -> None:
    """Compile and cache the kernels of these kinds (by default, all), so that no later process has to."""
    names = [kinds] if isinstance(kinds, str) else list(KINDS if kinds is None else kinds)
    for name in names:
        if name != "auto" and name not in KINDS:
            raise InputError(f"unknown kind {name!r:.80}; use {', '.join(KINDS)}")
    with job_for(None, progress) as job:
        engine.warm_up(list(KINDS) if "auto" in names else names, job)


def plan(
    count: float,
    dim: int,
    *,
    recall: float = 0.95,
    precision: str = "float32",
    memory: int | str = "64GB",
    kind: str = "auto",
    **options: Any,
) -> dict[str, Any]:
    """The kind, shards, memory, disk and latency to expect of an index, on machines with `memory` each."""
    return forecast(engine.Settings(dim, "euclidean", kind, precision, recall, memory, 0, options), count)


def recall(found_ids: Any, true_ids: Any, k: int | None = None) -> float:
    """The mean share of each query's first `k` true ids that are among its first `k` found ids.

    Each argument holds the ids of one query or of many, nearest first. `k` defaults to the most found for any query.
    """
    found, true = _by_query(found_ids, "found_ids"), _by_query(true_ids, "true_ids")
    if len(found) != len(true):
        raise InputError(f"found_ids has {len(found)} queries and true_ids has {len(true)}; give the same queries")
    if k is not None and not (hasattr(k, "__index__") and k >= 1):
        raise InputError(f"k must be a positive integer; got {k!r:.80}")
    if len({isinstance(ids[0], str) for ids in found + true if ids}) > 1:
        raise InputError("found_ids and true_ids mix strings with integers; give both as ids, not as row numbers")
    k = k or max(map(len, found), default=0) or None
    wanted = [set(ids[:k]) for ids in true]
    shares = [len(best.intersection(ids[:k])) / len(best) for ids, best in zip(found, wanted, strict=True) if best]
    return sum(shares) / len(shares) if shares else 1.0


def _by_query(given: Any, name: str) -> list[list[Any]]:
    ids = _as_list(given.ids if isinstance(given, Hits) else given, name)
    nested = any(isinstance(each, Sized) and not is_one_id(each) for each in ids)
    return [_as_list(each, name) for each in ids] if nested else [ids]


def _as_list(given: Any, name: str) -> list[Any]:
    if is_one_id(given) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list of ids, or one such list for each query; got {given!r:.80}")
    return list(given.tolist() if hasattr(given, "tolist") else given)
