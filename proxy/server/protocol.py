"""uvicorn's HTTP protocol, with a cap on headers, HTTP/1.0, offers of HTTP/2 ignored, and chunks sent at once."""

import asyncio
import re
import socket
import struct
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from proxy.transport.client import FEWER_WRITES

KEEP_ALIVE_SECONDS = 75  # Longer than load balancers', so that they close first.
_CHECKS = 4  # Within the time that a stall may last.
_MAX_HEAD_BYTES = 256 << 10
_OFFER = re.compile(rb"\r\nupgrade: *h2c *(?=\r\n)", re.I)
_HEAD_END = re.compile(rb"\n\r?\n")
_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Protocol(HttpToolsProtocol):
    _head_bytes: int | None = 0
    """How much of a request's head has come; None once it is complete."""
    _held: bytearray | None = None
    """A head that has not ended, kept from the parser until it can be seen whole."""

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

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self.scope["extensions"] = {FEWER_WRITES: {"send_at_once": self._send_at_once, "hold_head": self._hold_head}}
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

    def _send_at_once(self, data: bytes) -> bool:
        """Writes a chunk of the reply now. False where that would mean waiting.

        `cycle` is the newest request's. One that waits behind another has no encoding yet, so both go slowly.
        """
        if not self.cycle.chunked_encoding or self.flow.write_paused or self.transport.is_closing():
            return False
        self.transport.write(b"%x\r\n%b\r\n" % (len(data), data))
        return True

    def _hold_head(self) -> None:
        """Keeps the reply's head back for its body, which follows at once. Each write wakes the client."""
        if not self.pipeline and self.cycle.scope["method"] != "HEAD":
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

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


class _Watchful(Protocol):
    """Ends connections that stall where no request can see it: before a head, and with a reply left unread."""

    idle_seconds: Callable[[], float]
    _check: asyncio.TimerHandle | None = None
    _progress = 0
    """Counts heads that came and waits for the reader that ended."""
    _last_seen: tuple[int, int] | None = None
    _since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._check:
            self._check.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        self._progress += 1
        super().on_headers_complete()

    def resume_writing(self) -> None:
        self._progress += 1
        super().resume_writing()

    def _look(self) -> None:
        idle, now, unsent = self.idle_seconds(), self.loop.time(), self.transport.get_write_buffer_size()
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
        self._check = self.loop.call_later(for_a_head / _CHECKS, self._look)


def watchful_protocol(idle_seconds: Callable[[], float]) -> type[Protocol]:
    """The HTTP protocol, for a server whose `idle_timeout` is whatever `idle_seconds` gives at the time."""
    return type("Watchful", (_Watchful,), {"idle_seconds": staticmethod(idle_seconds)})
