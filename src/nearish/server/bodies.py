"""Reading a request's body within the limits, and no more of it than the server has room for."""

import asyncio

from fastapi import Request

from nearish.server.limits import Limits, Refusal, within

SMALL = 128_000  # bytes. One vector of 4,096 dimensions fits as JSON, and decodes in well under a millisecond.


class Body:
    def __init__(self, request: Request, media_type: str, limits: Limits) -> None:
        headers = dict(request.scope["headers"])
        # No page may send these types to another origin without a preflight, and the server grants none.
        if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != media_type.encode():
            raise Refusal(415, f"send the body with Content-Type: {media_type}")
        if headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refusal(415, "send the body uncompressed, with no Content-Encoding")
        self._receive, self._limits = request.receive, limits
        self._chunks: list[bytes] = []
        self._size, self._more = 0, True
        declared = headers.get(b"content-length")
        self._declared = None if declared is None else int(declared)
        self._check(self._declared or 0)

    def _check(self, size: int) -> None:
        within(size, self._limits.body_bytes, "the body's size in bytes", "split it, or raise --max-body", 413)

    @property
    def most(self) -> int:
        """The size that it may reach."""
        return (self._declared or self._limits.body_bytes) if self._more else self._size

    async def is_small(self) -> bool:
        """Reads a small body whole, and of a large one only what it takes to tell."""
        if (self._declared or 0) <= SMALL:
            await self._read_past(SMALL)
        return self.most <= SMALL and not self._more

    async def read(self) -> None:
        """It has a place in a lane by now, which a stalled client must not keep."""
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                await self._read_past(self._limits.body_bytes)
        except TimeoutError:
            raise Refusal(408, f"the body did not arrive within {self._limits.body_seconds:g} seconds") from None

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)

    async def _read_past(self, size: int) -> None:
        while self._more and self._size <= size:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise Refusal(400, "the connection closed before the body's end")
            self._chunks.append(message.get("body", b""))
            self._size += len(self._chunks[-1])
            self._more = message.get("more_body", False)
            self._check(self._size)
