"""What every request passes through: the access check, errors as answers, protective headers and the metrics."""

import time
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearish.errors import InputError, NearishError, UnknownIdError
from nearish.server.access import admit
from nearish.server.encoding import encode
from nearish.server.limits import Refusal
from nearish.server.messages import Problem
from nearish.server.metrics import Metrics
from nearish.server.served import log

# The docs page runs an inline script, loads nothing from elsewhere, and cannot be framed to steal a click.
POLICY = b"default-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
HEADERS = [
    (b"content-security-policy", POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]
HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 408: {"connection": "close"}, 503: {"retry-after": "1"}}

Endpoint = Callable[[Request], Awaitable[Response]]

EXPECTED = (NearishError, RecursionError, MemoryError, HTTPException)


def problem(error: Exception) -> Response:
    """The answer for one of the `EXPECTED` errors."""
    detail, headers = str(error), None
    match error:
        case Refusal():
            status = error.status
        case UnknownIdError():
            status = 404
        case InputError():
            status = 422
        case RecursionError():
            status, detail = 422, "the JSON is nested too deeply; flatten it"
        case MemoryError():
            status, detail = 503, "the server is out of memory; try again, or ask for less"
        case HTTPException():
            status, headers = error.status_code, error.headers
            detail = f"{error.detail}; /docs lists the paths and their methods"
        case _:  # a full disk, or a damaged file
            log.error("%r", error)
            status = 500
    body = encode(Problem(detail.encode(errors="backslashreplace").decode()))
    return Response(body, status, headers or HEADERS_BY_STATUS.get(status), "application/json")


class Gate:
    """It calls the app's POST endpoints itself, since FastAPI's layers take several times as long as a search."""

    def __init__(self, app: ASGIApp, posts: dict[str, Endpoint], token: str | None, metrics: Metrics) -> None:
        self._app, self._posts, self._metrics = app, posts, metrics
        self._token = None if token is None else token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        try:
            admit(scope, self._token)
            endpoint = self._posts.get(scope["path"]) if scope["method"] == "POST" else None
            app = await endpoint(Request(scope, receive)) if endpoint else self._app
            await app(scope, receive, reply)
        except EXPECTED as error:
            await problem(error)(scope, receive, reply)
        finally:
            self._metrics.observe(scope["path"], status, time.perf_counter() - began)
