"""A real `nearish serve` on a free loopback port, and a plain client for it."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    banner: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def connect(self) -> contextlib.closing[http.client.HTTPConnection]:
        return contextlib.closing(http.client.HTTPConnection(HOST, self.port))


@contextlib.contextmanager
def serving(path: Path, *flags: str, token: str | None = None, **popen: Any) -> Iterator[Server]:
    """The server is killed on the way out, unless it has ended."""
    command = [sys.executable, "-m", "nearish", "serve", str(path), "--port", "0", *flags]
    env = {name: value for name, value in (os.environ | {"NEARISH_TOKEN": token}).items() if value is not None}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **popen) as process:
        try:
            banner = process.stdout.readline()
            assert banner, "the server did not start"
            yield Server(process, int(banner.rpartition(":")[2]), banner)
        finally:
            process.kill()


def send(connection: http.client.HTTPConnection, path: str, body: bytes) -> bytes:
    """The answer, which must be a 200."""
    media_type = "application/octet-stream" if "/raw" in path else "application/json"
    connection.request("POST", path, body, {"Content-Type": media_type})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, f"{response.status} {answer!r}"
    return answer


def post(connection: http.client.HTTPConnection, path: str, body: bytes | dict[str, Any]) -> Any:
    return json.loads(send(connection, path, body if isinstance(body, bytes) else json.dumps(body).encode()))
