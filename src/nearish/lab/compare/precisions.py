"""The graphs of a precision study: the same vectors, stored two ways and linked alike."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from nearish.engine.probes import ENOUGH
from nearish.index import Index
from nearish.jobs import Job
from nearish.lab.stages import staged
from nearish.making import build
from nearish.memory import Array
from nearish.readers import Source

OPTIONS: dict[str, Any] = {"degree": 48, "pool": 192, "alpha": 1.2, "passes": 2}


def _stand_in_queries(vectors: Array) -> Array:
    """Sample queries for a build that is only walked at a set effort. So few take next to no time to measure."""
    return np.array(vectors[:: max(1, len(vectors) // ENOUGH)], np.float32)


def at_precisions(
    source: Source, metric: str, precisions: tuple[str, str], options: Mapping[str, Any], seed: int, job: Job
) -> list[Index]:
    """A `vamana` graph for each precision. They share a seed, so nothing but the rounding sets them apart."""
    queries, settings = _stand_in_queries(source.vectors), OPTIONS | dict(options)
    one = partial(build, source, metric=metric, kind="vamana", queries=queries, seed=seed, threads=job.threads)
    return [one(precision=each, progress=staged(each, job), **settings) for each in precisions]
