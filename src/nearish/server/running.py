"""The server's process: its socket, uvicorn's settings, and an orderly stop."""

import contextlib
import gc
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import uvicorn

import nearish
from nearish.errors import InputError, NearishError
from nearish.server.access import check_token, is_loopback
from nearish.server.app import create_app
from nearish.server.lanes import Lanes
from nearish.server.limits import Limits
from nearish.server.protocol import Protocol
from nearish.server.served import Served

# A small request takes the GIL a dozen times, and beside a busy thread waits this long for each. Python's own is 5 ms.
SWITCH_SECONDS = 0.0002
IDLE_SECONDS = 75  # longer than common proxies keep an idle connection, so that they close first
STOP_SECONDS = 30


def _resolve(host: str, port: int, has_token: bool) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot resolve the host {host!r:.80}: {error}") from error
    family, *_, (address, *_) = min(found, key=lambda each: each[0])  # IPv4, if the name has both
    if not (has_token or is_loopback(str(address))):
        raise InputError(
            f"other machines can reach {host}, so it needs a token: set NEARISH_TOKEN, or use --token-file"
        )
    return family, str(address)


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise NearishError(f"cannot listen on {address}, port {port}: {error.strerror}; try another --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # asyncio sets it only on sockets that it made
    return listener


def serve(
    path: Path,
    *,
    host: str,
    port: int,
    write: bool,
    token: str | None,
    limits: Limits,
    refresh: float,
    threads: int | None,
    ready: Callable[[str, int], None],
) -> None:
    """Serve until SIGINT or SIGTERM, then close the index. `ready` gets the URL and the number of items."""
    if token is not None:
        check_token(token)
    family, address = _resolve(host, port, token is not None)
    with contextlib.ExitStack() as stack:
        index = stack.enter_context(nearish.open(path, write, threads=threads))
        listener = stack.enter_context(_listen(family, address, port))
        served = Served(index, write, limits, threads)
        lanes = stack.enter_context(contextlib.closing(Lanes(limits)))
        if refresh and not write:
            stack.enter_context(served.following(refresh))
        config = uvicorn.Config(
            create_app(served, lanes, token),
            http=Protocol,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
        )
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # or each full collection stops every request to walk Numba's objects
        # uvicorn raises the signal again once it has stopped, and SIGTERM would end the process before the close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            ready(f"http://{f'[{address}]' if ':' in address else address}:{listener.getsockname()[1]}", len(index))
            uvicorn.Server(config).run([listener])
