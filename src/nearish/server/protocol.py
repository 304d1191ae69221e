"""uvicorn's fast HTTP parser, mended in two ways.

By itself it would keep a URL, headers and trailers of any size. And it would skip the body of a request that offers
another protocol, as Java's HttpClient and `curl --http2` do with `Upgrade: h2c`.
"""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearish.server.limits import Limits


class Protocol(HttpToolsProtocol):
    _head = 0  # bytes fed to the parser since it last gave some of a body, or ended a request
    _plain_head = b""  # of the request being parsed, less its offer to upgrade; empty if it makes none

    def data_received(self, data: bytes | memoryview) -> None:
        data = bytes(data)
        while data and not self.transport.is_closing():
            room = Limits.head_bytes - self._head
            piece, data = data[:room], data[room:]
            self._head += len(piece)
            data = self._feed(piece) + data
            if self._head >= Limits.head_bytes and not self.transport.is_closing():
                self.send_400_response(f"the URL and headers exceed {Limits.head_bytes:,} bytes; send a JSON body")

    def _feed(self, piece: bytes) -> bytes:
        """Parse some bytes, and return what has to be parsed again."""
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(piece)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as stop:
            if self._plain_head:  # or it is a CONNECT, which the app refuses
                self.parser = httptools.HttpRequestParser(self)  # the old one may think that the connection is over
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
                head, self._plain_head = self._plain_head, b""
                return head + piece[stop.args[0] :]
        return b""

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers):
            first = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
            kept = [b"%s:%s" % header for header in self.headers if header[0] != b"upgrade"]
            self._plain_head = b"\r\n".join([first, *kept, b"", b""])
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        if not self._plain_head:
            super().on_message_complete()
