"""uvicorn's HTTP protocol, with a cap on headers, and able to take a request that offers HTTP/2."""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 256 << 10
_OFFER = re.compile(rb"\r\nupgrade: *h2c *(?=\r\n|$)", re.I)
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Protocol(HttpToolsProtocol):
    _head_bytes: int | None = 0
    """How much of a request's head has come; None once it is complete."""

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.transport.write(_TOO_LARGE)
                self.transport.close()
                return
            self._head_bytes += len(data)
            # Java's client makes the offer on every request, and httptools then takes the body for the next request.
            if data.find(b"h2c", 0, end := data.find(b"\r\n\r\n")) > 0 and end > 0:
                data = _OFFER.sub(b"", data[:end]) + data[end:]
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
