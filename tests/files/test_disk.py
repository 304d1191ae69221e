"""Indexes that are built in a stream and served by pages: `diskann`, and `ivfpq` under a cap on memory."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import weakref

import numpy as np
import oracle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nearish
from nearish.codecs import store
from nearish.engine import bulk, sizes
from nearish.kernels.scratch import scratch
from nearish.readers import records

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows reads the whole file")

VECTORS, QUERIES = oracle.clustered(9000), oracle.clustered(200, seed=1)
LOTS = np.arange(len(VECTORS)) % 100
MEMORY = "5MB"  # a graph is built in several parts
both_kinds = pytest.mark.parametrize("kind", ["diskann", "ivfpq"])


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(store, "WINDOW", 200_000)


def build(path, kind, vectors=VECTORS, **more):
    settings = {"metric": "euclidean", "memory": MEMORY, "attributes": {"lot": LOTS}} | more
    return nearish.build(vectors, kind=kind, path=path, **settings)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")

    def copy(kind, path):
        if not (folder / kind).exists():
            build(folder / kind, kind).close()
        return shutil.copy(folder / kind, path / "index")

    return copy


@both_kinds
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_a_streamed_build_keeps_the_promise(kind, metric, tmp_path):
    precision = oracle.PRECISIONS[oracle.METRICS.index(metric)]
    stages = set()
    with build(
        tmp_path / "index", kind, metric=metric, precision=precision, progress=lambda s, *_: stages.add(s)
    ) as ix:
        table = oracle.distances(ix.get(range(len(ix))), QUERIES, metric)
        for k, recall in (1, 0.9), (10, 0.95), (10, 0.99), (100, 0.95):
            oracle.assert_recall(ix.search(QUERIES, k, recall=recall).ids, table, k, recall)
        assert oracle.recalls(ix.search(QUERIES, exact=True).ids, table, 10).min() == 1
        assert oracle.recalls(ix.search(QUERIES, effort=150).ids, table, 10).mean() > 0.95  # with no help from a scan
        hits = ix.search(QUERIES[0])
        np.testing.assert_allclose(hits.distances, table[0, hits.ids], rtol=1e-4, atol=1e-5)
        assert ix.info()["memory_bytes"] < VECTORS.nbytes / 2
    assert ("Linking parts" in stages) == (kind == "diskann")
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


def test_copies_and_tight_clusters_keep_the_promise(tmp_path):
    vectors = oracle.clustered(9000, spread=0.004)
    vectors[::3] = vectors[1]
    queries = np.vstack([oracle.clustered(150, seed=1, spread=0.004), vectors[1] + 0.001 * oracle.gaussian(50)])
    with build(tmp_path / "index", "diskann", vectors) as index:
        oracle.assert_recall(index.search(queries).ids, oracle.distances(vectors, queries, "euclidean"))


@both_kinds
def test_filters_keep_the_promise(kind, built, tmp_path):
    index, table = nearish.open(built(kind, tmp_path)), oracle.distances(VECTORS, QUERIES, "euclidean")
    for limit in 1, 10, 60:
        found = index.search(QUERIES, where={"lot": {"$lt": limit}}).ids
        oracle.assert_recall(found, np.where(limit > LOTS, table, np.inf))
    assert 7 not in index.similar(7).ids
    assert set(index.within(QUERIES[0], 4.0, exact=True).ids) == set(np.flatnonzero(table[0] <= 4.0))
    assert index.search(QUERIES[0], 2000).ids[:50].tolist() == table[0].argsort()[:50].tolist()


@both_kinds
def test_changes_are_found_before_and_after_a_rebuild(kind, built, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "O_DIRECT", raising=False)  # measuring recall again would wait for the disk
    path, added = built(kind, tmp_path), oracle.clustered(8000, seed=2, world=1)
    everything, queries = np.vstack([VECTORS, added]), np.vstack([QUERIES[:100], added[:100] + 0.3])
    table = oracle.distances(everything, queries, "euclidean")
    table[:, : len(VECTORS) : 20] = np.inf

    def check(index, count):
        assert len(index) == count - len(VECTORS) // 20
        oracle.assert_recall(index.search(queries).ids, table[:, :count])

    with nearish.open(path, write=True) as index:
        reader = nearish.open(path)
        index.remove(range(0, len(VECTORS), 20))
        index.add(added[:500])
        index.add(added[500:510])
        check(index, 9510)
        reader.refresh()
        check(reader, 9510)
    with nearish.open(path, write=True) as index:
        check(index, 9510)
        check(pickle.loads(pickle.dumps(index)), 9510)
        index.tune(QUERIES)
        stages = set()
        index._progress = lambda stage, *_: stages.add(stage)
        count = 9510
        while "Measuring recall" not in stages:  # until the first rebuild
            assert count < len(everything)
            count += len(index.add(everything[count : count + 1000]))
        count += len(index.add(everything[count : count + 100]))
        check(index, count)
        np.testing.assert_array_equal(index.get([1, 9001, count - 1]), everything[[1, 9001, count - 1]])
        reader.refresh()
        check(reader, count)
        index.remove(index.items()["id"])
        index.add(added[:3], ids=[1, 2, 3])
        assert index.search(added[1], 5).ids[0] == 2


def test_an_addition_too_large_for_the_cap_is_streamed(tmp_path):
    with nearish.Index(32, metric="euclidean", kind="diskann", memory="2MB", path=tmp_path / "index") as index:
        index.add(VECTORS[:50], attributes={"lot": LOTS[:50]})
        assert index.upsert(VECTORS[40:4000], ids=range(40, 4000)).tolist() == list(range(40, 4000))
        assert index.info()["memory_bytes"] < 200_000
        assert index.items([45, 55])["lot"].to_pylist() == [45, None]
        table = oracle.distances(VECTORS[:4000], QUERIES, "euclidean")
        oracle.assert_recall(nearish.open(tmp_path / "index").search(QUERIES).ids, table)


def test_a_streamed_addition_counts_in_the_cost_of_rounding(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "WINDOW", 200_000)
    vectors = np.vstack([VECTORS[:50].round(), VECTORS[50:4000]])  # whole numbers are stored exactly
    with build(tmp_path / "index", "diskann", vectors[:50], attributes=None, precision="int8", memory="1MB") as index:
        assert index.info()["rounding_error"] == 0
        index.add(vectors[50:])
        error = np.linalg.norm(index.get(range(4000)) - vectors) / np.linalg.norm(vectors)
        assert index.info()["rounding_error"] == pytest.approx(error, rel=0.05)


def test_a_rebuild_that_fails_loses_nothing_and_is_not_tried_at_every_write(built, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with nearish.open(path := built("ivfpq", tmp_path), write=True) as index:
        with pytest.warns(UserWarning, match="GB of disk") as warned:
            for start in range(0, 3000, 500):
                index.remove(range(start, start + 500))
        assert len(warned) == 1
        with pytest.raises(nearish.FileError, match="GB of disk"):
            index.add(VECTORS)
        assert len(index) == 6000
    assert len(nearish.open(path)) == 6000


def test_a_cap_holds_without_a_path(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with nearish.build(VECTORS, metric="dot", memory="1MB") as index:
        assert index.info()["memory_bytes"] < 1e6 < VECTORS.nbytes
        assert index.add(VECTORS[0]).tolist() == [9000]
    assert not list(tmp_path.iterdir())


def test_explain_counts_the_reads_and_the_cache(built, tmp_path):
    index = nearish.open(built("diskann", tmp_path))
    first, again = index.explain(QUERIES[0], effort=30), index.explain(QUERIES[0], effort=30)
    assert first.page_reads + first.cached_pages == again.page_reads + again.cached_pages == first.expanded > 0
    assert first.bytes_read == 4096 * first.page_reads > again.bytes_read
    assert index.explain(QUERIES[0], start=5).path[0] == 5
    edges = index.edges().to_pandas()
    assert not edges.duplicated(["source", "target"]).any()
    lengths = np.linalg.norm(VECTORS[edges.source] - VECTORS[edges.target], axis=1)
    np.testing.assert_allclose(edges.distance, lengths, rtol=1e-4)


@pytest.mark.parametrize("refused", ["direct", "asynchronous", "submission"])
def test_answers_are_the_same_where_fast_reads_are_refused(refused, built, tmp_path, monkeypatch):
    path = built("diskann", tmp_path)
    expected, real_open = nearish.open(path).search(QUERIES, threads=1), os.open

    def no_direct(name, flags, *rest):
        if flags & getattr(os, "O_DIRECT", 0):
            raise OSError(22, "Invalid argument")
        return real_open(name, flags, *rest)

    context = scratch().reader._memory.view(np.int64)[:1]
    before = int(context[0])
    try:
        if refused == "direct":
            monkeypatch.setattr(os, "open", no_direct)
        else:
            context[0] = -1 if refused == "asynchronous" else 8  # the system knows no such context
        np.testing.assert_array_equal(nearish.open(path).search(QUERIES, threads=1).ids, expected.ids)
    finally:
        context[0] = before


@both_kinds
def test_a_damaged_page_is_an_error_when_it_is_read(kind, built, tmp_path):
    path = built(kind, tmp_path)
    data = bytearray(path.read_bytes())
    data[data.index(VECTORS[4321].tobytes()) + 9] ^= 1
    path.write_bytes(data)
    index = nearish.open(path)
    query = VECTORS[4321]
    for read in (
        (index.search, query),
        (index.search, query[None].repeat(9, 0)),
        (index.explain, query),
        (index.get, 4321),
    ):
        with pytest.raises(nearish.DamagedFileError, match="checksum"):
            read[0](read[1])
    with pytest.raises(nearish.DamagedFileError):
        nearish.verify(path)


@both_kinds
def test_an_interrupted_build_resumes_unless_the_rows_differ(kind, tmp_path):
    def stages_of(vectors, stop=None):
        seen = []

        def progress(stage, done, total):
            seen.append(stage)
            if stage == stop:
                raise KeyboardInterrupt

        build(tmp_path / "index", kind, vectors, progress=progress).close()
        return seen

    stages_of(VECTORS)
    whole = (tmp_path / "index").read_bytes()
    for vectors in VECTORS, VECTORS[::-1]:
        with pytest.raises(KeyboardInterrupt):
            stages_of(VECTORS, "Linking parts" if kind == "diskann" else "Encoding")
        assert (tmp_path / "index").read_bytes() == whole
        assert ("Finding true neighbours" in stages_of(vectors)) == (vectors is not VECTORS)
        assert ((tmp_path / "index").read_bytes() == whole) == (vectors is VECTORS)
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


def test_a_killed_build_resumes(tmp_path):
    np.save(source := tmp_path / "vectors.npy", VECTORS)
    code = (
        "import os, sys, nearish\n"
        "kill = lambda stage, done, total: (stage, done) == ('Linking parts', 2) and os.kill(os.getpid(), 9)\n"
        f"settings = dict(metric='euclidean', kind='diskann', memory='{MEMORY}', progress=kill)\n"
        "nearish.build(sys.argv[1], path=sys.argv[2], **settings)"
    )
    assert subprocess.run([sys.executable, "-c", code, source, tmp_path / "index"]).returncode == -9
    stages = set()
    with build(tmp_path / "index", "diskann", source, attributes=None, progress=lambda s, *_: stages.add(s)) as index:
        oracle.assert_recall(index.search(QUERIES).ids, oracle.distances(VECTORS, QUERIES, "euclidean"))
    assert not stages & {"Finding true neighbours", "Dividing the rows"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index", "vectors.npy"]


def test_a_file_streams_with_its_ids_and_auto_turns_to_disk(tmp_path):
    vectors = pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), VECTORS.shape[1])
    pq.write_table(
        pa.table({"id": [f"item {n}" for n in range(9000)], "v": vectors, "lot": LOTS}), tmp_path / "a.parquet"
    )
    for memory, kind in ("20MB", "exact"), ("1MB", "ivfpq"), ("550kB", "diskann"):
        with nearish.build(tmp_path / "a.parquet", metric="cosine", path=tmp_path / "index", memory=memory) as index:
            assert index.info()["kind"] == kind
            assert index.search(VECTORS[203], 1, where={"lot": 3}).ids.tolist() == ["item 203"]


def test_an_archive_of_arrays_streams_with_its_attributes(tmp_path):
    np.savez(tmp_path / "a.npz", v=VECTORS[:300], id=np.arange(300) * 2, lot=LOTS[:300], name=LOTS[:300].astype(str))
    with build(tmp_path / "index", "auto", tmp_path / "a.npz", attributes=None) as index:
        assert index.items(406).to_pylist() == [{"id": 406, "lot": 3, "name": "3"}]


@pytest.mark.parametrize("cap", ["memory", "container"])
def test_a_reader_of_unknown_length_is_never_held_whole(cap, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 1)
    monkeypatch.setattr(sizes, "CONTAINER_LIMITS", [tmp_path / name for name in ("absent", "unlimited", "small")])
    (tmp_path / "unlimited").write_text("max\n")
    (tmp_path / "small").write_text("1700000\n")
    columns = {"id": np.arange(9000) * 2, "v": pa.FixedSizeListArray.from_arrays(VECTORS.ravel(), 32), "lot": LOTS}
    table, messages, held = pa.table(columns), [], []

    def batches():
        for batch in table.to_batches(200):
            message = np.array(batch.serialize())  # as from a socket, all its columns share one buffer
            messages.append(weakref.ref(message))
            held.append(sum(each() is not None for each in messages))
            yield pa.ipc.read_record_batch(pa.py_buffer(message), table.schema)

    source = nearish.read(pa.RecordBatchReader.from_batches(table.schema, batches()))
    settings = {"memory": "1MB"} if cap == "memory" else {"path": tmp_path / "index"}
    with nearish.build(source, metric="cosine", **settings) as index:
        assert (len(index), index.info()["kind"]) == (9000, "ivfpq")
        assert index.search(VECTORS[8203], 1, where={"lot": 3}).ids.tolist() == [16_406]
    assert max(held) < len(messages) / 2
    assert source.count is None  # collecting it would have counted it


def test_a_build_is_refused_early_and_leaves_nothing(tmp_path, monkeypatch):
    spoiled = VECTORS.copy()
    spoiled[8000, 3] = np.nan
    with pytest.raises(nearish.InputError, match="row 8000 holds NaN"):
        build(tmp_path / "index", "diskann", spoiled)
    with pytest.raises(nearish.InputError, match="need about"):
        build(tmp_path / "index", "diskann", memory="100kB")
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1_000_000))
    with pytest.raises(nearish.FileError, match="GB of disk"):
        build(tmp_path / "index", "diskann", spoiled)
    assert not list(tmp_path.iterdir())
