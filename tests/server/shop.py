"""The items that the test servers hold, and ways to ask them."""

import base64
import datetime
import socket
import time

import numpy as np
from oracle import gaussian

DIM = 8
VECTORS = gaussian(300, DIM)
QUERIES = gaussian(20, DIM, seed=1)
IDS = np.array([-(2**63), 2**63 - 1, 2**53 + 1, *range(3, 300)])
ATTRIBUTES = {
    "price": np.arange(300.0),
    "brand": [("acme", "zed", None)[row % 3] for row in range(300)],
    "rank": np.arange(300) % 7,  # also the name of a column of hits
    "seen": [datetime.date(2024, 1, 1) + datetime.timedelta(row) for row in range(300)],
    "at": np.arange(300).astype("M8[ns]"),
}
TOKEN = "a-token-for-the-tests-only"
JSON, RAW = {"Content-Type": "application/json"}, {"Content-Type": "application/octet-stream"}
VECTOR = QUERIES[0].tolist()


def b64(vectors):
    return base64.b64encode(vectors.astype("<f4").tobytes()).decode()


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def ask(client, path, **message):
    return ok(client.post(path, json=message))


def refused(response, status, cause):
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text


def eventually(condition):
    """The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def begin(client, path, *headers, body=b""):
    """A connection on which the start of a request has been sent."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=300)
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers, "", ""]
    connection.sendall("\r\n".join(lines).encode() + body)
    return connection


def status_on(connection):
    with connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def metrics(client):
    lines = client.get("/metrics").text.splitlines()
    return {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}
