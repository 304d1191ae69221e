"""Indexes in files: saving, opening, writing through the log, and following a writer."""

import itertools
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nearish
from nearish import durable

VECTORS = np.random.default_rng(0).standard_normal((3000, 16), np.float32)
QUERIES = np.random.default_rng(1).standard_normal((50, 16), np.float32)


def build(count=100, **settings):
    return nearish.build(VECTORS[:count], **{"metric": "euclidean", "kind": "exact"} | settings)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def assert_same_items(index, other):
    assert index.items() == other.items()
    np.testing.assert_array_equal(index.get(index.items()["id"]), other.get(index.items()["id"]))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x"


@pytest.mark.parametrize("kind", nearish.KINDS)
def test_a_file_holds_everything_and_outlives_being_saved_over(kind, path):
    ids, attributes = [f"é{n}" for n in range(2900)], {"n": range(2900)}
    index = build(2900, kind=kind, metric="cosine", precision="float16", recall=0.9, ids=ids, attributes=attributes)
    index.add(VECTORS[-5:], list("abcde"))
    index.remove(ids[:9])
    index.tune(QUERIES)
    index.save(path)
    opened = nearish.open(path)
    build().save(path)
    assert names(path.parent) == ["x"]
    for setting in ("kind", "metric", "precision", "dim", "count", "recall", "measured_recall", "options"):
        assert opened.info()[setting] == index.info()[setting]
    assert opened.search(QUERIES).to_arrow() == index.search(QUERIES).to_arrow()
    assert_same_items(opened, index)
    assert opened.refresh()
    assert_same_items(opened, build())


@pytest.mark.parametrize("kind", nearish.KINDS)
def test_a_reader_follows_a_writer_through_its_log_and_its_folds(kind, path):
    writer = build(2500, kind=kind, path=path)
    reader = nearish.open(path)
    writes = [
        lambda: writer.add(VECTORS[2500:].astype(np.float64)[::2], attributes={"tags": [["a"]] * 250}),
        lambda: writer.upsert(VECTORS[:2], [5, -1], [{"n": 1}, {}]),
        lambda: writer.update([6, 5], {"n": [2, None]}),
        lambda: (writer.remove(where={"n": 2}), writer.save(path), writer.add(QUERIES[0])),
        lambda: writer.remove(range(1500)),
        lambda: writer.tune(QUERIES),
    ]
    for write in writes:
        before = reader.items()
        write()
        assert reader.items() == before
        assert reader.refresh()
        assert not reader.refresh()
        assert_same_items(reader, writer)
    assert_same_items(nearish.open(path), writer)
    assert nearish.recall(reader.search(QUERIES, exact=True), writer.search(QUERIES, exact=True)) == 1
    writer.close()
    assert names(path.parent) == ["x"]
    assert_same_items(nearish.open(path), reader)


def test_a_seed_gives_the_same_bytes(tmp_path):
    for threads in (1, 2):
        build(3000, kind="graph", threads=threads, attributes={"n": range(3000)}).save(tmp_path / str(threads))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_damage_anywhere_is_reported_by_open_and_by_verify(path):
    build(3000, kind="ivfpq", attributes={"n": range(3000)}).save(path)
    sound = path.read_bytes()
    for offset in [0, 8, len(sound) - 1, *np.random.default_rng(0).integers(0, len(sound), 30)]:
        for damaged in (sound[:offset], sound[:offset] + bytes([sound[offset] ^ 1]) + sound[offset + 1 :]):
            path.write_bytes(damaged)
            for call in (nearish.open, nearish.verify, lambda path: nearish.open(path, write=True)):
                with pytest.raises(nearish.DamagedFileError, match="damaged"):
                    call(path)
    assert names(path.parent) == ["x"]


def test_a_damaged_log_is_reported_and_a_reader_keeps_what_it_had(path):
    with build(path=path) as writer:
        reader = nearish.open(path)
        writer.add(QUERIES)
        os.truncate(f"{path}-wal", 500)
        for call in (lambda: nearish.open(path), lambda: nearish.verify(path), reader.refresh):
            with pytest.raises(nearish.DamagedFileError, match="x-wal is damaged"):
                call()
        assert len(reader) == 100
    assert reader.refresh()
    assert len(reader) == 150


