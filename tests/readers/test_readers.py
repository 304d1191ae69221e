import sys

import h5py
import numpy as np
import pytest

from nearish.errors import FileError, InputError, NearishError
from nearish.readers import read

VECTORS = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)


@pytest.mark.parametrize("values", [VECTORS, np.asfortranarray(VECTORS), VECTORS.astype(">f8"), VECTORS.astype("i1")])
def test_npy_is_mapped_as_saved(tmp_path, values):
    np.save(tmp_path / "v.npy", values)
    source = read(tmp_path / "v.npy")
    assert isinstance(source.vectors, np.memmap)
    np.testing.assert_array_equal(source.vectors, values)
    assert source.metric is None


def test_a_flat_array_is_one_vector(tmp_path):
    np.save(tmp_path / "v.npy", VECTORS[0])
    np.testing.assert_array_equal(read(tmp_path / "v.npy").vectors, VECTORS[:1])


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.zeros((2, 3, 4)), "shape"), (np.array([["a"]]), "real numbers"), (np.zeros((2, 2), complex), "real numbers")],
)
def test_arrays_that_are_not_vectors_are_refused(tmp_path, values, message):
    np.save(tmp_path / "v.npy", values)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "v.npy")


def test_objects_are_never_unpickled(tmp_path):
    np.save(tmp_path / "v.npy", np.array([[1.0], [2.0, 3.0]], object))
    with pytest.raises(FileError, match="objects"):
        read(tmp_path / "v.npy")


@pytest.mark.parametrize("name", ["v.npy", "v.hdf5"])
@pytest.mark.parametrize("keep", [0, 5, 40, -1])
def test_a_file_cut_short_is_named(tmp_path, name, keep):
    np.save(tmp_path / "v.npy", VECTORS)
    with h5py.File(tmp_path / "v.hdf5", "w") as file:
        file["train"] = VECTORS
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(FileError, match=name):
        read(path)


def test_missing_files_and_unknown_formats(tmp_path):
    with pytest.raises(FileError, match="does not exist"):
        read(tmp_path / "v.npy")
    (tmp_path / "v.xyz").touch()
    with pytest.raises(InputError, match=r"\.npy"):
        read(tmp_path / "v.xyz")


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("distance", "metric"), [("angular", "cosine"), (np.bytes_("euclidean"), "euclidean"), ("ip", "dot"), ("x", None)]
)
def test_hdf5_gives_every_part(tmp_path, compression, distance, metric):
    parts = {"train": VECTORS, "learn": VECTORS[:5], "test": VECTORS[5:8], "neighbors": np.arange(6).reshape(3, 2)}
    with h5py.File(tmp_path / "v.hdf5", "w", userblock_size=512) as file:
        file.attrs["distance"] = distance
        for name, values in parts.items():
            file.create_dataset(name, data=values, compression=compression)
    source = read(tmp_path / "v.hdf5")
    assert source.metric == metric
    found = (source.vectors, source.queries, source.test, source.neighbors)
    for got, expected in zip(found, parts.values(), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_hdf5_without_train_lists_what_it_has(tmp_path):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file["embeddings"] = file["others"] = VECTORS
    with pytest.raises(InputError, match="embeddings"):
        read(tmp_path / "v.h5")


def test_hdf5_without_h5py_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "v.h5").touch()
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(NearishError, match="pip install h5py"):
        read(tmp_path / "v.h5")


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    np.save(tmp_path / "v.npy", VECTORS)
    assert np.array_equal(read("~/v.npy").vectors, VECTORS)


def test_text_columns_are_named_in_any_case(tmp_path):
    (tmp_path / "v.csv").write_text('Version,vector\n1.10,"[1,2]"\n')
    assert read(tmp_path / "v.csv", text=["version"]).attributes.to_pylist() == [{"Version": "1.10"}]
