"""Building shards in parallel. This process holds a sample of the rows; Ray tasks stream the rest."""

import math
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import nearish
from nearish.cluster import files as tasks
from nearish.cluster import folder, runtime
from nearish.cluster.cells import Cells, cells_for
from nearish.cluster.files import File, Shape
from nearish.cluster.routing import DEPTH, LEAST_PROBES, Router, Table, shard_recall
from nearish.codecs.store import check
from nearish.engine import Settings
from nearish.engine.settings import checked_number
from nearish.errors import InputError
from nearish.inputs import as_samples, job_for
from nearish.jobs import Job, Progress
from nearish.kinds.base import Option
from nearish.memory import Array
from nearish.readers.request import Request
from nearish.storage import disk

MAX_SHARDS = 4096  # a task keeps a file open for each
ROWS_PER_CELL = 32  # sampled, to train on and to place the cuts by
LEAST_SAMPLE = 20_000
PROBES = 2000  # to measure the routing with
SHARD_QUERIES = 400  # the fewest of the user's queries that both shape and measure a shard
BUCKET_IDS = 8_000_000  # that one task sorts
TASKS_PER_CORE = 4  # more even out the work, and each writes a file for each shard

Probes = dict[str, tuple[Array, Array | None]]
"""Queries to measure with, by name, and their own ids if they are stored rows."""


class Neighbours:
    """The true neighbours of some probes among the shards merged so far: the shard and the distance of each."""

    def __init__(self, count: int) -> None:
        self.homes, self.distances = np.empty((count, 0), np.int64), np.empty((count, 0), np.float32)

    def merge(self, place: int, nearest: Array) -> None:
        homes, distances = np.hstack([self.homes, np.full(nearest.shape, place)]), np.hstack([self.distances, nearest])
        best = np.lexsort((homes, distances))[:, :DEPTH]  # ties go by shard, whichever finished first
        self.homes, self.distances = np.take_along_axis(homes, best, 1), np.take_along_axis(distances, best, 1)


