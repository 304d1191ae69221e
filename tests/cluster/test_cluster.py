"""Sharded indexes on one real Ray cluster of two nodes on loopback. Starting Ray is slow, so this is one file."""

import os
import pickle
import shutil
import tempfile
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from oracle import assert_recall, clustered, distances, gaussian, scan

import nearish
import nearish.cluster
from nearish.cluster import building, fleet, folder, runtime
from nearish.cluster.cells import Cells
from nearish.cluster.fleet import Fleet
from nearish.cluster.worker import Worker
from nearish.jobs import Job

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.xdist_group("ray")

COUNT, SHARDS = 12_000, 6
# Or on a busy machine Ray would take a slow process for a dead one, and kill workers for others' use of memory.
PATIENCE = {
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_health_check_period_ms": "1000",  # a node that is really dead refuses at once, and so is noticed sooner
    "RAY_health_check_timeout_ms": "300000",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_register_timeout_seconds": "300",
}


@pytest.fixture(scope="module")
def nodes():
    from ray.cluster_utils import Cluster

    # A folder of its own, or the cluster would replace the record of a Ray that the developer has running.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, pytest.MonkeyPatch.context() as patch:
        for name, value in {"RAY_TMPDIR": home, **PATIENCE}.items():
            patch.setenv(name, value)
        patch.delenv("RAY_ADDRESS", raising=False)
        with runtime.private():
            cluster = Cluster(enable_token_auth=False)
            try:
                cluster.add_node(include_dashboard=False, no_monitor=True, resources={"ssd": 1})
                cluster.add_node()
            except BaseException:
                cluster.shutdown()
                raise
        try:
            runtime.connect()  # finds the running cluster by itself
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


def write(path, vectors, files=3, **columns):
    path.mkdir()
    table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]), **columns})
    for number, rows in enumerate(np.array_split(np.arange(len(vectors)), files)):
        pq.write_table(table.take(rows), path / f"part-{number}.parquet")
    return path


def generations(path):
    return sorted(each.name for each in path.glob("generation-*"))


@pytest.fixture(scope="module")
def shop(nodes, tmp_path_factory):
    """Overlapping clusters with default ids, so that some neighbours lie in other shards."""
    root, vectors, queries = (
        tmp_path_factory.mktemp("shop"),
        clustered(COUNT, 16, spread=1),
        clustered(400, 16, seed=1, spread=1),
    )
    columns = {"price": np.arange(COUNT) % 1000, "side": vectors[:, 0], "rank": np.arange(COUNT) * 2}
    files = write(root / "files", vectors, **columns)
    path = nearish.cluster.build(files, root / "index", metric="euclidean", shards=SHARDS, kind="graph", degree=32)
    with nearish.cluster.open(path) as index:
        table = distances(vectors, queries, "euclidean")
        yield SimpleNamespace(index=index, path=path, vectors=vectors, queries=queries, table=table, **columns)


def processes(index):
    """The pid and node of each worker."""

    def whereabouts(worker):
        return os.getpid(), ray.get_runtime_context().get_node_id()

    return ray.get([worker.__ray_call__.remote(whereabouts) for worker in index._fleet.workers])


@contextmanager
def load(search):
    """Threads that search until the block ends. Any error of theirs fails the test."""
    stop, answers = threading.Event(), []

    def work():
        while not stop.is_set():
            answers.append(search())

    def more(count):
        wanted = len(answers) + count
        while len(answers) < wanted and not any(each.done() for each in running):
            time.sleep(0.01)

    with ThreadPoolExecutor(2) as pool:
        running = [pool.submit(work) for _ in range(2)]
        try:
            more(4)
            yield answers, more
            more(4)
        finally:
            stop.set()
        for each in running:
            each.result()


