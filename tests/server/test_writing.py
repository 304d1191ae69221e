"""Writes are durable, a reader follows them, and slow work holds up nothing else."""

import asyncio
import json
import signal
import sys
import threading
from contextlib import closing

import httpx
import numpy as np
import pytest
from server.shop import DIM, QUERIES, RAW, VECTOR, VECTORS, ask, b64, eventually, metrics, ok, refused

import nearish
from benchmarks import server_durability
from nearish.server.app import create_app
from nearish.server.lanes import Lanes
from nearish.server.limits import Limits
from nearish.server.served import Served


def test_a_server_is_read_only_by_default(reader):
    refused(reader.post("/upsert", json={"ids": [3], "vectors": [VECTOR]}), 403, "--write")
    refused(reader.post("/upsert/raw?ids=[3]", content=QUERIES[0].tobytes(), headers=RAW), 403, "--write")
    refused(reader.post("/remove", json={"ids": [3]}), 403, "--write")


def test_upsert_and_remove(writer):
    ids = [2**62 + 1, 2**62 + 2, 2**62 + 3]
    tags = [{"tag": "é"}, {"tag": "b"}]
    assert ask(writer, "/upsert", ids=ids[:2], vectors=QUERIES[5:7].tolist(), attributes=tags) == {"upserted": 2}
    assert ask(writer, "/upsert", ids=[str(ids[0])], vectors=b64(QUERIES[1])) == {"upserted": 1}
    params = {"ids": json.dumps(ids[2:]), "attributes": '{"tag": "é"}'}
    assert ok(writer.post("/upsert/raw", params=params, content=QUERIES[2].tobytes(), headers=RAW)) == {"upserted": 1}
    assert ask(writer, "/get", ids=ids, attributes=["tag"]) == {
        "ids": ids,
        "vectors": QUERIES[[1, 6, 2]].tolist(),
        "attributes": [{"tag": "é"}, {"tag": "b"}, {"tag": "é"}],
    }
    assert ask(writer, "/search", vector=QUERIES[6].tolist(), k=1)["ids"] == [ids[1]]
    assert ask(writer, "/remove", where={"tag": "é"}) == {"removed": 2}
    assert ask(writer, "/remove", ids=ids) == {"removed": 1}
    refused(writer.post("/get", json={"ids": ids[1:2]}), 404, str(ids[1]))


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_the_first_write_fixes_the_type_of_ids_and_sigterm_leaves_one_file(start, tmp_path):
    path = tmp_path / "empty.nearish"
    nearish.Index(DIM, metric="cosine", path=path).close()
    with start(path, "--write") as client:
        assert ask(client, "/search", vector=VECTOR, attributes=True) == {"ids": [], "distances": [], "attributes": []}
        ask(client, "/upsert", ids=[1, 2], vectors=QUERIES[:2].tolist())
        assert ask(client, "/similar", id="1", attributes=True)["attributes"] == [{}]
        client.server.process.send_signal(signal.SIGTERM)
        assert client.server.process.wait() == 0
    assert list(tmp_path.iterdir()) == [path]
    assert np.array_equal(nearish.open(path).get([1, 2]), QUERIES[:2])


def test_a_reader_follows_the_file(start, copy_of_shop):
    path = copy_of_shop()
    with start(path, "--refresh", "0.01") as client:
        with nearish.open(path, write=True) as index:
            index.upsert(VECTOR, 7000)
            eventually(lambda: ask(client, "/search", vector=VECTOR, k=1)["ids"] == [7000])

        path.unlink()
        eventually(lambda: ok(client.get("/health")) == {"status": "stale"})
        assert ask(client, "/search", vector=VECTOR, k=1)["ids"] == [7000]
        assert metrics(client)["nearish_stale"] == 1

        nearish.build(np.eye(2), metric="dot", kind="exact", ids=["007", "7"]).save(path)
        eventually(lambda: ok(client.get("/health")) == {"status": "ok"})
        assert ask(client, "/search", vector=[1, 0])["ids"] == ["007", "7"]
        assert ask(client, "/similar", id="7")["ids"] == ["007"]
        refused(client.post("/similar", json={"id": 7}), 422, "ids are strings")


def test_reads_and_health_are_answered_during_a_rebuild():
    """In this process, so that the index's reports of progress can hold the rebuild for as long as it takes."""
    building, resume = threading.Event(), threading.Event()

    def hold(*_):
        building.set()
        resume.wait()

    async def scenario(client):
        write = asyncio.create_task(client.post("/upsert", json={"ids": list(range(300)), "vectors": b64(VECTORS)}))
        while not (building.is_set() or write.done()):
            await asyncio.sleep(0.01)
        assert ok(await client.get("/health")) == {"status": "ok"}
        assert ok(await client.get("/info"))["count"] == 0
        assert ok(await client.post("/search", json={"vector": VECTOR}))["ids"] == []
        assert ok(await client.post("/search", json={"vectors": [VECTOR] * 50}))["ids"] == [[]] * 50
        assert not write.done()
        resume.set()
        assert ok(await write) == {"upserted": 300}

    served = Served(nearish.Index(DIM, metric="euclidean", kind="graph", progress=hold), True, Limits(), None)
    with closing(Lanes(served.limits)) as lanes:
        transport = httpx.ASGITransport(create_app(served, lanes, None))
        asyncio.run(
            asyncio.wait_for(scenario(httpx.AsyncClient(transport=transport, base_url="http://localhost")), 300)
        )


def test_no_acknowledged_write_is_lost_to_a_kill(tmp_path):
    tally = server_durability.run(tmp_path, kills=2, kind="exact", count=300)
    assert tally["acknowledged writes"] >= tally["kills"] == 2
