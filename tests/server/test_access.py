"""The token, and the headers by which a web page gives itself away."""

import subprocess

import pytest
from server.shop import TOKEN, VECTOR, ok, refused

from nearish.cli import main


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]", "[::1]:8000"])
def test_loopback_names_are_served(reader, host):
    assert ok(reader.get("/info", headers={"Host": host}))["count"] == 300


@pytest.mark.parametrize("host", ["rebound.test", "localhost.rebound.test", "127.0.0.1.rebound.test:80", "0.0.0.0", ""])
def test_other_names_are_refused(reader, host):
    refused(reader.get("/info", headers={"Host": host, "Sec-Fetch-Site": "same-origin"}), 403, "Host")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_other_origins_are_refused(reader, locked, headers):
    for client in (reader, locked):
        refused(client.get("/info", headers=headers), 403, "other origins")
        refused(client.post("/search", json={"vector": VECTOR}, headers=headers), 403, "other origins")
        preflight = client.options("/search", headers=headers | {"Access-Control-Request-Method": "POST"})
        assert not any(name.startswith("access-control") for name in preflight.headers)


def test_the_servers_own_origin_is_served(reader):
    assert ok(reader.get("/info", headers={"Origin": reader.server.url}))["count"] == 300


@pytest.mark.parametrize("offered", ["", "Bearer", f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", b"Bearer \xff"])
def test_everything_about_the_index_needs_the_token(locked, offered):
    for path, methods in ok(locked.get("/openapi.json"))["paths"].items():
        response = locked.request(*methods, path, headers={"Authorization": offered})
        assert response.status_code == (200 if path == "/health" else 401)
    assert response.headers["WWW-Authenticate"] == "Bearer"


def test_with_a_token_any_host_is_served(locked):
    assert ok(locked.get("/info", headers={"Host": "search.test"}))["writable"]


def test_the_open_pages_say_nothing_about_the_index(locked):
    for path in ("/docs", "/openapi.json", "/health"):
        response = locked.get(path, headers={"Authorization": ""})
        assert response.status_code == 200
        assert not any(secret in response.text for secret in (TOKEN, "shop", '"seen"', "euclidean"))


def test_a_token_from_a_file_is_never_shown(start, shop_file, tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    with start(shop_file, "--token-file", str(tmp_path / "token"), stderr=subprocess.STDOUT) as client:
        right = {"Authorization": f"bearer {TOKEN}"}
        answers = [client.get(path, headers=right) for path in ("/info", "/metrics", f"/{TOKEN}")]
        answers += [client.get(f"/info?token={TOKEN}"), client.get("/info", headers={"Authorization": TOKEN})]
        assert [each.status_code for each in answers] == [200, 200, 404, 401, 401]
        process = client.server.process
        process.terminate()
        shown = [client.server.banner, process.stdout.read(), *process.args, *(each.text for each in answers)]
    assert TOKEN not in "".join(shown)


def failure(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["serve", *map(str, arguments)])
    assert stopped.value.code == 1
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("token", "cause"), [(None, "needs a token"), ("", "16 to"), ("short", "16 to"), (TOKEN, "absent.nearish")]
)
def test_any_address_but_loopback_needs_a_sound_token(capsys, monkeypatch, tmp_path, token, cause):
    """The file does not exist, so whatever the check does, nothing listens."""
    monkeypatch.delenv("NEARISH_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("NEARISH_TOKEN", token)
    assert cause in failure(capsys, tmp_path / "absent.nearish", "--host", "0.0.0.0", "--port", 0)


def test_a_port_in_use_is_named(capsys, reader, shop_file):
    assert f"port {reader.server.port}" in failure(capsys, shop_file, "--port", reader.server.port)
