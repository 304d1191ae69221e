"""The index file as a container of arrays: what goes in comes out, and any damage is reported."""

import json
import os
import stat
import sys

import numpy as np
import pytest
import xxhash

from nearish.errors import DamagedFileError, FileError
from nearish.jobs import Job
from nearish.storage import file
from nearish.storage.sections import sealed

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
JOB = Job()


def read(path, mapped=()):
    return file.read(path, lambda meta: set(mapped), JOB)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "small.nearish"
    file.write(path, {"name": "é"}, {"a": np.arange(5), "b": np.ones((3, 2), np.float32)}, JOB)
    return path


@pytest.mark.parametrize("mapped", [False, True])
def test_arrays_come_back(tmp_path, mapped):
    rng = np.random.default_rng(0)
    large = rng.integers(0, 255, (2 * file.CHUNK // 100 + 7, 100), np.uint8)
    arrays = {
        "large": large,
        "one chunk": np.arange(file.CHUNK // 4, dtype=np.int32),
        "one chunk with its padding": np.ones(file.CHUNK - 64, np.uint8),
        "strided": rng.random((50, 8))[::2, ::3],
        "empty": np.zeros((0, 4), np.float16),
        "scalar": np.array(7),
        "flags": np.array([True, False]),
        "fields": np.array([(1, 2.5)], [("a", "<i4"), ("b", "<f4")]),
    }
    path = tmp_path / "x"
    identity = file.write(path, {"k": [1, None]}, arrays | {"large": [large[:11], large[11:11], large[11:]]}, JOB)
    contents = read(path, arrays if mapped else ())
    assert contents.meta == {"k": [1, None]}
    assert contents.identity == identity == file.identity(path)
    assert contents.arrays.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(contents.arrays[name], array, strict=True)
    assert contents.arrays["large"].ctypes.data % 64 == 0
    assert contents.arrays["large"].flags.writeable == (not mapped or sys.platform == "win32")


def test_equal_contents_give_equal_bytes(tmp_path):
    a, b = np.arange(9), np.ones(3)
    file.write(tmp_path / "1", {}, {"a": a, "b": b}, JOB)
    file.write(tmp_path / "2", {}, {"b": b, "a": [a[:4], a[4:]]}, JOB)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_every_changed_byte_is_found(path):
    with path.open("r+b", buffering=0) as stream:
        for offset, byte in enumerate(path.read_bytes()):
            stream.seek(offset)
            stream.write(bytes([byte ^ 1 << offset % 8]))
            with pytest.raises(DamagedFileError, match="is damaged"):
                read(path, ["b"]) if offset % 2 else file.verify(path, JOB)
            stream.seek(offset)
            stream.write(bytes([byte]))
    file.verify(path, JOB)


def test_every_other_length_is_found(path):
    for size in [path.stat().st_size + 1, *range(path.stat().st_size - 1, 100, -61), *range(100, -1, -1)]:
        os.truncate(path, size)
        with pytest.raises(DamagedFileError, match="is damaged"):
            read(path)


def test_other_files_are_not_called_damaged(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(100))
    for name, message in [("x.npy", "not a nearish index"), ("absent", "cannot read"), (".", "folder")]:
        with pytest.raises(FileError, match=message) as caught:
            read(tmp_path / name)
        assert not isinstance(caught.value, DamagedFileError)


def forge(path, sections, version=file.VERSION):
    """A file with sound checksums on a header that says anything."""
    header = json.dumps({"meta": {}, "sections": sections}).encode()
    front = header.ljust(file.PAGE - file.PREAMBLE_SIZE, b"\0")
    fields = (file.MAGIC, version, len(header), file.PAGE, 2 * file.PAGE, xxhash.xxh3_128_digest(front))
    path.write_bytes(sealed(file.PREAMBLE.pack(*fields)) + front + bytes(file.PAGE))


def test_a_newer_format_asks_for_an_upgrade(path):
    forge(path, [], version=file.VERSION + 1)
    with pytest.raises(FileError, match=r"format version 2.*upgrade"):
        read(path)


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("<f4", [2**50]), ("<f4", [-1]), ("<f4", [0, 2**70]), ("<f4", [1.5]), ("|O", [1]), ("?!", [1]), (3, None)],
)
def test_a_header_is_checked_before_it_is_believed(path, dtype, shape):
    forge(path, [{"name": "a", "dtype": dtype, "shape": shape}])
    with pytest.raises(DamagedFileError, match="header"):
        read(path)


def test_an_interrupted_write_leaves_only_the_old_file(path):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        file.write(path, {}, {"a": np.ones(9)}, Job(progress=interrupt))
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@posix
def test_replacing_keeps_permissions_and_links(path):
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    file.write(link, {"new": True}, {}, JOB)
    assert link.is_symlink()
    assert read(path).meta == {"new": True}
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_mapped_arrays_outlive_their_file(path):
    old = read(path, ["a"]).arrays["a"]
    file.write(path, {}, {"a": np.zeros(2)}, JOB)
    assert old.tolist() == [0, 1, 2, 3, 4]
