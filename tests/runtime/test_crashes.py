"""Writers that are killed, interrupted or out of space."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import nearish

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
VECTORS = np.random.default_rng(0).standard_normal((6000, 16), np.float32)


@pytest.mark.parametrize("kind", ["graph", "ivfpq"])  # one is read into memory, and the other mapped
def test_a_killed_writer_loses_no_write_and_shows_none_by_half(kind, tmp_path):
    durability = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "durability.py"))
    assert durability["run"](tmp_path, 3, kind, count=3000)["writes that returned"] >= 3


def test_a_save_that_is_killed_leaves_the_old_file_and_no_lock(python, tmp_path):
    nearish.build(VECTORS[:10], metric="dot").save(tmp_path / "x")
    child = python("""
        def stall(stage, done, total):
            if stage == "Saving":
                print(stage)
                input()
        nearish.build(vectors, metric="dot", kind="exact", path="x", progress=stall)
    """)
    assert child.stdout.readline() == "Saving\n"
    child.kill()
    child.wait()
    with nearish.open(tmp_path / "x", write=True) as index:
        assert len(index) == 10
    assert list(tmp_path.iterdir()) == [tmp_path / "x"]


@posix
def test_a_full_disk_loses_nothing(python, tmp_path):
    child = python("""
        import errno, resource
        def refused(call, *arguments):
            try:
                call(*arguments)
            except nearish.FileError as error:
                return error
            raise AssertionError("there was room")

        index = nearish.build(vectors, metric="euclidean", kind="exact", path="x")
        index.add(vectors[:1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
        assert refused(index.upsert, -vectors, range(3000)).errno == errno.EFBIG
        assert len(index) == 3001 and (index.get(7) == vectors[7]).all()
        assert os.path.getsize("x-wal") < 1000
        assert "free some space" in str(refused(index.save, "x"))
        refused(index.save, "y")
        index.remove([0, 1, 2])
        assert "No write is lost" in str(refused(index.close))
    """)
    child.finish()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x", "x-wal"]
    np.testing.assert_array_equal(nearish.open(tmp_path / "x").get(range(3, 3001)), [*VECTORS[3:3000], VECTORS[0]])
    assert len(nearish.open(tmp_path / "x")) == 2998


@pytest.mark.parametrize("kind", [kind for kind in nearish.KINDS if kind != "exact"])
def test_an_interrupted_write_is_seen_by_nobody(kind, tmp_path):
    def interrupt(stage, done, total):
        if armed:
            armed.clear()
            assert not reader.refresh()  # although the record is in the log by now
            raise KeyboardInterrupt

    path, armed = tmp_path / "x", []
    nearish.build(VECTORS[:1000], metric="euclidean", kind=kind).save(path)
    reader = nearish.open(path)
    with nearish.open(path, write=True, progress=interrupt) as index:
        before = index.search(VECTORS[:20]).to_arrow()
        armed.append(True)
        with pytest.raises(KeyboardInterrupt):
            index.upsert(-VECTORS, range(6000))
        assert index.search(VECTORS[:20]).to_arrow() == before
        assert index.add(VECTORS[-1]).tolist() == [1000]
        reader.refresh()
        for each in (index, reader):
            np.testing.assert_array_equal(each.get(each.items()["id"]), [*VECTORS[:1000], VECTORS[-1]])


@posix
def test_ctrl_c_at_any_moment_leaves_the_writer_and_its_file_agreeing(python):
    child = python("""
        def press(*_):
            raise KeyboardInterrupt

        rng = np.random.default_rng(0)
        signal.signal(signal.SIGALRM, press)
        writer = nearish.build(vectors, metric="euclidean", kind="graph", attributes={"step": 0}, path="x")
        reader, usual = nearish.open("x"), 0.01
        for step in range(100):
            ids = rng.choice(3000, 33, replace=False)
            try:
                signal.setitimer(signal.ITIMER_REAL, usual * rng.uniform(0.01, 2))
                writer.upsert(-vectors[ids], ids, {"step": step}) if step % 5 else writer.save("x")
                signal.setitimer(signal.ITIMER_REAL, 0)
                usual *= 0.8
            except KeyboardInterrupt:
                usual *= 1.2
            reader.refresh()
            items = writer.items()
            assert reader.items() == items and (reader.get(items["id"]) == writer.get(items["id"])).all()
        writer.close()
        assert nearish.open("x").items() == items
    """)
    child.finish()


@posix
def test_ctrl_c_stops_a_build_and_a_batch(python, tmp_path):
    child = python("""
        def interrupted(call):
            try:
                call()
            except KeyboardInterrupt:
                return True

        def press(*_):
            os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        many = np.random.default_rng(1).standard_normal((400_000, 16), np.float32)
        index = nearish.build(many, metric="dot", kind="exact")
        index.search(many[:100])
        index.save("x")
        assert interrupted(lambda: nearish.build(many[:50_000], metric="dot", kind="graph", path="x", progress=press))
        threading.Timer(0.2, press).start()
        assert interrupted(lambda: index.search(np.tile(many, (4, 1)), k=1))
        assert len(nearish.open("x")) == 400_000 and len(index.search(many[0]).ids) == 10
    """)
    child.finish()
    assert list(tmp_path.iterdir()) == [tmp_path / "x"]
