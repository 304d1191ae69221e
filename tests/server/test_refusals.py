"""A bad request gets a 4xx that names the cause, and overload a 503."""

import asyncio
import json
from contextlib import ExitStack

import numpy as np
import pytest
from fastapi import Request
from server.shop import (
    DIM,
    JSON,
    QUERIES,
    RAW,
    VECTOR,
    ask,
    b64,
    begin,
    eventually,
    metrics,
    ok,
    refused,
    status_on,
)

import nearish
from nearish.server.bodies import Body
from nearish.server.limits import Limits, Refusal

ONE = {"vector": VECTOR}
NEW = {"ids": [5000], "vectors": [VECTOR]}
MANY = {"ids": list(range(5000, 6000)), "vectors": b64(np.ones((1000, DIM)))}


def nested(key, depth, inner):
    return f'{{"{key}":' * depth + inner + "}" * depth


def with_text(message, name, text):
    return f'{json.dumps(message)[:-1]}, "{name}": {text}}}'


BAD = [
    ("/search", "", 400, "not valid JSON"),
    ("/search", '{"vector": [NaN]}', 400, "not valid JSON"),
    ("/similar", b'{"id": "\xff"}', 400, "not valid JSON"),
    ("/similar", '{"id": "\\ud800"}', 400, "not valid JSON"),
    ("/search", [], 422, "Expected `object`"),
    ("/search", {}, 422, "either vector"),
    ("/search", ONE | {"vectors": [VECTOR]}, 422, "either vector"),
    ("/search", ONE | {"top_k": 3}, 422, "unknown field `top_k`"),
    ("/search", {"vector": [1, 2]}, 422, "has 2 values, but the index has 8"),
    ("/search", {"vector": [0] * 100_000}, 422, "has 100,000 values"),
    ("/search", {"vector": [*VECTOR[:7], "x"]}, 422, "got `str` - at `$[7]`"),
    ("/search", {"vector": [1e300] * DIM}, 422, "row 0"),
    ("/search", {"vector": "items.npy"}, 422, "base64"),
    ("/search", {"vector": b64(QUERIES[:2])}, 422, "got 64 bytes"),
    ("/search", {"vectors": [VECTOR, [1]]}, 422, "row 1 of the vectors has 1 values"),
    ("/search", {"vectors": VECTOR}, 422, "a list of numbers for each"),
    ("/search", {"vectors": [[VECTOR]]}, 422, "row 0 of the vectors"),
    ("/search", {"vectors": [VECTOR, None]}, 422, "a list of numbers for each"),
    ("/search", {"vectors": [None, VECTOR]}, 422, "row 0 of the vectors"),
    ("/search", {"vectors": {}}, 422, "a list of numbers for each"),
    ("/search", {"vectors": b64(np.array([VECTOR, [np.nan] * DIM]))}, 422, "row 1"),
    ("/search", ONE | {"k": 0}, 422, "$.k"),
    ("/search", ONE | {"k": True}, 422, "$.k"),
    ("/search", ONE | {"k": 10**30}, 422, "$.k"),
    ("/search", ONE | {"recall": 2}, 422, "recall"),
    ("/search", ONE | {"effort": 10**400}, 422, "effort"),
    ("/search", ONE | {"recall": 0.9, "effort": 3}, 422, "not both"),
    ("/search", ONE | {"where": {"colour": "red"}}, 422, "unknown attribute 'colour'"),
    ("/search", ONE | {"where": 0}, 422, "where must be an object"),
    ("/search", ONE | {"where": [{}, {}]}, 422, "2 entries for 1 queries"),
    ("/search", with_text(ONE, "where", nested("$not", 40, '{"price": 1}')), 422, "more than 32 deep"),
    ("/search", with_text(ONE, "where", nested("$not", 100_000, "1")), 422, "nested too deeply"),
    ("/search", ONE | {"attributes": ["colour"]}, 422, "no attribute 'colour'"),
    ("/search", {"vectors": [[]] * 10_001}, 422, "10,001, and the limit is 10,000"),
    ("/search", {"vectors": b64(np.ones((10_001, DIM)))}, 422, "10,001, and the limit is 10,000"),
    ("/search", {"vectors": [VECTOR] * 101, "k": 10_000}, 422, "the limit is 1,000,000"),
    ("/search", {"vectors": [VECTOR] * 11, "k": 10_000, "attributes": True}, 422, "the limit is 100,000"),
    ("/search", ONE | {"among": [0] * 1_000_001}, 422, "JSON values"),
    ("/search?k=3", ONE, 422, "no query string"),
    ("/similar", {}, 422, "either id"),
    ("/similar", {"id": 1000}, 404, "no item with the id 1000"),
    ("/similar", {"id": "sku"}, 422, "'sku' is not one"),
    ("/similar", {"id": 9007199254740993.0}, 422, "got `float`"),
    ("/similar", {"id": 2**63}, 422, "64-bit"),
    ("/get", {"ids": [3] * 10_001}, 422, "the limit is 10,000"),
    ("/upsert", NEW | {"ids": [5000, 5001]}, 422, "2 ids for 1 vectors"),
    ("/upsert", NEW | {"attributes": [{"price": "free"}]}, 422, "price"),
    ("/upsert", with_text(NEW, "attributes", f"[{nested('a', 200, '1')}]"), 422, "nested"),
    ("/upsert", NEW | {"attributes": [{"seen": "soon"}]}, 422, "cannot hold 'soon' in row 0"),
    ("/upsert", MANY | {"attributes": {"brand": "é" * 20_000}}, 422, "repeated for each id, is 40,000,000"),
    ("/upsert", MANY | {"attributes": dict.fromkeys(map(str, range(4001)), 1)}, 422, "each id, is 32,008,000"),
    ("/get", {"ids": [3], "attributes": ["colour"]}, 422, "no attribute 'colour'"),
    ("/remove", {}, 422, "give ids"),
    ("/remove", {"where": {}}, 422, "not empty"),
    ("/remove", '{"where": {"price": {"$gt": 5}, "price": {"$lt": 9}}}', 422, "one key twice"),
    ("/nowhere", {}, 404, "/docs"),
    ("/health", {}, 405, "methods"),
]


