"""One generation being served: its router, and the Ray actors that hold its shards."""

import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nearish.cluster import folder, runtime
from nearish.cluster.merging import Merged, Part
from nearish.cluster.request import Request
from nearish.cluster.routing import Router, reaches
from nearish.cluster.worker import Worker
from nearish.errors import InputError
from nearish.memory import Array

ACTOR_OPTIONS = {
    "num_cpus": 0,  # so that a build, and the next generation's actors, can run beside them
    "max_restarts": -1,
    # A call uses one up every few seconds until Ray notices that a node is lost, which can take it a minute. Without a
    # limit, a query that exhausts a worker's memory would kill it for ever.
    "max_task_retries": 20,
    "enable_task_events": False,  # a record of each query for Ray's dashboard would slow it
}
# What loading may take by default. It is far more than a sound worker needs, and only ends the wait for a stuck one.
COMPILE_SECONDS = 600
SLOWEST_READ = 10e6  # bytes a second, for all the workers together, since they may share one file server

Call = tuple[Any, ...]
"""A worker's method, then its arguments."""


@dataclass(frozen=True)
class Serving:
    workers: int | None
    timeout: float | None
    start_timeout: float
    load_timeout: float | None
    ray_options: dict[str, Any]


class Fleet:
    """Each call holds a reference to its fleet. When the last goes, Ray ends the actors and the files are let go."""

    def __init__(self, root: Path, serving: Serving) -> None:
        self.manifest, held = folder.hold(root)
        let_go = weakref.finalize(self, held.close)
        self.router = Router.unpack(held)
        self._ray, self._timeout = runtime.connect(), serving.timeout
        self._shards: list[int] = self.router.cells.shards.tolist()
        actor = self._ray.remote(Worker)
        try:
            actor.options(**serving.ray_options)
        except (TypeError, ValueError) as error:
            raise InputError(f"Ray refuses ray_options: {error}") from error
        nodes = runtime.cores_by_node(serving.ray_options.get("resources"))
        cores = sum(nodes.values()) or 1
        count = min(serving.workers or cores, len(self._shards))
        self.threads = max(1, cores // count)
        # Neighbouring shards share a worker, since a query tends to need them together.
        self._holdings = np.array_split(np.arange(len(self._shards)), count)
        generation = root / self.manifest["generation"]
        self.workers = [
            actor.options(**ACTOR_OPTIONS | place | serving.ray_options).remote(generation)
            for place in runtime.placements(nodes, count)
        ]
        try:
            self._await_start(serving)
            self._load(serving.load_timeout or COMPILE_SECONDS + self.manifest["bytes"] / SLOWEST_READ)
        except BaseException:  # its traceback would keep this fleet, and with it the actors' resources and the files
            for worker in self.workers:
                self._ray.kill(worker)
            let_go()
            raise

    def _await_start(self, serving: Serving) -> None:
        """Ray waits without end for resources that it lacks, in case a node brings them."""
        ready = [worker.__ray_ready__.remote() for worker in self.workers]
        _, waiting = self._ray.wait(ready, num_returns=len(ready), timeout=serving.start_timeout)
        if waiting:
            free = {name: n for name, n in self._ray.available_resources().items() if not name.startswith("node:")}
            raise runtime.ClusterError(
                f"Ray did not start {len(waiting)} of {len(ready)} actors within {serving.start_timeout:g} seconds. "
                f"Each asks for {serving.ray_options or 'no resources'}, and the cluster has {free} free. "
                "Add resources (a refresh needs room for two sets of actors), ask for less, or raise start_timeout"
            )

    def _load(self, timeout: float) -> None:
        query = np.ones(self.manifest["dim"], np.float32)
        loads = [method.remote(*arguments) for method, *arguments in self._to_all("load", query)]
        with runtime.explained("Loading the shards"):
            try:
                self._ray.get(loads, timeout=timeout)
            except self._ray.exceptions.GetTimeoutError:
                raise runtime.ClusterError(
                    f"the actors did not load their shards within {timeout:g} seconds; "
                    "check that every node can read the index's folder, or raise load_timeout"
                ) from None

    def _gather(self, calls: list[Call]) -> list[Any]:
        """The answers to all of the calls, or an error."""
        if not self._ray.is_initialized():  # or Ray would start a new cluster, with its own defaults
            raise runtime.ClusterError("Ray has been shut down, and the index's actors with it; open the index again")
        with runtime.explained("Getting an answer from every shard"):
            started = [method.remote(*arguments) for method, *arguments in calls]
            return list(self._ray.get(started, timeout=self._timeout))

    def _to_all(self, method: str, *arguments: Any) -> list[Call]:
        return [
            (getattr(worker, method), [self._shards[place] for place in places], *arguments)
            for worker, places in zip(self.workers, self._holdings, strict=True)
        ]

    def read(self, call: str, ids: Array | None, arguments: dict[str, Any]) -> list[tuple[Array, Any]]:
        """`Worker.read` in every shard: rows go to shards by their vectors, so any may hold an id."""
        return [answer for each in self._gather(self._to_all("read", call, ids, arguments)) for answer in each]

    def _ask(self, request: Request, visits: Array) -> list[Part]:
        """One call to each worker that has a shard to visit."""
        calls = []
        for worker, places in zip(self.workers, self._holdings, strict=True):
            wanted = visits[:, places]
            (rows,) = np.nonzero(wanted.any(axis=1))
            if len(rows):
                columns = zip(places.tolist(), wanted[rows].T, strict=True)
                asked = {self._shards[place]: column.nonzero()[0] for place, column in columns if column.any()}
                calls.append((worker.find, request.narrowed(rows), asked))
        return [part for parts in self._gather(calls) for part in parts]

    def everywhere(self, request: Request, k: int | None, own: Array | None = None) -> tuple[Merged, Array]:
        """The hits from every shard, and the number of shards that each query visited."""
        count = len(request.queries)
        visits = np.ones((count, len(self._shards)), bool)
        if count:
            parts = self._ask(request, visits)
        else:  # one shard still checks the arguments, and gives the columns of no hits
            (parts,) = self._gather([(self.workers[0].find, request, {self._shards[0]: request.numbers})])
        return Merged(parts, count, k, own), visits.sum(axis=1)

    def routed(self, request: Request, k: int, recall: float, own: Array | None) -> tuple[Merged, Array]:
        """The same, from the shards that the recall calls for."""
        visits, limits = self.router.route(request.queries, k, recall, request.excluded(), stored=own is not None)
        parts = self._ask(request, visits)
        merged = Merged(parts, len(visits), k, own)
        reached = reaches(merged.kth(k)[:, None], request.queries, self.manifest["metric"])
        # Too few hits, or hits farther than the measured queries' were: the measurement does not speak for these.
        more = ~visits & ((reached > limits[:, None]) | np.isinf(reached))
        if more.any():
            merged = Merged(parts + self._ask(request, more), len(visits), k, own)
        return merged, (visits | more).sum(axis=1)
