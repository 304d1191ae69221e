"""Prometheus metrics. No label takes its value from a request, so the number of series is bounded."""

from collections.abc import Collection
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from nearish.server.lanes import Lanes
from nearish.server.served import Served

SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)


class Metrics:
    def __init__(self, served: Served, lanes: Lanes, paths: Collection[str]) -> None:
        self._paths = frozenset(paths)
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        requests = Counter("nearish_requests", "Requests answered.", ["path", "status"], registry=registry)
        seconds = Histogram("nearish_request_seconds", "Time to answer.", ["path"], buckets=SECONDS, registry=registry)
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        Gauge("nearish_items", "Items in the index.", registry=registry).set_function(partial(len, served.index))
        stale = Gauge("nearish_stale", "1 while the file cannot be followed.", registry=registry)
        stale.set_function(lambda: served.stale)
        held = Gauge("nearish_lane_requests", "Requests running or waiting.", ["lane"], registry=registry)
        for lane in lanes:
            held.labels(lane.name).set_function(partial(getattr, lane, "held"))

    def observe(self, path: str, status: int, seconds: float) -> None:
        path = path if path in self._paths else "other"
        self._requests(path, status).inc()
        self._seconds(path).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
