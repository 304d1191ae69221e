"""The messages in the OpenAPI document. FastAPI cannot infer them, since the routes decode their own bodies."""

from typing import Any

import msgspec
from fastapi import FastAPI

from nearish.server import messages
from nearish.server.routes import BYTES, JSON, ROUTES, Route

REFERENCE = "#/components/schemas/{name}"

_TYPES = {messages.Health, messages.Problem, *(kind for route in ROUTES for kind in (route.message, route.answer))}
_SCHEMAS = msgspec.json.schema_components(sorted(_TYPES, key=lambda kind: kind.__name__), ref_template=REFERENCE)[1]


def _content(kind: type, **more: Any) -> dict[str, Any]:
    if kind is bytes:
        return {BYTES: {"schema": {"type": "string", "format": "binary"}}}
    return {JSON: {"schema": {"$ref": REFERENCE.format(name=kind.__name__)}, **more}}


def answers(kind: type | None) -> dict[str, Any]:
    """`kind` is the type of a 200's body, where the response class does not say."""
    return {
        "responses": {
            "200": {"description": "Done."} | ({"content": _content(kind)} if kind else {}),
            "400": {"description": "Malformed.", "content": _content(messages.Problem) | {"text/plain": {}}},
            "4XX": {"description": "Refused; nothing changed.", "content": _content(messages.Problem)},
            "503": {"description": "Overloaded; nothing changed.", "content": _content(messages.Problem)},
        }
    }


def described(route: Route) -> dict[str, Any]:
    content = _content(bytes if route.raw else route.message, example=route.example)
    description = answers(route.answer) | {"requestBody": {"required": True, "content": content}}
    if route.raw:
        schema = _SCHEMAS[route.message.__name__]
        description["parameters"] = [
            {
                "name": name,
                "in": "query",
                "description": field.get("description", ""),
                "required": name in schema["required"],
                "content": {JSON: {"schema": field}},
            }
            for name, field in schema["properties"].items()
        ]
    return description


def complete(app: FastAPI, needs_token: bool) -> None:
    """Add the shared parts to the app's document, which FastAPI makes once and keeps."""
    document = app.openapi()
    document["components"] = {"schemas": _SCHEMAS}
    if needs_token:
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"token": []}]
