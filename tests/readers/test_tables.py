"""Parquet and Arrow, in files and in memory."""

import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import nearish
from nearish import FileError, InputError, read
from nearish.readers.tables import read_table

VECTORS = np.random.default_rng(0).integers(0, 100, (50, 4)).astype(np.float32)
LISTS = {
    "list": pa.list_(pa.float32()),
    "large": pa.large_list(pa.float64()),
    "fixed": pa.list_(pa.float32(), 4),
    "bytes": pa.list_(pa.int8()),
    "half": pa.list_(pa.float16()),
}


def table(kind=LISTS["list"], rows=None):
    """A slice, whose buffers begin with other rows."""
    vectors = pa.array([[9.0] * 4, *(VECTORS.tolist() if rows is None else rows)]).cast(kind)
    count = len(vectors) - 1
    return pa.table({"ID": range(99, 100 + count), "embedding": vectors, "n": [f"n{at}" for at in range(-1, count)]})[
        1:
    ]


def saved(name, write):
    def save(given):
        write(given, name)
        return name

    return save


def write_stream(given, name):
    with pa.ipc.new_stream(name, given.schema) as writer:
        writer.write_table(given, 20)


FORMS = {
    "Parquet": saved("v.parquet", lambda given, name: parquet.write_table(given, name, row_group_size=20)),
    "Feather": saved("v.feather", feather.write_feather),
    "stream": saved("v.arrow", write_stream),
    "table": lambda given: given,
    "reader": lambda given: given.to_reader(7),
    "pandas": lambda given: given.to_pandas().set_index("ID"),
    "Polars": pl.from_arrow,
}


@pytest.mark.parametrize("kind", LISTS.values(), ids=LISTS)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_whole_and_in_batches(form, kind, small_batches):
    batches = list(read(form(table(kind))).batches())
    source = read(form(table(kind)))
    assert len(batches) > 1 and source.dim == 4
    for parts in (batches, [source]):
        np.testing.assert_array_equal(np.concatenate([part.vectors for part in parts]), VECTORS)
        assert [each for part in parts for each in part.ids] == list(range(100, 150))
        assert pa.concat_tables(part.attributes for part in parts).to_pydict() == {"n": [f"n{at}" for at in range(50)]}


@pytest.mark.parametrize("kind", ["list", "fixed"])
@pytest.mark.parametrize("form", ["Parquet", "stream", "table", "Polars"])
def test_null_rows_are_named_or_skipped_and_shift_nothing(form, kind, small_batches):
    rows = [None if at in (33, 34, 49) else row for at, row in enumerate(VECTORS.tolist())]
    given = FORMS[form](table(LISTS[kind], rows))
    with pytest.raises(InputError, match=r"row 33: .*skip_null"):
        read(given).vectors.sum()
    source = read(given, skip_null=True)
    assert source.count is None and len(source.ids) == 47
    np.testing.assert_array_equal(source.vectors, VECTORS[source.ids - 100])
    assert source.attributes["n"].to_pylist() == [f"n{each - 100}" for each in source.ids]


@pytest.mark.parametrize(
    ("row", "bad", "message"),
    [
        (0, [1.0], "1 values"),
        (41, [1.0] * 5, "5 values"),
        (41, [1, None, 3, 4], "value 1"),
        (7, [1e300] * 4, "float32"),
    ],
)
def test_a_bad_row_is_named(row, bad, message, small_batches):
    rows = VECTORS.tolist()
    rows[row] = bad
    with pytest.raises(InputError, match=rf"v\.parquet, row {row}: .*{message}"):
        read(FORMS["Parquet"](table(LISTS["large"], rows))).vectors.sum()


def test_choosing_columns():
    wide = np.tile(VECTORS, 4).tolist()
    given = pa.table({"sku": range(50), "title": wide, "image": wide, "tags": [[1] * (at % 3) for at in range(50)]})
    with pytest.raises(InputError, match="'title', 'image'; name one"):
        read(given)
    with pytest.raises(InputError, match=r"no column 'photo'.*'image'"):
        read(given, vector="photo")
    source = read(given, vector="image")
    assert (source.ids, source.attributes.column_names) == (None, ["sku", "tags"])
    source = read(given, vector="image", id="sku", columns=["title"])
    assert (source.ids.tolist(), source.attributes.column_names) == (list(range(50)), ["title"])
    assert read(given.drop_columns("title")).dim == 16  # lists of many lengths are not vectors
    assert read(table(), id=False).attributes.column_names == ["ID", "n"]


def test_a_column_for_each_dimension_goes_by_its_number():
    vectors = np.tile(VECTORS, 3) + np.arange(12)
    frame = pd.DataFrame(vectors).add_prefix("v").sort_index(axis=1).assign(price=1.5)
    np.testing.assert_array_equal(read(frame).vectors, vectors)
    np.testing.assert_array_equal(read(frame, vector="v*").vectors, vectors)
    np.testing.assert_array_equal(read(frame, vector=["v3", "v1"]).vectors, vectors[:, [3, 1]])


