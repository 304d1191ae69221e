"""The table of operations: each one's path, what it takes and gives, and how a request for it is run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from nearish.server import decoding, messages, operations
from nearish.server.bodies import Body
from nearish.server.lanes import Lanes
from nearish.server.limits import Refusal
from nearish.server.operations import Work
from nearish.server.served import Served

JSON, BYTES = "application/json", "application/octet-stream"


@dataclass(frozen=True)
class Route:
    path: str
    operation: Callable[..., Work]
    message: type[messages.Message]
    answer: type  # bytes for raw vectors
    example: dict[str, Any] | None  # None where the body is raw vectors, and the message is in the query string
    writes: bool = False

    @property
    def raw(self) -> bool:
        return self.example is None

    def _work(self, served: Served, query: bytes, body: bytes) -> Work:
        if self.raw:
            return self.operation(served, decoding.from_query(query, self.message), body)
        return self.operation(served, decoding.from_body(body, self.message, served.limits))

    async def respond(self, request: Request, served: Served, lanes: Lanes) -> Response:
        if self.writes and not served.writable:
            raise Refusal(403, "this server is read-only; start it with --write")
        query = request.scope["query_string"]
        if query and not self.raw:
            raise Refusal(422, f"{self.path} takes no query string; put the settings in the JSON body")
        body = Body(request, BYTES if self.raw else JSON, served.limits)
        lane = lanes.write if self.writes else lanes.bulk
        if await body.is_small():
            work = self._work(served, query, body.take())
            lane = lanes.quick if work.quick else lane
            with lane.place(body.most):
                answer = await lane.run(work.run)
        else:
            with lane.place(body.most):  # first, so that bodies cannot pile up in memory
                await body.read()
                answer = await lane.run(lambda: self._work(served, query, body.take()).run())
        return Response(answer, media_type=BYTES if self.answer is bytes else JSON)


_VECTOR = [0.1, 0.2, 0.3]
_ITEMS = {"ids": ["17"], "vectors": [_VECTOR]}

ROUTES = (
    Route("/search", operations.search, messages.Search, messages.Hits, {"vector": _VECTOR, "k": 10}),
    Route("/search/raw", operations.raw_search, messages.RawSearch, messages.Hits, None),
    Route("/similar", operations.similar, messages.Similar, messages.Hits, {"id": "17", "k": 10}),
    Route("/get", operations.get, messages.Get, messages.Items, {"ids": ["17"]}),
    Route("/get/raw", operations.raw_get, messages.RawGet, bytes, {"ids": ["17"]}),
    Route("/upsert", operations.upsert, messages.Upsert, messages.Upserted, _ITEMS, writes=True),
    Route("/upsert/raw", operations.raw_upsert, messages.RawUpsert, messages.Upserted, None, writes=True),
    Route("/remove", operations.remove, messages.Remove, messages.Removed, {"ids": []}, writes=True),
)
