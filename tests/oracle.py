"""Seeded test data, and the float64 scan that search results are judged against."""

import numpy as np

METRICS = ("cosine", "euclidean", "dot")
PRECISIONS = ("float32", "float16", "int8")


def clustered(count=5000, dim=32, *, seed=0, world=0, clusters=40, spread=0.5):
    """Points around random centres. The same `world` gives the same centres, so another `seed` gives unseen queries."""
    centres = np.random.default_rng([0, world]).normal(size=(clusters, dim))
    rng = np.random.default_rng([1, world, seed])
    return (centres[rng.integers(clusters, size=count)] + spread * rng.normal(size=(count, dim))).astype(np.float32)


def gaussian(count, dim=32, *, seed=0):
    return np.random.default_rng([2, seed]).normal(size=(count, dim)).astype(np.float32)


def distances(vectors, queries, metric):
    """The float64 distance from each query (rows) to each vector (columns)."""
    vectors, queries = np.asarray(vectors, np.float64), np.atleast_2d(np.asarray(queries, np.float64))
    if metric == "dot":
        return -queries @ vectors.T
    if metric == "cosine":
        return 1 - (queries @ vectors.T) / np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(vectors, axis=1))
    middle = np.median(vectors, axis=0) if len(vectors) else 0  # the expansion below cancels badly far from the origin
    vectors, queries = vectors - middle, queries - middle
    squares = (queries**2).sum(1)[:, None] + (vectors**2).sum(1) - 2 * queries @ vectors.T
    return np.sqrt(np.maximum(squares, 0))


def scan(vectors, queries, metric, k=10):
    """The rows and distances of each query's k nearest vectors, nearest first."""
    table = distances(vectors, queries, metric)
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    return rows, np.take_along_axis(table, rows, axis=1)


def recalls(found, table, k):
    """Each query's recall@k, from the rows found and a table of true distances, in which infinity bars a row.

    A row as near as the k-th, to the precision of a float32, is a hit.
    """
    result = []
    for rows, row_distances, allowed in zip(found, table, np.isfinite(table).sum(axis=1).tolist(), strict=True):
        wanted = min(k, allowed)
        assert len(rows) == len(set(np.asarray(rows).tolist())) == wanted, f"wanted {wanted} distinct rows: {rows}"
        assert np.isfinite(row_distances[rows]).all(), f"a barred row is among {rows}"
        if wanted:
            kth = np.partition(row_distances, wanted - 1)[wanted - 1]
            result.append(np.count_nonzero(row_distances[rows] <= kth + 1e-6 * abs(kth) + 1e-12) / wanted)
    return np.array(result)


def assert_recall(found, table, k=10, promised=0.95):
    """The mean recall is no more than three standard errors short of the promise."""
    each = recalls(found, table, k)
    error = each.std(ddof=1) / np.sqrt(len(each))
    assert each.mean() >= promised - 3 * error, f"recall@{k} is {each.mean():.4f} ± {error:.4f}, promised {promised}"