def test_ids_of_other_types():
    def ids(values):
        return read(pa.table({"id": values, "v": [[1.0], [2.0]]})).ids.tolist()

    keys = [uuid.UUID(int=at) for at in (1, 2)]
    assert ids(pa.array([key.bytes for key in keys], pa.uuid())) == list(map(str, keys))
    assert ids(pa.array(["a", "b"]).dictionary_encode()) == ["a", "b"]
    assert ids([1.0, 2.0]) == [1, 2]
    for values, message in (([1, None], "row 1"), ([1.5, 2.0], "integers or strings"), ([2.0**60, 1.0], "integers")):
        with pytest.raises(InputError, match=message):
            ids(values)


def test_a_spark_folder_with_partitions(small_batches):
    parquet.write_to_dataset(table().append_column("year", [[2023] * 20 + [2024] * 30]), "out", ["year"])
    parquet.write_table(table()[:0], "out/year=2023/0.parquet")
    for name in ("_SUCCESS", ".part.parquet.crc", "_metadata.parquet"):
        Path("out", name).write_text("x")
    assert read("out").count == 50
    index = nearish.build("out", metric="euclidean", kind="exact")
    np.testing.assert_array_equal(index.get(range(100, 150)), VECTORS)
    assert index.items(where={"year": 2023})["id"].to_pylist() == list(range(100, 120))
    batches = read("out", id=False, columns=["year"]).batches()
    assert [year for batch in batches for year in batch.attributes["year"].to_pylist()] == [2023] * 20 + [2024] * 30
    parquet.write_table(table().drop_columns("embedding"), "out/z.parquet")
    with pytest.raises(InputError, match=r"z\.parquet has the column 'embedding'"):
        read("out", skip_null=True)
    Path("out/_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta"):
        read("out")


def test_a_reader_says_that_it_has_been_read():
    source = read(table().to_reader(7))
    assert sum(len(batch.ids) for batch in source.batches()) == 50
    with pytest.raises(InputError, match="only once"):
        source.vectors.sum()


def test_a_table_with_no_rows():
    source = read(FORMS["Parquet"](table(LISTS["fixed"])[:0]))
    assert (list(source.batches()), source.vectors.shape, len(source.ids)) == ([], (0, 4), 0)


@pytest.mark.parametrize("form", ["Parquet", "Feather", "stream"])
@pytest.mark.parametrize("keep", [0, 5, -20])
def test_a_file_cut_short_is_named(form, keep):
    path = Path(FORMS[form](table()))
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(FileError, match=path.name):
        read(path).vectors.sum()


def test_a_plain_table():
    Path("edges.csv").write_bytes(b"\xef\xbb\xbfEdges;;\r\n\r\nfrom;to;distance\r\n1;2;0,5\r\n;;\r\n2;1;NULL\r\n")
    expected = {"from": [1, 2], "to": [2, 1], "distance": [0.5, None]}
    assert read_table("edges.csv").to_pydict() == expected
    parquet.write_table(pa.table(expected), "edges.parquet")
    assert read_table("edges.parquet").to_pydict() == expected
    Path("edges.csv").write_text("1,2\n2,1\n")
    assert read_table("edges.csv").to_pydict() == {"column0": [1, 2], "column1": [2, 1]}


STREAM = """
import sys, nearish, nearish.readers.records, nearish.readers.sheets, pandas, pyarrow.parquet
def peak():
    return int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) << 10
nearish.readers.sheets.MAX_WORKERS = 2
before = peak()
for name in sys.argv[1:]:
    print(sum(len(batch.vectors) for batch in nearish.read(name).batches()), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_batches_keep_little_resident():
    vectors = np.zeros((80_000, 1000), np.float32)
    big = pa.table({"v": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 1000)})
    np.lib.format.open_memmap("v.npy", "w+", vectors.dtype, vectors.shape).flush()
    feather.write_feather(big, "v.arrow", "uncompressed", chunksize=len(big))
    parquet.write_table(big, "v.parquet", row_group_size=len(big), use_dictionary=False, write_statistics=False)
    names = ["v.npy", "v.arrow", "v.parquet"]
    printed = subprocess.run([sys.executable, "-c", STREAM, *names], capture_output=True, check=True).stdout
    Path("v.arrow").unlink()
    counts, growth = np.array(printed.split(), int).reshape(3, 2).T
    assert list(counts) == [len(vectors)] * 3
    assert growth.max() < 0.75 * vectors.nbytes


def test_a_column_called_id_can_be_an_attribute_beside_a_tensor():
    given = pa.table({"id": [1, 2], "sku": ["a", "b"], "v": pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2))})
    index = nearish.build(read(given, id="sku"), metric="dot", kind="exact")
    assert index.items().to_pylist() == [{"id": "a", "id_": 1}, {"id": "b", "id_": 2}]