def test_shards_are_balanced_and_spread_over_the_nodes(shop):
    info = shop.index.info()
    assert len(shop.index) == info["count"] == COUNT
    assert (info["shards"], info["dim"], info["metric"], info["kind"]) == (SHARDS, 16, "euclidean", "graph")
    assert [each["count"] for each in info["by_shard"]] == pytest.approx([COUNT / SHARDS] * SHARDS, rel=0.1)
    assert {each["options"]["degree"] for each in info["by_shard"]} == {32}
    assert len({node for _, node in processes(shop.index)}) == 2
    assert [node for _, node in processes(shop.index)] == sorted(runtime.cores_by_node())  # and not by chance
    assert not list(shop.path.glob("*/staging"))


@pytest.mark.parametrize("k", [1, 7, 100, 300])
def test_recall_is_as_promised(shop, k):
    visited = []
    for recall in (0.8, 0.95, 0.99):
        hits = shop.index.search(shop.queries, k, recall=recall)
        assert_recall(hits.ids, shop.table, k, recall)
        np.testing.assert_allclose(hits.distances, np.take_along_axis(shop.table, hits.ids, 1), rtol=1e-4)
        assert (np.diff(hits.distances) >= 0).all()
        visited.append(hits.shards.mean())
    assert visited == sorted(visited)
    assert visited[1] < 0.8 * SHARDS if k < 100 else visited[1] > 1


def test_exact_searches_equal_a_scan(shop):
    rows, apart = scan(shop.vectors, shop.queries[:50], "euclidean")
    for settings in ({"exact": True}, {"recall": 1}):
        np.testing.assert_array_equal(shop.index.search(shop.queries[:50], **settings).ids, rows)
    np.testing.assert_array_equal(shop.index.within(shop.queries[0], apart[0, 4:6].mean(), exact=True).ids, rows[0, :5])
    assert sorted(shop.index.search(shop.queries[0], 10**9).ids) == list(range(COUNT))


def test_unusual_queries_visit_more_shards(shop):
    queries = 4 * gaussian(200, 16)
    hits = shop.index.search(queries)
    assert_recall(hits.ids, distances(shop.vectors, queries, "euclidean"))
    assert hits.shards.mean() > 0.9 * SHARDS


def test_filters_keep_the_promise(shop):
    far = float(np.quantile(shop.side, 0.02))
    cases = [({"price": {"$lt": 300}}, shop.price < 300), ({"side": {"$lt": far}}, shop.side.astype(float) < far)]
    for where, passing in cases:
        assert_recall(shop.index.search(shop.queries, where=where).ids, np.where(passing, shop.table, np.inf))
    assert shop.index.search(shop.queries, among=iter([5, 9000, -1])).ids.shape == (400, 2)
    assert shop.index.search(shop.queries, among=[]).ids.shape == (400, 0)


def test_each_query_may_have_its_own_filters(shop):
    hits = shop.index.search(shop.queries, 20, where=[{"price": number} for number in range(400)])
    assert_recall(hits.ids, np.where(shop.price == np.arange(400)[:, None], shop.table, np.inf), 20)

    seen = [np.argsort(row)[: number % 40] for number, row in enumerate(shop.table)]  # the nearest, as the worst case
    table = shop.table.copy()
    for row, ids in zip(table, seen, strict=True):
        row[ids] = np.inf
    hits = shop.index.search(shop.queries, exclude=seen)
    assert isinstance(hits.ids, list)
    assert hits.shards.min() < SHARDS
    assert_recall(hits.ids, table)


def test_similar_and_reading_use_global_ids(shop):
    ids = np.arange(COUNT)[::-37]
    np.testing.assert_array_equal(shop.index.get(ids), shop.vectors[ids])
    assert shop.index.get(7).shape == (16,)
    assert shop.index.items(ids)["price"].to_pylist() == shop.price[ids].tolist()
    assert shop.index.items(where={"price": 3}).num_rows == COUNT // 1000
    assert 7 in shop.index
    assert COUNT not in shop.index
    table = distances(shop.vectors, shop.vectors[ids], "euclidean")
    table[np.arange(len(ids)), ids] = np.inf
    hits = shop.index.similar(ids)
    assert hits.ids.shape == (len(ids), 10)
    assert_recall(hits.ids, table)
    assert shop.index.similar(7, among=[7, 8, 9], exclude=9).ids.tolist() == [8]


