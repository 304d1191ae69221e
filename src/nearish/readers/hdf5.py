"""HDF5 files laid out as ann-benchmarks and VIBE do: `train`, `learn`, `test`, `neighbors` and `distance`."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nearish.errors import FileError
from nearish.extras import require
from nearish.memory import Array
from nearish.readers.arrays import Part, Region, Stored, chosen
from nearish.readers.request import Request, reading
from nearish.readers.source import matrix_shape

METRICS = {
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "cosine",
    "euclidean": "euclidean",
    "dot": "dot",
    "ip": "dot",
}
FACTS = {"queries": "learn", "test": "test", "neighbors": "neighbors"}


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    h5py = require("h5py", extra="hdf5", purpose=f"reading {path}")
    with reading(path, KeyError, RuntimeError), h5py.File(path, "r") as file:
        yield file


@dataclass(frozen=True)
class Dataset:
    """An array that only the library can read: it is chunked, compressed or text."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def whole(self) -> Array:
        with _opened(self.path) as file:
            return np.asarray(file[self.name][()], self.dtype)

    def blocks(self, rows: int) -> Iterator[Array]:
        with _opened(self.path) as file:
            dataset = file[self.name]
            if dataset.chunks and dataset.chunks[0] < rows:
                rows -= rows % dataset.chunks[0]  # or a chunk would be decompressed twice
            for start in range(0, len(dataset), rows):
                yield dataset[start : start + rows]


def _array(path: Path, dataset: Any) -> Stored:
    offset, shape = dataset.id.get_offset(), dataset.shape or ()
    if offset is not None and dataset.dtype.kind in "iuf":
        return Region(path, offset, shape, dataset.dtype)
    return Dataset(path, dataset.name, shape, np.dtype("S") if dataset.dtype == object else dataset.dtype)


def _check_stored(path: Path, dataset: Any) -> None:
    """A dataset can claim any shape. Where nothing was written, the library would make up zeros."""
    if dataset.is_virtual or dataset.external:
        raise FileError(f"{dataset.name!r} in {path} keeps its values in other files; read those, or copy it into one")
    if dataset.chunks:
        chunks = math.prod(-(-length // step) for length, step in zip(dataset.shape, dataset.chunks, strict=True))
        whole = dataset.id.get_num_chunks() >= chunks
    else:
        claimed = math.prod(dataset.shape or (0,)) * dataset.dtype.itemsize
        whole = claimed <= min(dataset.id.get_storage_size(), path.stat().st_size)
    if not whole:
        raise FileError(
            f"{dataset.name!r} in {path} has shape {dataset.shape}, but not all of its values were written; "
            "write it again, or resize it to the rows it has"
        )


def read(path: Path, request: Request) -> Part:
    with _opened(path) as file:
        names: list[str] = []
        file.visit(names.append)
        arrays = {name: _array(path, file[name]) for name in names if hasattr(file[name], "shape")}
        distance = file.attrs.get("distance")
        distance = distance.decode(errors="replace") if isinstance(distance, bytes) else str(distance)
        facts: dict[str, Any] = {"metric": METRICS.get(distance)}
        if "train" in arrays and request.vector in (None, "train"):
            request = replace(request, vector="train")
            for fact, name in FACTS.items():
                if name in arrays:
                    matrix_shape(arrays[name].shape, arrays[name].dtype, f"{name!r} in {path}")
                    _check_stored(path, file[name])
                    facts[fact] = np.atleast_2d(arrays.pop(name).whole())
        part = chosen(path, arrays, request)
        used = set(map(id, (part.vectors, part.ids, *(part.columns or {}).values())))
        for name, array in arrays.items():
            if id(array) in used:
                _check_stored(path, file[name])
    return replace(part, facts=facts)
