"""Searches and look-ups give what a float64 scan and the stored items say."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from oracle import scan
from server.shop import DIM, IDS, QUERIES, RAW, VECTOR, VECTORS, ask, b64, begin, metrics, ok, refused

ROWS, DISTANCES = scan(VECTORS, QUERIES, "euclidean", k=300)


def raw_search(client, vectors, **settings):
    params = {name: json.dumps(value) for name, value in settings.items()}
    return ok(client.post("/search/raw", content=vectors.tobytes(), headers=RAW, params=params))


def test_every_form_of_a_query_finds_the_nearest(reader):
    for answer in (
        ask(reader, "/search", vector=VECTOR, k=5),
        ask(reader, "/search", vector=b64(QUERIES[0]), k=5, recall=0.99, where=None, vectors=None),
        raw_search(reader, QUERIES[0], k=5, exact=True),
    ):
        assert answer == {"ids": IDS[ROWS[0, :5]].tolist(), "distances": pytest.approx(DISTANCES[0, :5], rel=1e-5)}


@pytest.mark.parametrize("count", [0, 1, 20, 6000])
def test_every_form_of_a_batch_has_a_list_for_each_query(reader, count):
    which = np.arange(count) % 20
    for answer in (
        ask(reader, "/search", vectors=QUERIES[which].tolist()),
        ask(reader, "/search", vectors=b64(QUERIES[which])),
        raw_search(reader, QUERIES[which], count=count),
    ):
        assert answer["ids"] == IDS[ROWS[which, :10]].tolist()
        assert np.allclose(np.reshape(answer["distances"], (count, 10)), DISTANCES[which, :10])


@pytest.mark.parametrize("count", [1, 2000])
def test_a_body_may_come_in_chunks(reader, count):
    body = json.dumps({"vectors": [VECTOR] * count, "k": 1}).encode()
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    answer = ok(reader.post("/search", content=iter([body[:9], body[9:]]), headers=headers))
    assert answer["ids"] == [[IDS[ROWS[0, 0]]]] * count


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("count", [1, 2000])
def test_an_offer_to_upgrade_is_passed_over(reader, count, chunked):
    body = json.dumps({"vectors": [VECTOR] * count, "k": 1}).encode()
    for connection in ("Upgrade, HTTP2-Settings", "Upgrade, HTTP2-Settings", "Upgrade, close"):
        offer = {"Connection": connection, "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
        headers = offer | {"Content-Type": "application/json"}
        answer = ok(reader.post("/search", content=iter([body[:9], body[9:]]) if chunked else body, headers=headers))
        assert answer["ids"] == [[IDS[ROWS[0, 0]]]] * count
        assert ok(reader.get("/health", headers=offer)) == {"status": "ok"}


def test_offers_to_upgrade_in_one_packet_get_one_answer_each(reader):
    offer = "Upgrade: h2c\r\nContent-Length: 11"
    second = f"POST /get HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{offer}\r\n"
    rest = f'{{"ids":[7]}}{second}Connection: Upgrade, close\r\n\r\n{{"ids":[8]}}'
    with (
        begin(reader, "/get", "Connection: Upgrade", offer, body=rest.encode()) as link,
        link.makefile("rb") as answers,
    ):
        assert re.findall(rb'HTTP/1.1 (\d+).*?"ids":\[(\d)', answers.read(), re.S) == [(b"200", b"7"), (b"200", b"8")]


@pytest.mark.parametrize("vectors", [False, True])
def test_a_large_get_keeps_its_flag_for_vectors(reader, vectors):
    body = json.dumps({"ids": [9], "vectors": vectors, "attributes": False}) + " " * 1_000_000
    answer = ok(reader.post("/get", content=body, headers={"Content-Type": "application/json"}))
    assert answer == {"ids": [9]} | ({"vectors": VECTORS[[9]].tolist()} if vectors else {})


def test_filters(reader):
    settings = {"where": {"brand": "acme", "price": {"$lt": 100}}, "among": list(range(3, 60)), "exclude": ["6", 9]}
    wanted = [row for row in ROWS[0] if row % 3 == 0 and 3 <= row < 60 and row not in (6, 9)]
    assert ask(reader, "/search", vector=VECTOR, k=50, **settings)["ids"] == wanted
    assert raw_search(reader, QUERIES[0], k=50, **settings)["ids"] == wanted


def test_a_filter_for_each_query_with_attributes(reader):
    where = [{"seen": "2024-01-05"}, {"price": -1}, None]
    answer = ask(reader, "/search", vectors=[VECTOR] * 3, where=where, among=[None, None, ["5"]], attributes=True)
    assert answer["ids"] == [[4], [], [5]]
    assert answer["attributes"] == [
        [{"price": 4, "brand": "zed", "rank": 4, "seen": "2024-01-05", "at": "1970-01-01T00:00:00.000000004"}],
        [],
        [{"price": 5, "brand": None, "rank": 5, "seen": "2024-01-06", "at": "1970-01-01T00:00:00.000000005"}],
    ]


def test_chosen_attributes(reader):
    answer = ask(reader, "/search", vector=VECTOR, attributes=["rank"])
    assert answer["attributes"] == [{"rank": row % 7} for row in ROWS[0, :10]]


def test_similar_leaves_the_item_out(reader):
    wanted = IDS[scan(VECTORS, VECTORS[:3], "euclidean", k=5)[0][:, 1:]].tolist()
    assert ask(reader, "/similar", ids=IDS[:3].tolist(), k=4)["ids"] == wanted
    assert ask(reader, "/similar", id=str(IDS[1]), k=4)["ids"] == wanted[1]


def test_ids_of_64_bits_survive_as_numbers_and_as_strings(reader):
    numbers = IDS[:3].tolist()
    strings = list(map(str, numbers))
    assert ask(reader, "/get", ids=strings, vectors=False, attributes=False) == {"ids": numbers}
    assert ask(reader, "/get", ids=numbers, string_ids=True)["ids"] == strings
    found = ask(reader, "/search", vectors=VECTORS[:3].tolist(), k=1, string_ids=True)["ids"]
    assert found == [[each] for each in strings]


def test_get_returns_the_stored_bits(reader):
    answer = ask(reader, "/get", ids=[9, 4, 9], attributes=["price"])
    assert answer == {
        "ids": [9, 4, 9],
        "vectors": VECTORS[[9, 4, 9]].tolist(),
        "attributes": [{"price": 9}, {"price": 4}, {"price": 9}],
    }
    assert reader.post("/get/raw", json={"ids": [9, 4]}).content == VECTORS[[9, 4]].astype("<f4").tobytes()
    assert ask(reader, "/get", ids=[]) == {"ids": [], "vectors": [], "attributes": []}
    refused(reader.post("/get", json={"ids": [9, 1000]}), 404, "no item with the id 1000")


def test_the_example_in_the_docs_runs(reader, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    page = (Path(__file__).parents[2] / "docs" / "http.md").read_text("utf-8")
    before, address, after = page.split("```python")[1].split("```")[0].partition("http://127.0.0.1:8000")
    assert address, "the example must be pointed at the test's own server"
    names = {"query": QUERIES[0], "queries": QUERIES}
    exec(before + reader.server.url + after, names)
    assert names["hits"]["ids"] == IDS[ROWS[:, :10]].tolist()


def test_info_and_health(reader):
    info = ok(reader.get("/info"))
    assert (info["count"], info["dim"], info["writable"], info["limits"]["k"]) == (300, DIM, False, 10_000)
    assert ok(reader.get("/health")) == {"status": "ok"}
    assert "300 items, read-only" in reader.server.banner


def test_metrics_count_requests_under_labels_that_no_client_chooses(reader):
    ask(reader, "/search", vector=VECTOR)
    reader.get("/nowhere")
    metrics(reader)
    before = metrics(reader)
    for number in range(5):
        ask(reader, "/search", vector=VECTOR)
        reader.request(("GET", "PUT")[number % 2], f"/nowhere/{number}?x={number}")
    after = metrics(reader)
    assert after.keys() == before.keys()
    for series in (
        'nearish_requests_total{path="/search",status="200"}',
        'nearish_requests_total{path="other",status="404"}',
        'nearish_request_seconds_count{path="/search"}',
    ):
        assert after[series] - before[series] == 5
    assert after["nearish_items"] == 300