@pytest.mark.parametrize("k", [1, 10])
def test_similar_keeps_a_shared_exclude_shared(shop, k):
    ids, exclude = np.arange(0, 1500, 3), np.arange(0, COUNT, 2)  # some of the queries are excluded themselves
    table = distances(shop.vectors, shop.vectors[ids], "euclidean")
    table[np.arange(len(ids)), ids] = table[:, exclude] = np.inf
    tracemalloc.start()
    try:
        hits = shop.index.similar(ids, k, exclude=exclude)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(ids) * len(exclude)
    assert hits.ids.shape == (len(ids), k)
    assert_recall(hits.ids, table, k)
    assert hits.items(["price"]).to_pydict() == {"id": [*hits.ids.flat], "price": [*shop.price[hits.ids].flat]}


def test_no_queries_get_no_hits(shop):
    index, none = shop.index, shop.queries[:0]
    for hits in (index.within(none, 1), index.search(none, where=[]), index.similar([], where=[])):
        assert (hits.ids, hits.distances, hits.to_arrow().shape) == ([], [], (0, 7))
    assert len(index.similar([]).ids) == 0


def test_hits_carry_their_attributes(shop):
    hits = shop.index.search(shop.queries[:30], 4)
    table = hits.to_arrow()
    assert isinstance(hits, nearish.Hits)
    assert table.column_names == ["query", "rank", "id", "distance", "price", "side", "rank_"]
    assert table["id"].to_pylist() == hits.ids.ravel().tolist()
    assert table["rank_"].to_pylist() == (2 * hits.ids.ravel()).tolist()
    assert pickle.loads(pickle.dumps(hits)).to_arrow() == table
    assert shop.index.search(shop.queries[:0]).to_arrow().schema == table.schema


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda index: index.search([[1] * 16, [np.nan] * 16]), nearish.InputError, "query row 1"),
        (lambda index: index.search([1, 2]), nearish.InputError, "2 dimensions"),
        (lambda index: index.search([1] * 16, 0), nearish.InputError, "k must"),
        (lambda index: index.search([1] * 16, recall=2), nearish.InputError, "recall must"),
        (lambda index: index.search([1] * 16, where={"colour": 1}), nearish.InputError, "colour"),
        (lambda index: index.search([1] * 16, where=[{}, {}]), nearish.InputError, "2 entries for 1"),
        (lambda index: index.similar([3, COUNT]), nearish.UnknownIdError, str(COUNT)),
        (lambda index: index.get("3"), nearish.InputError, "integers"),
        (lambda index: index.remove(3), nearish.ReadOnlyError, "read-only"),
    ],
)
def test_bad_calls_get_plain_errors(shop, call, error, words):
    with pytest.raises(error, match=words) as caught:
        call(shop.index)
    assert type(caught.value) is error


def test_workers_killed_under_load_give_no_wrong_or_partial_answer(shop):
    right = shop.index.search(shop.queries[:40]).ids
    before = processes(shop.index)
    with load(lambda: shop.index.search(shop.queries[:40]).ids) as (answers, more):
        for pid, _ in before:
            psutil.Process(pid).kill()
            more(6)
    assert all(np.array_equal(ids, right) for ids in answers)
    after = processes(shop.index)
    assert not {pid for pid, _ in before} & {pid for pid, _ in after}
    assert [node for _, node in after] == [node for _, node in before]


