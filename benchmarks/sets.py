"""A benchmark set in memory, in the form that every entrant gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from benchmarks.makers import unit
from nearish.lab.truth import Truth
from nearish.readers import read

K = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """Under cosine the vectors and queries have unit length, so that inner-product libraries can take them."""

    name: str
    metric: str
    vectors: np.ndarray
    queries: np.ndarray
    neighbors: np.ndarray
    learn: np.ndarray | None

    @classmethod
    def load(cls, path: Path) -> Self:
        source = read(path)
        vectors, queries = (np.array(part, np.float32) for part in (source.vectors, source.test))
        if source.metric == "cosine":
            vectors, queries = unit(vectors), unit(queries)
        return cls(path.stem, source.metric, vectors, queries, np.array(source.neighbors), source.queries)

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @property
    def space(self) -> str:
        """The metric as most libraries name it."""
        return "l2" if self.metric == "euclidean" else "ip"

    def truth(self, k: int = K) -> Truth:
        return Truth(self.vectors, self.queries, self.metric, self.neighbors[:, :k])
