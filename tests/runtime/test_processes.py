"""Several processes on one file, fork, and what a fresh process needs."""

import os

import numpy as np
import pytest

import nearish

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
VECTORS = np.random.default_rng(0).standard_normal((3000, 16), np.float32)


def test_a_second_writer_is_refused_until_the_first_is_gone(python, tmp_path):
    child = python("""
        index = nearish.build(vectors[:10], metric="dot", path="x")
        index.add(vectors[10])
        print("ready")
        input()
    """)
    assert child.stdout.readline() == "ready\n"
    path, other = tmp_path / "x", nearish.build(VECTORS[:5], metric="dot")
    for write in (lambda: nearish.open(path, write=True), lambda: other.save(path)):
        with pytest.raises(nearish.LockedError, match="another writer"):
            write()
    with pytest.raises(nearish.LockedError):
        nearish.build(VECTORS, metric="dot", path=path)
    child.kill()
    child.wait()
    with nearish.open(path, write=True) as index:
        assert len(index) == 11


def test_a_reader_misses_no_write_while_the_writer_folds(python, tmp_path):
    path = tmp_path / "x"
    nearish.Index(16, metric="dot", kind="exact", path=path).close()
    (tmp_path / "returned").touch()
    child = python("""
        with nearish.open("x", write=True) as index, open("returned", "ab", buffering=0) as returned:
            for row in range(300):
                index.add(vectors[row])
                returned.write(b".")
                if row % 3 == 0:
                    index.save("x")
    """)
    follower = nearish.open(path)
    while child.poll() is None:
        returned = (tmp_path / "returned").stat().st_size
        follower.refresh()
        for reader in (follower, nearish.open(path)):
            assert len(reader) >= returned
            np.testing.assert_array_equal(reader.get(range(len(reader))), VECTORS[: len(reader)])
    child.finish()
    follower.refresh()
    assert len(follower) == 300


@forks
def test_a_forked_child_searches_and_builds(python):
    child = python("""
        for kind in nearish.KINDS:
            index = nearish.build(vectors, metric="cosine", kind=kind, threads=2)
            found = index.search(vectors[:500], threads=2).ids
            if os.fork() == 0:
                assert (index.search(vectors[:500], threads=2).ids == found).all()
                assert len(nearish.build(vectors, metric="cosine", kind=kind, threads=2)) == 3000
                index.remove(found[0])
                index.add(-vectors[:50])
                os._exit(0)
            assert os.wait()[1] == 0
            assert (index.search(vectors[:500]).ids == found).all()
    """)
    child.finish()


@forks
def test_a_forked_child_reads_its_parents_file_and_cannot_write_it(python):
    child = python("""
        index = nearish.build(vectors[:10], metric="dot", path="x")
        index.add(vectors[10])
        if os.fork() == 0:
            try:
                index.add(vectors[11])
            except nearish.ReadOnlyError:
                index.refresh()
                assert len(index) == 11
                index.close()
                sys.exit(0)
            sys.exit(1)
        assert os.wait()[1] == 0
        assert sorted(os.listdir()) == ["x", "x-lock", "x-wal"]
        index.add(vectors[11])
        print(len(nearish.open("x")))
    """)
    assert child.finish()[0] == "12"


@forks
def test_a_forked_child_does_not_keep_a_dead_writers_lock(python, tmp_path):
    child = python("""
        index = nearish.build(vectors[:10], metric="dot", path="x")
        if os.fork() == 0:
            print("forked")
        sys.stdin.read()
    """)
    assert child.stdout.readline() == "forked\n"
    child.kill()
    child.wait()
    with nearish.open(tmp_path / "x", write=True) as index:
        assert len(index) == 10


@forks
def test_a_child_forked_during_a_write_can_write(python):
    child = python("""
        writing, forked = threading.Event(), threading.Event()
        index = nearish.Index(16, metric="dot", progress=lambda *_: (writing.set(), forked.wait()))
        threading.Thread(target=index.save, args=["x"]).start()
        writing.wait()
        parent = os.fork()
        forked.set()
        index.add(vectors[:5])
        assert len(index) == 5
        assert not parent or os.wait()[1] == 0
    """)
    child.finish()


def test_a_fresh_process_neither_compiles_after_warmup_nor_loads_arrow(python, tmp_path):
    nearish.warmup()
    nearish.build(VECTORS, metric="cosine", ids=list(map(str, range(3000))), attributes={"n": 1}).save(tmp_path / "x")
    child = python("""
        assert nearish.open("x").search(vectors[5], k=1).ids.tolist() == ["5"]
        for kind in nearish.KINDS:
            index = nearish.build(vectors, metric="dot", kind=kind, precision="int8")
            index.add(np.asfortranarray(vectors[:50], np.float64))
            index.remove(range(20))
            index.search(vectors[::30], exclude=[50])
            index.search(vectors[0].tolist(), among=range(100))
            index.within(vectors[0], -10)
        print(*{"pyarrow", "pandas", "rich", "typer", "h5py"} & set(sys.modules))
    """)
    assert child.finish() == ("", "")


def test_it_works_with_nowhere_to_write(python, tmp_path):
    nearish.build(VECTORS[:100], metric="euclidean", kind="exact").save(tmp_path / "x")
    (tmp_path / "x").chmod(0o444)
    tmp_path.chmod(0o555)
    cache = tmp_path / "x" / "cache"  # under a file, where even root can make nothing
    child = python('print(nearish.open("x").search(vectors[5], k=1).ids)', NEARISH_CACHE_DIR=str(cache))
    output, errors = child.finish()
    tmp_path.chmod(0o755)
    assert output == "[5]"
    assert "compiling" in errors
    assert list(tmp_path.iterdir()) == [tmp_path / "x"]
