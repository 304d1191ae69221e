"""A write that is on disk is never reported as one that was not made."""

import sys

import numpy as np
import pytest
from oracle import gaussian

import nearish
from nearish import durable

VECTORS = gaussian(100, 8)
PAGED = gaussian(4000, 32)


def exhausted(*_):
    raise MemoryError


def test_a_fold_without_memory_does_not_fail_the_write(tmp_path, monkeypatch):
    path = tmp_path / "a.nearish"
    with nearish.build(VECTORS[:1], metric="euclidean", kind="exact", path=path) as index:
        with monkeypatch.context() as patch:
            patch.setattr(durable, "LOG_BYTES", 1)
            patch.setattr(durable, "LOG_SHARE", 0)
            patch.setattr(durable.State, "pack", exhausted)
            assert index.add(VECTORS[1:50]).tolist() == list(range(1, 50))
            assert len(index) == len(nearish.open(path)) == 50
        index.add(VECTORS[50:])
    np.testing.assert_array_equal(nearish.open(path).get(range(100)), VECTORS)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reads the whole file")
def test_a_rebuild_without_memory_says_that_the_write_is_saved(tmp_path, monkeypatch):
    path = tmp_path / "a.nearish"
    with nearish.Index(32, metric="euclidean", kind="diskann", memory="2MB", path=path) as index:
        with monkeypatch.context() as patch:
            patch.setattr(durable.Home, "_read_file", exhausted)
            with pytest.raises(nearish.FileError, match="is written, but memory ran out"):
                index.add(PAGED)
        assert len(nearish.open(path)) == 4000
        monkeypatch.setattr(durable.bulk, "rebuilt", exhausted)
        with pytest.warns(UserWarning, match="the write is saved.*out of memory"):
            assert index.remove(range(3000)) == 3000
        assert len(index) == len(nearish.open(path)) == 1000