def test_dot_is_routed_by_the_users_queries(nodes, tmp_path):
    lengths = np.random.default_rng(0).lognormal(0, 0.5, (6000, 1)).astype(np.float32)
    vectors, queries = clustered(6000, 16) * lengths, clustered(1400, 16, world=1)
    names = np.array([f"sku-{row}" for row in range(6000)], object)
    files, path = write(tmp_path / "files", vectors, sku=names), tmp_path / "index"
    settings = {"metric": "dot", "shards": 4, "id": "sku"}

    def check(index, queries):
        hits = index.search(queries)
        assert_recall([[int(name[4:]) for name in ids] for ids in hits.ids], distances(vectors, queries, "dot"))
        return hits.shards.mean()

    with nearish.cluster.open(nearish.cluster.build(files, path, kind="exact", **settings), workers=1) as index:
        assert check(index, queries[1000:]) == 4
        assert "queries=" in index.info()["notes"][0]
        nearish.cluster.build(files, path, queries=queries[:1000], kind="diskann", memory="2GB", **settings)
        index.refresh()
        assert index.info()["kind"] == "diskann"
        assert check(index, 30 * queries[1000:]) < 3.5
        check(index, gaussian(400, 16))
        assert index.similar("sku-3").to_arrow().column_names == ["query", "rank", "id", "distance"]
        assert index.within(queries[:0], 1).to_arrow()["id"].type == pa.large_string()


def test_refresh_swaps_builds_under_load_and_old_ones_go(nodes, tmp_path):
    vectors, queries, path = clustered(3000, 16), clustered(300, 16, seed=1), tmp_path / "index"
    old, new = (write(tmp_path / str(first), vectors, id=first + np.arange(3000)) for first in (0, 5000))
    settings = {"metric": "cosine", "shards": 3, "id": "id", "kind": "exact", "precision": "float16"}
    index = nearish.cluster.open(nearish.cluster.build(old, path, **settings), workers=1)
    right, [(pid, _)] = index.search(queries).ids, processes(index)
    assert_recall(right, distances(vectors.astype(np.float16), queries, "cosine"))
    assert not index.refresh()

    nearish.cluster.build(new, path, **settings)
    assert nearish.cluster.clean(path) == 0  # the reader holds the old one
    assert len(generations(path)) == 2
    with load(lambda: (index.search(queries[:5]).ids, time.sleep(0.02))[0]) as (answers, _):
        assert index.refresh()
    offsets = [np.unique(ids - right[:5]).tolist() for ids in answers]
    assert {tuple(each) for each in offsets} == {(0,), (5000,)}
    assert nearish.cluster.clean(path) == 1
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait(300)

    hits = index.search(queries[0])
    index.close()
    assert hits.to_arrow().num_rows == 10
    with pytest.raises(nearish.ClosedError):
        index.search(queries)


def test_a_refresh_without_room_gives_up_and_holds_up_nothing(nodes, tmp_path, monkeypatch):
    vectors, settings = clustered(5, 16), {"workers": 1, "ray_options": {"resources": {"ssd": 1}}}
    files, path = write(tmp_path / "files", vectors), tmp_path / "index"
    index = nearish.cluster.open(nearish.cluster.build(files, path, metric="cosine", shards=1), **settings)
    nearish.cluster.build(files, path, metric="cosine", shards=1)
    index._serving = replace(index._serving, start_timeout=0.2)
    with pytest.raises(nearish.cluster.ClusterError, match=r"1 of 1 actors.*'ssd': 1") as refreshing:
        index.refresh()
    with pytest.raises(nearish.cluster.ClusterError, match="'ssd': 1") as opening:
        nearish.cluster.open(path, start_timeout=0.2, **settings)
    assert index.search(vectors[3], 1).ids.tolist() == [3]

    # This one can start only once the close frees the resource, and if the failed ones' actors do not take it.
    waiting, await_start = threading.Event(), Fleet._await_start
    monkeypatch.setattr(Fleet, "_await_start", lambda *given: (waiting.set(), await_start(*given)))
    index._serving = replace(index._serving, start_timeout=120)
    with ThreadPoolExecutor(1) as pool:
        refreshed = pool.submit(index.refresh)
        assert waiting.wait(120)
        index.close()
        assert refreshed.result() is False
    assert "closed" in repr(index)
    del refreshing, opening  # held until now, with the fleets in their tracebacks


