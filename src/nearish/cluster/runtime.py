"""Joining or starting Ray, and turning its failures into nearish's errors."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle, islice
from typing import Any
from unittest import mock

from nearish.errors import NearishError
from nearish.extras import require
from nearish.jobs import Job

# What keeps a Ray on this machine to itself. Its processes inherit these.
PRIVATE = {
    # Loopback only. Otherwise Ray aims a socket at a public DNS server to find an address to listen on.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or some clusters report that reporting is off
    # Ray asks the clouds' metadata addresses where it is, statistics or not, and has no switch for that. A proxy
    # without a host makes `requests` fail before it opens a socket. Ray's own traffic ignores proxies.
    "http_proxy": "http://",
    "no_proxy": "localhost,127.0.0.1",
}

_connecting = threading.Lock()


class ClusterError(NearishError):
    """Ray could not be reached, or could not get an answer from every shard that a call needs."""


def ray_module() -> Any:
    return require("ray", extra="ray", purpose="nearish.cluster")


@contextlib.contextmanager
def private() -> Iterator[None]:
    """Any Ray started or joined inside this block listens on loopback and calls no outside address."""
    constants = ray_module()._private.ray_constants  # read from the environment when Ray was imported
    # Under `uv run`, Ray would also upload the working folder and install it again for each worker.
    patched = mock.patch.multiple(constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
    with patched, contextlib.ExitStack() as restore:
        for name, value in PRIVATE.items():  # `mock.patch.dict` would also undo what Ray sets meanwhile
            if name in os.environ:
                restore.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                restore.callback(os.environ.pop, name)
            os.environ[name] = value
        yield


def connect() -> Any:
    """Ray, connected: as the caller left it, to the cluster of RAY_ADDRESS or `ray start`, or to a new local one."""
    ray = ray_module()
    with _connecting:
        if not ray.is_initialized():
            address = os.environ.get("RAY_ADDRESS") or ray._private.utils.read_ray_address() or "local"
            on_loopback = address.rsplit(":", 1)[0] in ("local", "localhost", "127.0.0.1", "[::1]")
            try:
                with private() if on_loopback else contextlib.nullcontext():
                    ray.init(address, include_dashboard=False, logging_level="warning")
            except (ConnectionError, ValueError) as error:
                raise ClusterError(
                    f"cannot use the Ray cluster at {address!r}: {error}. Start it, or set RAY_ADDRESS=local"
                ) from error
    return ray


def cores_by_node(needs: Mapping[str, float] | None = None) -> dict[str, int]:
    """The live nodes that have cores for Ray, and these resources. A head node often has none, to keep work off it."""
    nodes = {node["NodeID"]: node["Resources"] for node in connect().nodes() if node["Alive"]}
    return {
        node: int(has["CPU"])
        for node, has in nodes.items()
        if all(has.get(name, 0) >= amount for name, amount in {"CPU": 1, **(needs or {})}.items())
    }


def placements(cores: dict[str, int], count: int) -> list[dict[str, Any]]:
    """Ray's options for each of `count` actors, which deal them to the nodes in proportion to their cores.

    An actor starts again on any other node once its own is gone.
    """
    affinity = ray_module().util.scheduling_strategies.NodeAffinitySchedulingStrategy
    turns = sorted((core / total, node) for node, total in cores.items() for core in range(total))
    # Ray puts an actor that asks for no resources on a random node, even if it prefers one. So each asks for a byte.
    places = [{"scheduling_strategy": affinity(node, soft=True), "memory": 1} for _, node in turns]
    return list(islice(cycle(places or [{}]), count))  # an autoscaler may have no node up yet


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    """Raise nearish's own errors as a worker raised them, and Ray's as a ClusterError."""
    errors = ray_module().exceptions
    try:
        yield
    except errors.RayError as error:
        if isinstance(error, errors.RayTaskError) and isinstance(error.cause, NearishError):
            raise error.cause from None
        raise ClusterError(f"{doing} failed; check the Ray cluster and try again. Ray says: {error}") from error


def run_all(
    task: Callable[..., Any],
    calls: list[tuple[Any, ...]],
    job: Job,
    stage: str,
    digest: Callable[[int, Any], Any] = lambda place, result: result,
    **options: Any,
) -> list[Any]:
    """The results of a Ray task for each tuple of arguments. Ray runs a task again if its worker dies.

    `digest` gets each call's place and result as it arrives, and only what it returns is kept.
    """
    ray = ray_module()
    remote = ray.remote(task).options(**options)
    pending = {remote.remote(*arguments): place for place, arguments in enumerate(calls)}
    results: list[Any] = [None] * len(calls)
    try:
        with explained(stage):
            while pending:
                job.report(stage, len(calls) - len(pending), len(calls))
                (done,), _ = ray.wait(list(pending))
                place = pending.pop(done)
                results[place] = digest(place, ray.get(done))
            job.report(stage, len(calls), len(calls))
            return results
    finally:
        for unfinished in pending:  # they would go on writing to a folder that is about to be deleted
            ray.cancel(unfinished, force=True)
        if pending:
            ray.wait(list(pending), num_returns=len(pending), timeout=10, fetch_local=False)
