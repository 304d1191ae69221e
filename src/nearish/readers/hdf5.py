"""HDF5 files laid out as ann-benchmarks and VIBE do: `train`, `learn`, `test`, `neighbors` and `distance`."""

from pathlib import Path
from typing import Any

import numpy as np

from nearish.errors import InputError
from nearish.extras import require
from nearish.memory import Array
from nearish.readers.source import Source, matrix

METRICS = {
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "cosine",
    "euclidean": "euclidean",
    "dot": "dot",
    "ip": "dot",
}


def read(path: Path) -> Source:
    h5py = require("h5py", extra="hdf5", purpose=f"reading {path}")
    with h5py.File(path, "r") as file:
        vectors, queries, test, neighbors = (
            _matrix(path, dataset) if isinstance(dataset, h5py.Dataset) else None
            for dataset in map(file.get, ("train", "learn", "test", "neighbors"))
        )
        if vectors is None:
            raise InputError(f"{path} has no dataset named 'train' to take vectors from; it holds {list(file)}")
        distance = file.attrs.get("distance")
    metric = METRICS.get(distance.decode(errors="replace") if isinstance(distance, bytes) else str(distance))
    return Source(vectors, metric=metric, queries=queries, test=test, neighbors=neighbors)


def _matrix(path: Path, dataset: Any) -> Array:
    offset = dataset.id.get_offset()  # None if the dataset is chunked or compressed
    if offset is not None and dataset.ndim == 2 and dataset.dtype.kind in "iuf":
        values: Array = np.memmap(dataset.file.filename, dataset.dtype, "r", offset, dataset.shape)
    else:
        values = np.asarray(dataset[()])
    return matrix(values, f"{dataset.name[1:]!r} in {path}")
