"""Each reader against NumPy's or Arrow's own time, on a file of $READERS_MB megabytes (default 1000).

$READERS_FORMATS names some of the formats, between commas. Both sides end with a matrix in memory and the ids.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, json, parquet

import nearish
from benchmarks.arena import Arena
from benchmarks.report import Report

SETS = ("minilm-384",)
UNIT = 2000  # text is spelled once for this many rows, and repeated


def _tiled(unit: np.ndarray, size: int) -> np.ndarray:
    return np.resize(unit, (max(1, size // unit[0].nbytes), unit.shape[1]))


def _table(vectors: np.ndarray) -> pa.Table:
    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"id": np.arange(len(vectors)), "embedding": lists})


def _write_text(head: str, line: str, separator: str, path: Path, unit: np.ndarray, size: int) -> None:
    rows = [separator.join(row) for row in unit[:UNIT].astype(str)]
    with path.open("w") as file:
        file.write(head.format(",".join(f"dim_{at}" for at in range(unit.shape[1]))))
        file.writelines(line.format(at, rows[at % len(rows)]) for at in range(size // len(rows[0])))


def _write_fvecs(path: Path, unit: np.ndarray, size: int) -> None:
    np.insert(_tiled(unit, size).view(np.int32), 0, unit.shape[1], axis=1).tofile(path)


def _write_after(header: Callable[[np.ndarray], bytes], path: Path, unit: np.ndarray, size: int) -> None:
    with path.open("wb") as file:
        file.write(header(vectors := _tiled(unit, size)))
        vectors.tofile(file)


def _safetensors_header(vectors: np.ndarray) -> bytes:
    entry = f'{{"v":{{"dtype":"F32","shape":{list(vectors.shape)},"data_offsets":[0,{vectors.nbytes}]}}}}'
    return (248).to_bytes(8, "little") + entry.encode().ljust(248)


def _write_hdf5(path: Path, unit: np.ndarray, size: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file["train"] = _tiled(unit, size)


def _read_hdf5(path: Path) -> np.ndarray:
    import h5py

    with h5py.File(path) as file:
        return file["train"][()]


def _write_parquet(path: Path, unit: np.ndarray, size: int) -> None:
    parquet.write_table(_table(_tiled(unit, size)), path, row_group_size=50_000)


def _write_arrow(path: Path, unit: np.ndarray, size: int) -> None:
    table = _table(_tiled(unit, size))
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, 10_000)


def _from_lists(table: pa.Table) -> np.ndarray:
    return np.asarray(pc.list_flatten(table["embedding"]).cast(pa.float32())).reshape(len(table), -1)


def _read_csv(path: Path) -> np.ndarray:
    table = csv.read_csv(path)
    return _from_lists(pa.table({"embedding": pc.split_pattern(pc.ascii_trim(table["embedding"], "[]"), ",")}))


def _from_columns(table: pa.Table) -> np.ndarray:
    batches = table.remove_column(0).to_batches()
    return np.concatenate([batch.to_tensor().to_numpy() for batch in batches], dtype=np.float32)


def _read_words(path: Path) -> np.ndarray:
    options = csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(delimiter=" ", quote_char=False)
    return _from_columns(csv.read_csv(path, *options))


# A file's name, how it is written, and how NumPy or Arrow reads it.
FORMATS: dict[str, tuple[Callable[[Path, np.ndarray, int], Any], Callable[[Path], np.ndarray]]] = {
    "v.npy": (lambda path, unit, size: np.save(path, _tiled(unit, size)), np.load),
    "v.npz": (lambda path, unit, size: np.savez(path, v=_tiled(unit, size)), lambda path: np.load(path)["v"]),
    "v.safetensors": (partial(_write_after, _safetensors_header), partial(np.fromfile, dtype="f4", offset=256)),
    "v.fvecs": (_write_fvecs, partial(np.fromfile, dtype="f4")),
    "v.fbin": (
        partial(_write_after, lambda vectors: np.array(vectors.shape, "<u4").tobytes()),
        partial(np.fromfile, dtype="f4", offset=8),
    ),
    "v.hdf5": (_write_hdf5, _read_hdf5),
    "v.parquet": (_write_parquet, lambda path: _from_lists(parquet.read_table(path))),
    "v.arrow": (_write_arrow, lambda path: _from_lists(pa.ipc.open_file(pa.OSFile(str(path))).read_all())),
    "v.csv": (partial(_write_text, "id,embedding\n", '{},"[{}]"\n', ","), _read_csv),
    "wide.csv": (partial(_write_text, "id,{}\n", "{},{}\n", ","), lambda path: _from_columns(csv.read_csv(path))),
    "v.jsonl": (
        partial(_write_text, "", '{{"id": {}, "embedding": [{}]}}\n', ", "),
        lambda path: _from_lists(json.read_json(path)),
    ),
    "glove.txt": (partial(_write_text, "", "w{} {}\n", " "), _read_words),
}


def _whole(path: Path) -> np.ndarray:
    vectors = nearish.read(path).vectors
    return np.array(vectors) if isinstance(vectors, np.memmap) else vectors  # mapping alone reads nothing


def _in_batches(path: Path) -> int:
    return sum(len(batch.vectors) for batch in nearish.read(path).batches())


def _seconds(read: Callable[[Path], Any], path: Path, rounds: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        read(path)
        return time.perf_counter() - began

    first = once()
    return first if first > 2 else min(first, *(once() for _ in range(rounds)))


def run(arena: Arena, report: Report) -> None:
    size = int(float(os.environ.get("READERS_MB", 1000)) * 1e6)
    for name in os.environ.get("READERS_FORMATS", ",".join(FORMATS)).split(","):
        write, theirs = FORMATS[name]
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name), arena.data.vectors, size)
            own, whole, batches = (_seconds(read, path, arena.rounds) for read in (theirs, _whole, _in_batches))
            megabytes = round(path.stat().st_size / 1e6)
        pa.default_memory_pool().release_unused()
        figures = {"MB": megabytes, "theirs_s": own, "whole_s": whole, "batches_s": batches}
        report.check(
            f"{name}, the slower of whole and batches / their time", max(whole, batches) / own, most=2, **figures
        )
