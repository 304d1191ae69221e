"""Fitting the space that structures work in (see `kernels.space`) to the items and to the queries."""

import numpy as np

from nearish.codecs.store import Store
from nearish.kernels.planes import Projection
from nearish.kernels.scratch import scratch
from nearish.kernels.space import Space, place_items
from nearish.memory import Array, aligned, allocate, round_up

MEAN_ROWS = 5000  # enough for a mean and a scale
WHITENED_DIMS = 1024  # beyond this, a dense change of basis costs a query more than it saves
MEAN_WEIGHT = 0.2  # of the mean query in that stretch: enough to group items by bias, too little to swamp their codes
SHRINKAGE = 0.05  # the share of the queries' variance that is taken to be in no particular direction


def directions(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit: Array = vectors / np.where(lengths > 0, lengths, 1)
    return unit


def padded(values: Array, *shape: int) -> Array:
    """`values` as float32, with zeros after them up to `shape`."""
    out = allocate(shape, np.float32)
    out[tuple(map(slice, values.shape))] = values
    return out


def panels(matrix: Array) -> Array:
    """A float matrix as `kernels.space.multiply` takes it. Reading it is most of the work, so it is in bfloat16."""
    inputs, outputs = len(matrix), round_up(matrix.shape[1], 64)
    halves = (padded(matrix, inputs, outputs).view(np.int32).reshape(inputs, -1, 2, 2, 16) + 0x8000) >> 16
    return aligned((halves[..., 1, :] << 16 | halves[..., 0, :] & 0xFFFF).transpose(1, 0, 2, 3))


def byte_projection(matrix: Array) -> Projection:
    inputs, outputs = round_up(len(matrix), 4), round_up(matrix.shape[1], 64)
    step = float(np.abs(matrix).max()) / 127
    entries = np.rint(padded(matrix, inputs, outputs) / step).astype(np.int8)
    return Projection(
        matrix=aligned(entries.reshape(-1, 4, outputs // 64, 64).transpose(2, 0, 3, 1)),
        sums=aligned(entries.sum(axis=0), np.int32),
        step=step,
        inputs=inputs,
        outputs=outputs,
    )


def random_rotation(size: int, rng: np.random.Generator) -> Array:
    rotation: Array = np.linalg.qr(rng.standard_normal((size, size)))[0]
    return rotation


def principal_axes(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The `count` leading axes of points about the origin, as columns, by subspace iteration."""
    if 4 * len(points) <= points.shape[1] and 2 * count < points.shape[1]:  # they span far less than the space
        spare = rng.standard_normal((points.shape[1], max(0, count - len(points))))
        span: Array = np.linalg.qr(np.hstack([points.T, spare]))[0]
        return span @ principal_axes(points @ span, count, rng)
    moments = np.zeros((points.shape[1],) * 2)
    for start in range(0, len(points), 2048):  # in steps that Ctrl-C can come between
        moments += points[start : start + 2048].T @ points[start : start + 2048]
    basis = np.eye(len(moments))
    if 2 * count < len(moments):
        basis = rng.standard_normal((len(moments), count + 32))
        for _ in range(3):
            basis = np.linalg.qr(moments @ basis)[0]
    axes: Array = basis @ np.linalg.eigh(basis.T @ moments @ basis)[1][:, ::-1][:, :count]
    return axes


def _scale(points: Array) -> float:
    """What brings the typical point to unit length. The median ignores far-out rows."""
    lengths = np.linalg.norm(points, axis=1)
    return 1 / max(float(np.median(lengths)), 1e-3 * float(lengths.max())) if lengths.max() > 1e-30 else 1.0


def fit_space(store: Store, rows: Array, queries: Array | None, whiten: bool) -> Space:
    """Centre and scale by some of the rows. Under dot, also centre on `queries` and, if asked, whiten by them.

    Whitening stretches the items along the directions in which queries vary, so that near points score alike.
    """
    items, dim, width = store.vectors(rows[:MEAN_ROWS]).astype(np.float64), store.dim, round_up(store.dim, 64)
    if store.metric == "cosine":
        items = directions(items)
    item_mean = query_mean = items.mean(axis=0).astype(np.float32)
    items -= item_mean
    item_scale = query_scale = _scale(items)
    matrices = {}
    if store.metric == "dot":
        unit = np.zeros((1, dim)) if queries is None else directions(queries.astype(np.float64))
        query_mean = unit.mean(axis=0)
        unit -= query_mean
        if whiten and dim <= WHITENED_DIMS and len(unit) > 1 and unit.var(axis=0).sum() > 1e-9:
            moments, axes = np.linalg.eigh(unit.T @ unit / len(unit) + MEAN_WEIGHT * np.outer(query_mean, query_mean))
            shrinkage = SHRINKAGE + dim / (dim + 4 * len(unit))
            stretch = np.sqrt(np.maximum(moments / unit.var(axis=0).mean(), 0) + shrinkage)
            mixing = random_rotation(dim, np.random.default_rng(0))  # no coordinate is left to dominate a row's bytes
            for_items, for_queries = (axes * stretch) @ mixing, (axes / stretch) @ mixing
            items, unit = items @ for_items, unit @ for_queries
            matrices = {"item_matrix": panels(for_items), "query_matrix": panels(for_queries)}
        item_scale, query_scale = _scale(items), min(_scale(unit), 1e3)
    return Space(
        width=width,
        item_mean=padded(item_mean, width),
        item_scale=item_scale,
        query_mean=padded(query_mean, width),
        query_scale=query_scale,
        gain=2 * item_scale**2 if store.metric == "cosine" else (item_scale / store.zoom) ** 2,
        **matrices,
    )


def place(store: Store, space: Space, rows: Array) -> tuple[Array, Array]:
    """The rows' points and biases."""
    points, biases = allocate((len(rows), space.width), np.float32), np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 2048):
        held, some = store.holding(np.ascontiguousarray(rows[start : start + 2048]))
        place_items(held.struct, space, some, len(some), scratch().work, points[start:], biases[start:])
    return points, biases