def build(
    files: Any,
    path: disk.PathLike,
    *,
    metric: str,
    shards: int | None = None,
    vector: str | None = None,
    id: str | None = None,
    columns: list[str] | None = None,
    kind: str = "auto",
    precision: str = "float32",
    recall: float = 0.95,
    queries: Any = None,
    memory: int | str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> Path:
    """Index Parquet `files` in `shards` shards (by default, one for each Ray node), and return the folder `path`.

    `vector`, `id` and `columns` are as for `nearish.read`. The rest are as for `nearish.build`; `memory` and `threads`
    apply to each shard. The new build replaces the folder's last one whole, and `refresh()` swaps it in.
    """
    root, columns = disk.resolve(path), [columns] if isinstance(columns, str) else columns
    shards = None if shards is None else checked_number("shards", shards, Option(1, MAX_SHARDS))
    if "start" in options:
        raise InputError("a sharded index has a start node in each shard; leave out `start`")
    files = tasks.listed(files, Request(vector, id, columns))
    first = next(filter(None, map(tasks.shape_of, files)), None)  # most mistakes show here, before Ray starts
    if first is None:
        raise InputError("the files have no rows; a sharded index needs at least one")
    settings = Settings(first.dim, metric, kind, precision, recall, memory, seed, options)
    if queries is not None:
        queries = as_samples(queries, settings.dim)
        check(queries, settings.dim, metric, "query row")
    with job_for(threads, progress) as job, folder.new_generation(root) as generation:
        cores = list(runtime.cores_by_node().values()) or [threads or 1]  # an autoscaler may have none up yet
        shards = shards or min(len(cores), MAX_SHARDS)
        groups, shape = _described(files, TASKS_PER_CORE * sum(cores), job)
        staging, rng = generation / "staging", np.random.default_rng(settings.seed)

        sample, ids = _surveyed(groups, shape, settings, shards, staging / "ids", rng, job)
        held = min(PROBES, len(sample) // 4)
        job.report("Partitioning", 0, 1)
        cells = Cells.train(sample[held:], metric, shards, rng)
        calls = [(group, task, cells, shape.attributes, seed, staging / "rows") for task, group in enumerate(groups)]
        runtime.run_all(tasks.scatter, calls, job, "Dealing rows to shards")
        cells = cells.keeping(np.array(sorted(int(each.name) for each in (staging / "rows").iterdir())))

        queries = None if queries is None else rng.permutation(queries)[: PROBES * shards].astype(np.float32)
        probes: Probes = {"rows": (sample[:held], ids[:held])}
        probes |= {} if queries is None else {"queries": (queries[:PROBES], None)}
        measurable = len(cells.shards) > 1 and shape.count > DEPTH
        probes = {name: each for name, each in probes.items() if measurable and len(each[0]) >= LEAST_PROBES}
        threads = min(threads or max(1, min(min(cores), sum(cores) // len(cells.shards))), max(cores))
        infos, truths = _built(generation, cells, shape, settings, queries, probes, threads, job)
        tables = {
            name: Table.measure(cells, metric, probes[name][0], truth.homes, truth.distances)
            for name, truth in truths.items()
        }

        shutil.rmtree(staging, ignore_errors=True)
        folder.publish(generation, Router(cells, tables).pack(), _facts(settings, infos))
    return root


def _split(items: list[Any], sizes: list[int], count: int) -> list[list[Any]]:
    """At most `count` runs of about equal size."""
    places = (np.cumsum(sizes) - sizes) * count // sum(sizes)
    runs: dict[int, list[Any]] = {}
    for place, item in zip(places.tolist(), items, strict=True):
        runs.setdefault(place, []).append(item)
    return list(runs.values())


def _described(given: list[File], count: int, job: Job) -> tuple[list[list[File]], Shape]:
    """The files that have rows, in groups for `count` tasks, and their shape together."""
    calls = [(some,) for some in _split(given, [1] * len(given), count)]
    found = [shape for each in runtime.run_all(tasks.describe, calls, job, "Opening files") for shape in each]
    shapes = [(file, shape) for file, shape in zip(given, found, strict=True) if shape]
    (first, model), files, total = shapes[0], [], 0
    for file, shape in shapes:
        if (shape.dim, shape.id_type) != (model.dim, model.id_type):
            told = [f"{each.dim} dimensions and {each.id_type or 'no'} ids" for each in (shape, model)]
            raise InputError(f"{file.path} has {told[0]}, but {first.path} has {told[1]}; make the files agree")
        files.append(replace(file, first=total))
        total += shape.count
    try:
        schema = pa.unify_schemas([shape.attributes for _, shape in shapes], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files' columns differ ({error}); give each one type, or choose `columns`") from None
    return _split(files, [shape.count for _, shape in shapes], count), replace(model, count=total, attributes=schema)


def _surveyed(
    groups: list[list[File]], shape: Shape, settings: Settings, shards: int, root: Path, rng: Any, job: Job
) -> tuple[Array, Array]:
    """Refuse bad vectors and repeated ids, and return random rows with their ids."""
    wanted = max(LEAST_SAMPLE, ROWS_PER_CELL * cells_for(shards)) + PROBES
    sampled = np.sort(rng.choice(shape.count, min(shape.count, wanted), replace=False))
    buckets = math.ceil(shape.count / BUCKET_IDS) if shape.id_type else 0
    calls = [(group, task, settings, sampled, root, buckets) for task, group in enumerate(groups)]
    found = runtime.run_all(tasks.survey, calls, job, "Checking and sampling rows")
    if buckets:
        calls_by_bucket = [(bucket,) for bucket in sorted(root.iterdir())]
        for item, *rows in filter(None, runtime.run_all(tasks.repeated_id, calls_by_bucket, job, "Checking ids")):
            first, second = (_place([file for group in groups for file in group], row) for row in rows)
            raise InputError(f"the id {item!r:.80} is given twice, in {first} and {second}; give each id once")
        shutil.rmtree(root, ignore_errors=True)
    order = rng.permutation(len(sampled))
    return np.concatenate([each[0] for each in found])[order], np.concatenate([each[1] for each in found])[order]


def _place(files: list[File], row: int) -> str:
    file = next(file for file in reversed(files) if file.first <= row)
    return f"row {row - file.first} of {file.path}"


def _built(
    generation: Path,
    cells: Cells,
    shape: Shape,
    settings: Settings,
    queries: Array | None,
    probes: Probes,
    threads: int,
    job: Job,
) -> tuple[list[dict[str, Any]], dict[str, Neighbours]]:
    """Each shard's `info()`, and the true neighbours of each set of probes."""
    arguments = asdict(settings) | dict(settings.options) | {"recall": shard_recall(settings.recall)}
    del arguments["dim"], arguments["options"]
    gaps = cells.gaps(queries)[0] if queries is not None and len(queries) else None
    shared, calls = runtime.ray_module().put(probes), []
    for place, shard in enumerate(cells.shards.tolist()):
        own = None
        if queries is not None and gaps is not None:  # a shard learns from the queries that are likeliest to visit it
            count = max(SHARD_QUERIES, 2 * len(queries) // len(cells.shards))
            own = queries[np.sort(gaps[:, place].argsort(kind="stable")[:count])]
        rows, file = generation / "staging" / "rows" / str(shard), folder.shard_file(generation, shard)
        calls.append((rows, shape.attributes.names, file, arguments | {"queries": own, "threads": threads}, shared))
    truths = {name: Neighbours(len(each)) for name, (each, _) in probes.items()}

    def digest(place: int, result: tuple[dict[str, Any], dict[str, Array]]) -> dict[str, Any]:
        info, nearest = result
        for name, distances in nearest.items():
            truths[name].merge(place, distances)
        return info

    options = {"num_cpus": threads, "scheduling_strategy": "SPREAD"}
    return runtime.run_all(_build_shard, calls, job, "Building shards", digest, **options), truths


def _build_shard(
    rows: Path, columns: list[str], path: Path, arguments: dict[str, Any], probes: Probes
) -> tuple[dict[str, Any], dict[str, Array]]:
    """A Ray task. It returns the shard's `info()` and the distances from each probe to its nearest rows there."""
    source = nearish.read(rows, vector=tasks.VECTOR, id=tasks.ID, columns=columns)
    nearest = {}
    with nearish.build(source, path=path, **arguments) as index:
        for name, (queries, own) in probes.items():
            exclude = None if own is None else own[:, None]
            hits = index.search(queries, DEPTH, exclude=exclude, exact=True, threads=arguments["threads"])
            nearest[name] = np.full((len(queries), DEPTH), np.inf, np.float32)
            for row, distances in zip(nearest[name], hits.distances, strict=True):
                row[: len(distances)] = distances
        return index.info(), nearest


def _facts(settings: Settings, infos: list[dict[str, Any]]) -> folder.Manifest:
    return {
        "kind": "+".join(sorted({info["kind"] for info in infos})),
        **{name: infos[0][name] for name in ("metric", "precision", "dim", "seed", "id_type", "attributes")},
        **{name: sum(info[name] for info in infos) for name in ("count", "bytes")},
        "recall": settings.recall,
        "shards": len(infos),
        "by_shard": [{name: info[name] for name in ("kind", "count", "bytes", "options")} for info in infos],
    }
