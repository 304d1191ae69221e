"""Any number of vectors that resemble a real set, written to a file with their queries' true neighbours.

A vector is a real one, moved by a random mixture of its differences from its nearest neighbours. So the imitation
has the real set's clusters, and near each point its directions and its scale. `SPREADS` makes a graph of it need
about as many hops as one of the real set, at the real set's size, which `hops` checks.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nearish
from benchmarks.sets import Dataset, K
from nearish.lab.timing import speed_at

NEIGHBOURS = 32
SPREADS = {"mpnet-768": 1.0, "sift-128": 1.0}  # of the move, for a typical difference
BATCH = 1 << 23  # values


class Imitation:
    def __init__(self, data: Dataset) -> None:
        self.data, self.spread = data, SPREADS[data.name]
        self.bytes = data.metric == "euclidean" and np.array_equal(
            data.vectors[:1000], data.vectors[:1000].astype("u1")
        )
        index = nearish.build(data.vectors, metric=data.metric, kind="ivf", recall=0.8)
        self.neighbours = index.search(data.vectors, NEIGHBOURS + 1, effort=8).ids[:, 1:]

    def batches(self, count: int, seed: int) -> Iterator[np.ndarray]:
        real, rng = self.data.vectors, np.random.default_rng(seed)
        each = int(np.clip(count // (4 * len(real)), 1, 8))  # from one anchor at a time, which is quicker
        for start in range(0, count, step := BATCH // real.shape[1] // 8 * each):
            anchors = rng.integers(len(real), size=step // each)
            weights = rng.standard_normal((len(anchors), each, NEIGHBOURS), np.float32) * self.spread / NEIGHBOURS**0.5
            made = weights @ real[self.neighbours[anchors]] + (1 - weights.sum(axis=2))[..., None] * real[anchors, None]
            made = rng.permutation(made.reshape(step, -1))[: count - start]
            yield np.rint(made).clip(0, 255).astype(np.uint8) if self.bytes else made.astype(np.float32)

    def sample(self, count: int, seed: int) -> np.ndarray:
        return np.concatenate(list(self.batches(count, seed))).astype(np.float32)

    def write(self, path: Path, count: int, dtype: str, queries: np.ndarray) -> np.ndarray:
        """Write a .npy file, and return each query's K-th least distance in it, by NumPy alone."""
        cosine, least = self.data.metric == "cosine", np.full((len(queries), K), np.inf, np.float32)
        queries = queries / np.linalg.norm(queries, axis=1, keepdims=True) if cosine else queries
        with path.open("wb") as file:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (count, queries.shape[1])}
            np.lib.format.write_array_header_1_0(file, header)
            for batch in self.batches(count, seed=0):
                file.write((batch := batch.astype(dtype)).data)
                batch = batch.astype(np.float32)
                squares = np.einsum("ij,ij->i", batch, batch)
                costs = (queries @ (batch / -np.sqrt(squares)[:, None]).T) if cosine else (-2 * queries) @ batch.T
                costs += 0 if cosine else squares
                nearer = np.flatnonzero(costs.min(axis=1) < least[:, -1])
                least[nearer] = np.sort(np.partition(np.hstack([least[nearer], costs[nearer]]), K)[:, :K])
        return 1 + least[:, -1] if cosine else np.sqrt(least[:, -1] + (queries**2).sum(axis=1))


def hops(vectors: np.ndarray, queries: np.ndarray, metric: str, recall: float = 0.95) -> float:
    """The nodes that a walk of `kind="graph"` expands for a recall."""
    index = nearish.build(vectors, metric=metric, kind="graph")
    true, points = index.search(queries, K, exact=True).ids, []
    for effort in index.info()["efforts"]:
        traces = index.explain(queries, K, effort=effort, misses=False)
        found = nearish.recall([trace.hits.ids for trace in traces], true)
        points.append((found, 1 / np.mean([trace.expanded for trace in traces])))
        if found >= recall:
            break
    return 1 / speed_at(points, recall)
