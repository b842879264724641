"""uvicorn's HTTP protocol, with a cap on headers, HTTP/1.0, offers of HTTP/2 ignored, and an end to stalls."""

import asyncio
import re
import socket
import struct
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from proxy.transport.client import OWN_SERVER

KEEP_ALIVE_SECONDS = 75  # Longer than load balancers', so that they close first.
_CHECKS = 4  # Within the time that a stall may last.
_MAX_HEAD_BYTES = 256 << 10
_OFFER = re.compile(rb"\r\nupgrade: *h2c *(?=\r\n)", re.I)
_HEAD_END = re.compile(rb"\n\r?\n")
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Protocol(HttpToolsProtocol):
    """It is the `OwnServer` of its requests. `cycle` is the newest one's, which may wait behind another."""

    _head_bytes: int | None = 0
    """How much of a request's head has come; None once it is complete."""
    _held: bytearray | None = None
    """A head that has not ended, kept from the parser until it can be seen whole."""
    _on_disconnect: Callable[[], None] | None = None
    _progress = 0
    """Counts heads that came and waits for the reader that ended."""
    _last_seen: tuple[int, int] | None = None
    _since = 0.0

    def __init__(self, idle_seconds: Callable[[], float], **options: Any) -> None:
        super().__init__(**options)
        self._idle_seconds = idle_seconds

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_for_stall()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stall_check.cancel()
        super().connection_lost(exc)
        if self._on_disconnect:
            self._on_disconnect()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is None:
            super().data_received(data)
        elif self._head_bytes > _MAX_HEAD_BYTES:
            self.transport.write(_TOO_LARGE)
            self.transport.close()
        else:
            self._head_bytes += len(data)
            if whole := self._with_whole_head(data):
                super().data_received(_without_offer(whole))

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def on_headers_complete(self) -> None:
        self._head_bytes, self._progress = None, self._progress + 1
        self.scope["extensions"] = {OWN_SERVER: {"connection": self}}
        super().on_headers_complete()
        if self.scope["http_version"] == "1.0" and self.cycle:
            _send_unchunked(self.cycle)

    def on_body(self, body: bytes) -> None:
        if not self.cycle.body:  # Added to uvicorn's empty bytearray, and handed on, it would be copied twice.
            self.cycle.body = b""  # type: ignore[assignment]
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._on_disconnect = None
        super().on_response_complete()

    def send_at_once(self, data: bytes) -> bool:
        if not self.cycle.chunked_encoding or self.flow.write_paused or self.transport.is_closing():
            return False
        self.transport.write(b"%x\r\n%b\r\n" % (len(data), data))
        return True

    def hold_head(self) -> None:
        if not self.pipeline and self.cycle.scope["method"] != "HEAD":
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_disconnect(self, callback: Callable[[], None]) -> None:
        self._on_disconnect = callback
        if self.transport.is_closing():
            self.loop.call_soon(callback)
        else:
            self.flow.resume_reading()  # A long body has paused it, and only a read can tell of a disconnect.

    def _check_for_stall(self) -> None:
        """Ends a connection that stalls where no request can see it: before a head, or with a reply left unread."""
        idle, now, unsent = self._idle_seconds(), self.loop.time(), self.transport.get_write_buffer_size()
        for_a_head = min(idle, KEEP_ALIVE_SECONDS)
        is_between_requests = self.cycle is None or self.cycle.response_complete
        # uvicorn times the quiet after a reply, but only until it is given a byte.
        awaits_head = is_between_requests and (self._held is not None or not self.timeout_keep_alive_task)
        seen = (self._progress, unsent) if unsent or awaits_head else None
        if seen is None or seen != self._last_seen:
            self._last_seen, self._since = seen, now
        elif now - self._since >= (idle if unsent else for_a_head):
            self.transport.abort()  # A plain close would wait for what is unsent to be read.
            return
        self._stall_check = self.loop.call_later(for_a_head / _CHECKS, self._check_for_stall)

    def _with_whole_head(self, data: bytes) -> bytes:
        if self._held is None:
            # What is no request at all, such as a TLS greeting, goes on to be refused at once.
            if _HEAD_END.search(data) or not data[:1].isalpha():
                return data
            self._held = bytearray()
        searched = max(0, len(self._held) - 2)
        self._held += data
        if not _HEAD_END.search(self._held, searched):
            return b""
        whole, self._held = bytes(self._held), None
        return whole


class _HeadWithBody:
    """Stands in for the transport of one reply, and makes one write of two."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.close, self.is_closing = transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head:
            self._transport.write(self._head + data)
        else:
            self._head = data


def _send_unchunked(cycle: RequestResponseCycle) -> None:
    """HTTP/1.0 has no chunks, which uvicorn would send. A body ends with the connection, so a cut must be a reset."""
    send, connection = cycle.send, cycle.transport.get_extra_info("socket")

    async def send_unchunked(message: Any) -> None:
        if not cycle.transport.is_closing():
            is_unfinished = message["type"] == "http.response.start" or message.get("more_body", False)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_unfinished, 0))
        cycle.expected_content_length = len(message.get("body", b""))
        await send(message)

    cycle.chunked_encoding = False
    cycle.send = send_unchunked  # type: ignore[method-assign]


def _without_offer(data: bytes) -> bytes:
    """A request without its offer of HTTP/2. Java's client always makes one, and httptools then loses the body."""
    end = data.find(b"\r\n\r\n") + 2
    return _OFFER.sub(b"", data[:end]) + data[end:] if data.find(b"h2c", 0, end) > 0 else data
