"""Files that each format version wrote still open, whole. `python tests/files/test_versions.py` writes today's."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pytest

import nearish
from nearish.storage.file import VERSION

FOLDER = Path(__file__).with_name("versions")
COUNT, REMOVED = 1100, 20
SETUPS = {
    "exact": {"kind": "exact", "metric": "dot"},
    "graph": {"kind": "graph", "metric": "cosine"},
    "diskann": {"kind": "diskann", "metric": "euclidean"},
    "hnsw": {"kind": "hnsw", "metric": "euclidean", "degree": 4},
    "vamana": {"kind": "vamana", "metric": "cosine", "degree": 8},
    "ivf": {"kind": "ivf", "metric": "euclidean"},
    "ivfpq": {"kind": "ivfpq", "metric": "dot"},
    "pq": {"kind": "pq", "metric": "cosine", "bits": 8},
    "lsh": {"kind": "lsh", "metric": "cosine"},
    "lsh-tables": {"kind": "lsh", "metric": "euclidean", "bits": 8, "tables": 2},
}


def vectors():
    """Small integers from a formula, so that they are the same under any NumPy and at any precision."""
    return (np.arange(1, COUNT + 1)[:, None] ** 2 * [3, 17, 101, 577, 1009, 4099] % 10_007 % 201 - 100).astype("f")


def write(name, path):
    ids = [f"item-{row}" for row in range(COUNT)]
    index = nearish.build(vectors(), ids=ids, attributes={"row": range(COUNT)}, precision="float16", **SETUPS[name])
    index.remove(ids[:REMOVED])
    index.save(path)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", SETUPS)
def test_an_earlier_file_opens_answers_and_grows(name, version, tmp_path):
    path = tmp_path / "index"
    path.write_bytes(gzip.decompress((FOLDER / f"{version}-{name}.gz").read_bytes()))
    with nearish.open(path, write=True) as index:
        items = index.items()
        assert items["row"].to_pylist() == list(range(REMOVED, COUNT))
        np.testing.assert_array_equal(index.get(items["id"]), vectors()[REMOVED:])
        queries = vectors()[::5, ::-1]
        assert nearish.recall(index.search(queries).ids, index.search(queries, exact=True).ids) > 0.93
        index.add(queries[:40], ids=[f"new-{row}" for row in range(40)])
        most = index.info()["efforts"][-1:] or [None]
        assert nearish.recall(index.search(queries, effort=most[0]).ids, index.search(queries, exact=True).ids) > 0.97


if __name__ == "__main__":
    for name in SETUPS:
        with tempfile.TemporaryDirectory() as folder:
            write(name, Path(folder, "index"))
            (FOLDER / f"{VERSION}-{name}.gz").write_bytes(gzip.compress(Path(folder, "index").read_bytes(), mtime=0))
