"""uvicorn's fast HTTP parser, which by itself would keep a URL, headers and trailers of any size."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from nearish.server.limits import Limits


class Protocol(HttpToolsProtocol):
    _head = 0  # bytes fed to the parser since it last gave some of a body, or ended a request

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = Limits.head_bytes - self._head
            piece, data = data[:room], data[room:]
            self._head += len(piece)
            super().data_received(piece)
            if self._head >= Limits.head_bytes and not self.transport.is_closing():
                self.send_400_response(f"the URL and headers exceed {Limits.head_bytes:,} bytes; send a JSON body")

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()
