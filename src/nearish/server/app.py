"""The FastAPI application: the operations, and the pages about the server."""

from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.types import ASGIApp

import nearish
from nearish.server import access, gate, openapi
from nearish.server.encoding import encode
from nearish.server.lanes import Lanes
from nearish.server.messages import Health
from nearish.server.metrics import Metrics
from nearish.server.routes import JSON, ROUTES, Route
from nearish.server.served import Served


def _add(app: FastAPI, route: Route, served: Served, lanes: Lanes) -> gate.Endpoint:
    async def endpoint(request: Request) -> Response:
        return await route.respond(request, served, lanes)

    app.post(
        route.path,
        summary=route.operation.__doc__,
        operation_id=route.operation.__name__,
        tags=["Write" if route.writes else "Read"],
        response_class=Response,
        openapi_extra=openapi.described(route),
    )(endpoint)
    return endpoint


async def _on_error(_: Request, error: Exception) -> Response:
    return gate.problem(error)


def create_app(served: Served, lanes: Lanes, token: str | None) -> ASGIApp:
    # The usual docs page runs scripts from a CDN, which would then be of this origin and could use the server.
    app = FastAPIOffline(
        title="nearish",
        summary="Nearest-neighbour search at the recall you ask for.",
        version=nearish.__version__,
        docs_url=access.DOCS,
        redoc_url=None,
        static_url=access.ASSETS,
        openapi_url=access.OPENAPI,
        swagger_ui_parameters={"validatorUrl": None},
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(gate.EXPECTED, _on_error),
    )
    posts = {route.path: _add(app, route, served, lanes) for route in ROUTES}
    metrics = Metrics(served, lanes, [*posts, "/info", "/health", "/metrics"])

    def page(name: str, summary: str, described: dict[str, Any], **more: Any) -> Any:
        return app.get(f"/{name}", summary=summary, operation_id=name, tags=["Server"], openapi_extra=described, **more)

    async def info() -> Response:
        def facts() -> bytes:
            return encode(served.index.info() | {"writable": served.writable, "limits": asdict(served.limits)})

        with lanes.quick.place(0):
            return Response(await lanes.quick.run(facts), media_type=JSON)

    async def health() -> Response:
        return Response(encode(Health("stale" if served.stale else "ok")), media_type=JSON)

    async def scrape() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def home() -> Response:
        return RedirectResponse(access.DOCS)

    page("info", "What the index holds, and the server's limits.", openapi.answers(None))(info)
    page("health", "Whether the server is up.", openapi.answers(Health) | {"security": []})(health)
    page("metrics", "Prometheus metrics.", openapi.answers(None), response_class=PlainTextResponse)(scrape)
    app.get("/", include_in_schema=False)(home)
    openapi.complete(app, token is not None)
    return gate.Gate(app, posts, token, metrics)