@pytest.mark.parametrize(("path", "body", "status", "cause"), BAD, ids=[f"{case[0]} {case[3]}" for case in BAD])
def test_a_bad_request_names_its_cause_and_changes_nothing(writer, path, body, status, cause):
    before = ok(writer.get("/info"))
    content = body if isinstance(body, str | bytes) else json.dumps(body)
    refused(writer.post(path, content=content, headers=JSON), status, cause)
    assert ok(writer.get("/info")) == before


@pytest.mark.parametrize(
    ("query", "vectors", "status", "cause"),
    [
        ("", QUERIES[0].astype(np.float64), 422, "got 64 bytes"),
        ("", QUERIES[:2], 422, "?count="),
        ("count=3", QUERIES[:2], 422, "3 × 8"),
        ("count=1000000000000", QUERIES[0], 422, "the limit is 10,000"),
        ("k=ten", QUERIES[0], 400, "parameter 'k'"),
        ("k=1&k=2", QUERIES[0], 422, "twice"),
        ("n=1", QUERIES[0], 422, "unknown field `n`"),
    ],
)
def test_bad_raw_requests(reader, query, vectors, status, cause):
    refused(reader.post(f"/search/raw?{query}", content=vectors.tobytes(), headers=RAW), status, cause)


def test_only_the_stated_content_type_is_read(reader):
    body = json.dumps(ONE)
    refused(reader.post("/search", content=body), 415, "application/json")
    refused(reader.post("/search", content=body, headers={"Content-Type": "text/plain"}), 415, "application/json")
    refused(reader.post("/search/raw", content=body, headers=JSON), 415, "application/octet-stream")
    refused(reader.post("/search", content=body, headers=JSON | {"Content-Encoding": "gzip"}), 415, "uncompressed")


def test_vectors_do_not_count_against_the_limit_on_json_values(start, tmp_path):
    nearish.build(np.eye(512), metric="dot", kind="exact").save(tmp_path / "wide.nearish")
    with start(tmp_path / "wide.nearish", "--max-body", "3") as client:
        body = json.dumps({"vectors": [[0] * 511 + [1]] * 2000, "k": 1}, separators=(",", ":"))
        assert ok(client.post("/search", content=body, headers=JSON))["ids"] == [[511]] * 2000
        refused(client.post("/search", content=iter([body.encode()] * 2), headers=JSON), 413, "limit is 3,000,000")
        refused(client.post("/get", json={"ids": [0] * 2000}), 422, "size of these vectors")


def test_a_large_body_is_refused_before_it_is_sent(reader):
    with begin(reader, "/search", "Content-Length: 32000001") as connection:
        assert status_on(connection) == 413


def test_a_stalled_body_is_given_up():
    scope = {"type": "http", "headers": [(b"content-type", b"application/json")]}
    body = Body(Request(scope, asyncio.Queue().get), "application/json", Limits(body_seconds=0.001))
    with pytest.raises(Refusal, match="did not arrive") as refusal:
        asyncio.run(body.read())
    assert refusal.value.status == 408


def test_refused_bodies_do_not_pile_up_in_memory(reader):
    def resident_after(count):
        for _ in range(count):
            refused(reader.post("/search", content=body, headers=JSON), 422, "base64")
        return metrics(reader).get("process_resident_memory_bytes") or pytest.skip("only Linux reports it")

    body = b'{"vectors": "' + b"!" * 4_000_000 + b'"}'
    before = resident_after(5)
    assert resident_after(20) - before < 20 * len(body)  # each would keep two copies or more


def test_a_large_head_is_refused(reader):
    assert reader.get("/health", headers={"Padding": "x" * 60_000}).status_code == 200
    response = reader.get("/health", headers={"Padding": "x" * 65_535})
    assert (response.status_code, "exceed 65,535 bytes" in response.text) == (400, True)


@pytest.mark.parametrize(("path", "lane", "places"), [("/search", "bulk", 2), ("/upsert", "write", 8)])
def test_a_full_lane_answers_503_and_the_others_go_on(writer, path, lane, places):
    def held():
        return metrics(writer)[f'nearish_lane_requests{{lane="{lane}"}}']

    slow = {"vectors": [VECTOR] * 20} | ({"ids": list(range(6000, 6020))} if lane == "write" else {})
    with ExitStack() as unfinished:
        for _ in range(places):
            unfinished.enter_context(begin(writer, path, "Content-Length: 1000000", body=b"{"))
        eventually(lambda: held() == places)
        response = writer.post(path, json=slow)
        refused(response, 503, f"overloaded with {lane}")
        assert (response.headers["Retry-After"], held()) == ("1", places)
        assert len(ask(writer, "/search", vector=VECTOR)["ids"]) == 10
        assert ok(writer.get("/health")) == {"status": "ok"}
    eventually(lambda: held() == 0)
    ok(writer.post(path, json=slow))
