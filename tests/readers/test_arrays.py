"""The binary formats, written by their own libraries or from their specifications."""

import json
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import safetensors.numpy

import nearish
from nearish import FileError, InputError, read

VECTORS = np.random.default_rng(0).integers(0, 100, (50, 6)).astype(np.float32)


def write_vecs(dtype):
    return lambda name, rows: Path(name).write_bytes(
        b"".join(struct.pack("<i", len(row)) + row.astype(dtype).tobytes() for row in rows)
    )


def write_bin(dtype):
    return lambda name, rows: Path(name).write_bytes(struct.pack("<II", *rows.shape) + rows.astype(dtype).tobytes())


def write_bfloat16(name, rows):
    data = (rows.view("<u4") >> 16).astype("<u2").tobytes()
    header = json.dumps({"v": {"dtype": "BF16", "shape": rows.shape, "data_offsets": [0, len(data)]}}).encode()
    Path(name).write_bytes(struct.pack("<Q", len(header)) + header + data)


def write_hdf5(**options):
    def write(name, rows):
        with h5py.File(name, "w") as file:
            file.create_dataset("group/embeddings", data=rows, **options)

    return write


WRITERS = {
    "v.npy": np.save,
    "fortran.npy": lambda name, rows: np.save(name, np.asfortranarray(rows)),
    "v.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "fortran.npz": lambda name, rows: np.savez(name, np.asfortranarray(rows)),
    "v.safetensors": lambda name, rows: safetensors.numpy.save_file({"v": rows}, name, {"by": "test"}),
    "half.safetensors": lambda name, rows: safetensors.numpy.save_file({"v": rows.astype("f2")}, name),
    "brain.safetensors": write_bfloat16,
    "v.fvecs": write_vecs("<f4"),
    "v.ivecs": write_vecs("<i4"),
    "v.bvecs": write_vecs("u1"),
    "v.fbin": write_bin("<f4"),
    "v.u8bin": write_bin("u1"),
    "v.i8bin": write_bin("i1"),
    "v.ibin": write_bin("<i4"),
    "v.h5": write_hdf5(),
    "packed.h5": write_hdf5(compression="gzip", chunks=(4, 6)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_whole_in_batches_and_in_a_list(name, small_batches):
    WRITERS[name](name, VECTORS)
    source = read(name)
    assert (source.count, source.dim, source.files) == (50, 6, (Path(name),))
    batches = [batch.vectors for batch in source.batches()]
    assert len(batches) > 2 and not any(isinstance(each, np.memmap) for each in batches)
    np.testing.assert_array_equal(np.concatenate(batches), VECTORS)
    np.testing.assert_array_equal(source.vectors, VECTORS)
    np.testing.assert_array_equal(read([name, name]).vectors, np.tile(VECTORS, (2, 1)))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("keep", [0, 3, 21, -1])
def test_a_file_cut_short_is_named(name, keep):
    WRITERS[name](name, VECTORS)
    Path(name).write_bytes(Path(name).read_bytes()[:keep])
    with pytest.raises(FileError, match=name):
        read(name)


def test_a_slice_of_a_larger_file_gives_the_rows_it_has():
    Path("base.fbin.crop_nb_50").write_bytes(struct.pack("<II", 10**9, 6) + VECTORS.tobytes())
    np.testing.assert_array_equal(read("base.fbin.crop_nb_50").vectors, VECTORS)


def test_true_neighbours_come_without_their_distances():
    Path("truth.ibin").write_bytes(struct.pack("<II", 50, 6) + VECTORS.astype("<i4").tobytes() + VECTORS.tobytes())
    np.testing.assert_array_equal(read("truth.ibin").vectors, VECTORS)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("v.fvecs", struct.pack("<if", 2**31 - 1, 0), "2,147,483,647 dimensions"),
        ("v.fvecs", struct.pack("<if", -1, 0), "-1 dimensions"),
        ("v.fvecs", struct.pack("<ififif", 1, 0, 1, 0, 2, 0), "row 2"),
        ("v.fbin", struct.pack("<II", 2**32 - 1, 2**32 - 1), "dimensions"),
        ("v.u8bin", struct.pack("<IIff", 1, 2, 0, 0), "wrong ending"),
        ("v.safetensors", struct.pack("<Q", 2**60) + b"{}", "not a safetensors"),
        ("v.safetensors", struct.pack("<Q", 2) + b"[]", "v.safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_is_not_believed(name, contents, message):
    Path(name).write_bytes(contents)
    with pytest.raises(nearish.NearishError, match=message):
        read(name).vectors.sum()


def test_several_arrays_are_listed_and_flat_ones_label_the_rows(small_batches):
    names = np.array([f"n{row}" for row in range(50)])
    np.savez("v.npz", users=VECTORS[:5], items=VECTORS, ids=np.arange(50) * 2, name=names, secret=names.astype(object))
    with pytest.raises(InputError, match="'users', 'items'"):
        read("v.npz")
    batches = list(read("v.npz", vector="items").batches())
    assert [each for batch in batches for each in batch.ids] == list(range(0, 100, 2))
    assert [each for batch in batches for each in batch.attributes["name"]] == list(names)
    source = read("v.npz", vector="items", id="name", columns=[])
    assert (list(source.ids), source.attributes) == (list(names), None)
    with pytest.raises(InputError, match="never unpickled"):
        read("v.npz", vector="items", id="secret")


def test_hdf5_text_ids():
    with h5py.File("v.h5", "w") as file:
        file["vectors"], file["id"] = VECTORS[:2], ["é", "longer"]
    assert read("v.h5").ids.tolist() == ["é", "longer"]


def test_a_folder_is_read_in_the_order_of_its_numbers():
    Path("parts").mkdir()
    for number in (10, 2):
        np.save(f"parts/part-{number}.npy", VECTORS + number)
    Path("parts/README.txt").write_text("Two parts")
    np.testing.assert_array_equal(read("parts").vectors, np.concatenate([VECTORS + 2, VECTORS + 10]))
    np.save("parts/part-11.npy", VECTORS[:, :3])
    with pytest.raises(InputError, match=r"part-11\.npy has 3 dimensions"):
        read("parts")
    Path("parts/other.csv").touch()
    with pytest.raises(InputError, match="mixes"):
        read("parts")


def test_a_matrix_has_no_columns_to_name():
    np.save("v.npy", VECTORS)
    with pytest.raises(InputError, match="no columns"):
        read("v.npy", id="sku")


@pytest.mark.parametrize("form", [dict, pa.table, pd.DataFrame, lambda columns: pa.table(columns).to_pylist()])
def test_arrays_in_memory_come_in_batches_too(form, small_batches):
    source = nearish.Source(VECTORS, ids=range(100, 150), attributes=form({"n": list(range(50))}))
    index = nearish.Index(6, metric="euclidean", kind="exact")
    for batch in pickle.loads(pickle.dumps(source)).batches():
        index.add(*batch)
    assert index.items().to_pylist() == [{"id": 100 + row, "n": row} for row in range(50)]
    for count in (49, 51):
        with pytest.raises(InputError, match=f"ids for {count} items"):
            list(nearish.Source(VECTORS, ids=range(count)).batches())


def test_links_in_a_folder_give_each_file_once():
    for folder, shift in (("parts/b", 0), ("parts/c", 1), ("elsewhere", 2)):
        Path(folder).mkdir(parents=True)
        np.save(f"{folder}/v.npy", VECTORS + shift)
    links = {"a": "c", "b/loop": "..", "b/same.npy": "v.npy", "d": "../elsewhere", "e": "../elsewhere", "self": "self"}
    for link, target in links.items():
        Path("parts", link).symlink_to(target, target_is_directory=not target.endswith(".npy"))
    source = read("parts")
    assert [path.as_posix() for path in source.files] == ["parts/b/v.npy", "parts/c/v.npy", "parts/d/v.npy"]
    np.testing.assert_array_equal(source.vectors, np.concatenate([VECTORS + shift for shift in range(3)]))


@pytest.mark.parametrize("name", ["v.npy.gz", "v.bvecs.gz", "v.fbin.zst", "v.h5.bz2", "v.parquet.lz4", "v.arrow.gz"])
def test_a_compressed_binary_file_must_be_decompressed(name):
    Path("parts").mkdir()
    with pa.output_stream(f"parts/{name}") as file:
        file.write(VECTORS.tobytes())
    for path in ("parts", f"parts/{name}"):
        with pytest.raises(InputError, match="decompress it first"):
            read(path)


def test_parquet_that_is_only_named_after_its_codec_is_read():
    pd.DataFrame({"v": list(VECTORS)}).to_parquet("v.parquet.gz", compression="gzip")
    np.testing.assert_array_equal(read("v.parquet.gz").vectors, VECTORS)


@pytest.mark.parametrize("name", ["train", "test", "id"])
@pytest.mark.parametrize("chunked", [False, True])
def test_hdf5_values_that_were_never_written_are_refused(name, chunked):
    shape = (50,) if name == "id" else (10**12, 6)
    with h5py.File("v.h5", "w", userblock_size=512) as file:
        dataset = file.create_dataset(name, shape, "i4", chunks=(10, *shape[1:]) if chunked else None)
        if chunked:
            dataset[:10] = 1
        if name != "train":
            file["train"] = VECTORS
    with pytest.raises(FileError, match=f"{name}.*not all of its values were written"):
        read("v.h5")


def test_hdf5_is_checked_only_where_it_is_read():
    with h5py.File("v.h5", "w") as file:
        file.create_dataset("train", data=VECTORS, chunks=(7, 4))
        file.create_dataset("spare", (10**12, 6), "f4")
        file.create_virtual_dataset("virtual", h5py.VirtualLayout((10**12, 6), "f4"))
    np.testing.assert_array_equal(read("v.h5").vectors, VECTORS)
    with pytest.raises(FileError, match="other files"):
        read("v.h5", vector="virtual")
