"""uvicorn's HTTP protocol, able to take a request that offers HTTP/2."""

import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_HEAD_BYTES = 1 << 16
_OFFER = re.compile(rb"\r\nupgrade: *h2c *(?=\r\n|$)", re.I)


class Protocol(HttpToolsProtocol):
    def data_received(self, data: bytes) -> None:
        # Java's client makes the offer on every request, and httptools then takes the body for the next request.
        if (self.cycle is None or self.cycle.response_complete) and data.find(
            b"h2c", 0, data.find(b"\r\n\r\n", 0, _HEAD_BYTES)
        ) > 0:
            head, gap, body = data.partition(b"\r\n\r\n")
            data = _OFFER.sub(b"", head) + gap + body
        super().data_received(data)