def test_an_open_gives_up_on_a_stuck_worker(shop, monkeypatch):
    class Stuck(Worker):
        def load(self, shards, query):
            threading.Event().wait()

    monkeypatch.setattr(fleet, "Worker", Stuck)
    with pytest.raises(nearish.cluster.ClusterError, match=r"within 0\.1 seconds.*load_timeout"):
        nearish.cluster.open(shop.path, workers=1, load_timeout=0.1)


@pytest.mark.parametrize("wrong", [{"colour": 1}, {"resources": 5}, {"resources": {"ssd": "one"}}])
def test_wrong_ray_options_are_named(shop, wrong):
    with pytest.raises(nearish.InputError, match="ray_options"):
        nearish.cluster.open(shop.path, ray_options=wrong)


def test_actors_are_dealt_by_cores_to_the_nodes_that_suit_them(nodes):
    assert runtime.cores_by_node({"ssd": 1}) == {nodes.head_node.node_id: 1}
    small, large = runtime.cores_by_node()
    dealt = [each["scheduling_strategy"].node_id for each in runtime.placements({small: 2, large: 6}, 12)]
    assert (dealt[:4].count(small), dealt.count(small)) == (1, 3)


def test_a_result_is_let_go_once_it_is_digested(nodes):
    seen = []

    def digest(place, result):
        assert not any(earlier() is not None for earlier in seen)
        seen.append(weakref.ref(result))
        return place, result[0]

    calls = [(50_000, number) for number in range(5)]
    assert runtime.run_all(lambda *given: np.full(*given), calls, Job(1), "", digest) == [(n, n) for n in range(5)]