def test_a_reader_refuses_writes(path):
    build().save(path)
    index = nearish.open(path)
    for write in (index.add, index.tune, lambda v: index.upsert(v[0], 1), lambda v: index.update(1, {"n": 1})):
        with pytest.raises(nearish.ReadOnlyError, match="write=True"):
            write(QUERIES)
    with pytest.raises(nearish.ReadOnlyError):
        index.remove(1)
    assert names(path.parent) == ["x"]


def test_index_refuses_a_file_that_exists_and_build_replaces_it(path):
    with nearish.Index(16, metric="dot", path=path) as index:
        assert len(nearish.open(path)) == 0
        index.add(QUERIES)
    with pytest.raises(nearish.FileError, match="exists"):
        nearish.Index(16, metric="dot", path=path)
    with pytest.raises(nearish.InputError):
        build(path=path, ids=[1])
    assert len(nearish.open(path)) == 50
    build(path=path).close()
    assert len(nearish.open(path)) == 100


def test_paths_that_cannot_hold_an_index(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "x"):
        for call in (build().save, nearish.open, nearish.verify, lambda path: nearish.open(path, write=True)):
            with pytest.raises(nearish.FileError):
                call(path)
    with pytest.raises(nearish.InputError, match="file name"):
        build().save(None)
    assert names(tmp_path) == []


def test_the_log_is_folded_as_it_grows(path):
    batch = np.ones((250, 1024), np.float32)
    with nearish.Index(1024, metric="dot", kind="exact", path=path) as index:
        for _ in range(16):
            index.upsert(batch, range(250))
        assert sum(each.stat().st_size for each in path.parent.iterdir()) < 10 * batch.nbytes
        assert len(nearish.open(path)) == 250


def test_a_log_that_would_be_slow_to_replay_is_folded(path, monkeypatch):
    monkeypatch.setattr(durable, "REPLAY_SECONDS", 2.5)
    monkeypatch.setattr(durable, "time", SimpleNamespace(thread_time=itertools.count().__next__))  # a second a write
    with build(path=path) as index:
        logged = [(index.add(query), "x-wal" in names(path.parent))[1] for query in QUERIES[:6]]
    assert logged == [True, True, False] * 2


def test_a_writer_that_is_dropped_leaves_its_writes_to_the_next(path):
    build(path=path).add(QUERIES)
    assert names(path.parent) == ["x", "x-wal"]
    with nearish.open(path, write=True) as index:
        assert index.add(QUERIES[0]).tolist() == [150]
        assert len(nearish.open(path)) == 151


def test_a_log_that_was_folded_is_not_applied_again(path, tmp_path):
    with build(path=path) as index:
        index.add(QUERIES)
        shutil.copy(f"{path}-wal", tmp_path / "kept")
    shutil.move(tmp_path / "kept", f"{path}-wal")  # as after a kill between replacing the file and deleting the log
    with nearish.open(path, write=True) as index:
        index.remove(0)
        assert len(index) == len(nearish.open(path)) == 149


def test_saving_equal_contents_over_a_file_drops_its_log(path):
    build(path=path).add(QUERIES)
    reader = nearish.open(path)
    build().save(path)
    with nearish.open(path, write=True) as writer:
        writer.add(VECTORS[-70:])
        reader.refresh()
        assert len(reader) == 170
        assert_same_items(reader, writer)


def test_a_writer_notices_that_its_file_was_replaced(path, tmp_path):
    build(7).save(tmp_path / "other")
    with build(path=path) as index:
        index.add(QUERIES)
        (tmp_path / "other").replace(path)
        with pytest.raises(nearish.FileError, match="replaced"):
            index.add(QUERIES)
    assert len(nearish.open(path)) == 7


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
def test_the_lock_and_the_log_belong_to_the_real_file(path, tmp_path):
    build().save(path)
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    with nearish.open(tmp_path / "link", write=True) as index:
        index.add(QUERIES)
        assert len(nearish.open(path)) == 150
        assert (tmp_path / "x-wal").stat().st_mode == path.stat().st_mode
        with pytest.raises(nearish.LockedError):
            build().save(path)
    assert names(tmp_path) == ["link", "x"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_vectors_that_belong_on_disk_are_mapped_from_the_newest_file(path):
    def mappings():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return [line.partition(str(path))[2].strip() for line in lines if str(path) in line]

    with build(3000, kind="ivfpq", path=path) as index:
        assert mappings() == [""]
        index.add(QUERIES)
        index.save(path)
        assert mappings() == [""]  # and not "(deleted)"
        np.testing.assert_array_equal(index.get(range(2999, 3050)), [VECTORS[-1], *QUERIES])
