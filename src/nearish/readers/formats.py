"""The formats, by the endings of their files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nearish.readers import hdf5, npy, safetensors, vecs
from nearish.readers.arrays import Part
from nearish.readers.request import Request

ARRAYS: dict[str, Callable[[Path, Request], Part]] = {
    ".npy": npy.read,
    ".npz": npy.read_archive,
    ".safetensors": safetensors.read,
    ".hdf5": hdf5.read,
    ".h5": hdf5.read,
    ".fvecs": partial(vecs.read_vecs, "<f4"),
    ".ivecs": partial(vecs.read_vecs, "<i4"),
    ".bvecs": partial(vecs.read_vecs, "u1"),
    ".fbin": partial(vecs.read_bin, "<f4"),
    ".u8bin": partial(vecs.read_bin, "u1"),
    ".i8bin": partial(vecs.read_bin, "i1"),
    ".ibin": partial(vecs.read_bin, "<i4"),
}
# These need Arrow, which is slow to import, so their readers are listed in tables.py.
SHEETS = {
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".arrow": "Arrow",
    ".arrows": "Arrow",
    ".feather": "Arrow",
    ".ipc": "Arrow",
    ".csv": "CSV",
    ".tsv": "CSV",
    ".jsonl": "JSON Lines",
    ".ndjson": "JSON Lines",
    ".json": "JSON Lines",
    ".txt": "text",
    ".vec": "text",
}
FORMATS = (*ARRAYS, *SHEETS)
STREAMED = [ending for ending, name in SHEETS.items() if name not in ("Parquet", "Arrow")]  # so they can be compressed