def test_the_true_neighbours_do_not_depend_on_which_shard_finishes_first():
    rng = np.random.default_rng(0)
    nearest = np.sort(rng.integers(0, 300, (5, 30, building.DEPTH))).astype(np.float32)  # with many ties
    truth = building.Neighbours(30)
    for place in rng.permutation(5):
        truth.merge(place, nearest[place])
    best = np.hstack(nearest).argsort(kind="stable")[:, : building.DEPTH]
    np.testing.assert_array_equal(truth.homes, best // building.DEPTH)
    np.testing.assert_array_equal(truth.distances, np.sort(np.hstack(nearest))[:, : building.DEPTH])


def test_a_lost_shard_or_worker_is_an_error(nodes, tmp_path):
    vectors = clustered(5, 16)
    path = nearish.cluster.build(write(tmp_path / "files", vectors), tmp_path / "index", metric="cosine", shards=8)
    with nearish.cluster.open(path, workers=1) as index:
        assert index.search(vectors[3]).ids.tolist() == scan(vectors, vectors[3], "cosine")[0][0].tolist()
        index._fleet._timeout = 0.01
        index._fleet.workers[0].__ray_call__.remote(lambda worker: time.sleep(600))
        with pytest.raises(nearish.cluster.ClusterError, match="timed out"):
            index.search(vectors[3])
        index._fleet._timeout = None
        ray.kill(index._fleet.workers[0], no_restart=True)
        with pytest.raises(nearish.cluster.ClusterError, match="every shard"):
            index.search(vectors[3])
    next(path.glob("*/shard-*.nearish")).unlink()
    with pytest.raises(nearish.FileError, match="shard-"):
        nearish.cluster.open(path, workers=1)


@pytest.mark.parametrize("name", [folder.MANIFEST, folder.ROUTER])
def test_damage_to_the_routing_is_noticed(shop, tmp_path, name):
    [file] = shutil.copytree(shop.path, tmp_path / "index").rglob(name)
    contents = bytearray(file.read_bytes())
    contents[contents.index(b"12000") if name == folder.MANIFEST else len(contents) // 2] ^= 2
    file.write_bytes(contents)
    with pytest.raises(nearish.DamagedFileError, match=name):
        nearish.cluster.open(tmp_path / "index")


def test_a_refused_build_names_the_rows_and_changes_nothing(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "BUCKET_IDS", 100)
    vectors, before = clustered(300, 16), generations(shop.path)
    numbers = np.where(np.arange(300) == 207, 4, np.arange(300))
    for name, ids in (("integers", numbers), ("strings", numbers.astype(str))):
        with pytest.raises(nearish.InputError, match=r"id '?4'? is given twice.*row 4 of .*-0.*row 7 of .*-2"):
            nearish.cluster.build(write(tmp_path / name, vectors, key=ids), shop.path, metric="dot", id="key")
    vectors[105] = 0
    with pytest.raises(nearish.InputError, match=r"row 5 of .*part-1\.parquet is a zero vector"):
        nearish.cluster.build(write(tmp_path / "zero", vectors), shop.path, metric="cosine")
    with folder.new_generation(shop.path), pytest.raises(nearish.LockedError, match="another build"):
        nearish.cluster.build(tmp_path / "integers", shop.path, metric="dot")
    assert generations(shop.path) == before
    assert not shop.index.refresh()


def test_partition_folders_and_columns_of_some_files_are_attributes(nodes, tmp_path):
    vectors = clustered(40, 16)
    write(tmp_path / "size=7", vectors[:30], tags=[["a", "b"]] * 30, price=np.arange(30, dtype=np.int32))
    write(tmp_path / "size=7.5", vectors[30:], files=12, price=np.arange(10) + 0.5)  # some files are empty
    path = nearish.cluster.build(tmp_path, tmp_path / "_index", metric="cosine")
    with nearish.cluster.open(path, workers=1) as index:
        assert index.info()["shards"] == 2  # one for each node
        assert len(index.search(vectors[0], 40, where={"tags": {"$contains": "a"}}).ids) == 30
        [item] = index.items(where={"size": {"$gt": 7}, "price": 9.5}).to_pylist()
        np.testing.assert_array_equal(index.get(item.pop("id")), vectors[39])
        assert item == {"size": 7.5, "price": 9.5, "tags": None}


def test_the_example_in_the_docs_runs(nodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "cluster.md").read_text("utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["hits"].ids[:, 0].tolist() == list(range(100))


def test_copies_of_one_row_do_not_unbalance_the_shards():
    vectors, rng = clustered(8000, 16), np.random.default_rng(0)
    vectors[::2] = vectors[0]
    cells = Cells.train(vectors, "euclidean", 5, rng)
    homes = cells.homes(vectors, rng)
    assert np.bincount(homes) == pytest.approx([1600] * 5, rel=0.1)
    assert set(homes[::2]) == set(np.flatnonzero(cells.gaps(vectors[:1])[0][0] < 2))


def test_a_private_ray_listens_on_loopback_and_has_no_way_out_for_http(nodes):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = set()
    for process in family:
        with suppress(psutil.NoSuchProcess):  # an idle worker may go
            links = [link for link in process.net_connections() if link.status == psutil.CONN_LISTEN]
            listening |= {link.laddr.ip.removeprefix("::ffff:") for link in links}
    assert listening == {"127.0.0.1"}

    def proxy():
        import requests

        return requests.utils.get_environ_proxies("http://example.invalid/")["http"]  # looks it up; sends nothing

    assert ray.get(ray.remote(proxy).remote()) == "http://"
    assert "RAY_USAGE_STATS_REPORT_URL" not in os.environ


def test_the_shards_of_a_lost_node_move_to_the_other(shop, nodes):
    """Last, as it leaves one node."""
    right, deadline = shop.index.search(shop.queries[:40]).ids, time.monotonic() + 600
    with load(lambda: shop.index.search(shop.queries[:40]).ids) as (answers, more):
        nodes.remove_node(*nodes.worker_nodes, allow_graceful=False)
        # A worker outlives its node by a moment.
        while {node for _, node in processes(shop.index)} != {nodes.head_node.node_id}:
            assert time.monotonic() < deadline
            more(1)
    assert all(np.array_equal(ids, right) for ids in answers)
