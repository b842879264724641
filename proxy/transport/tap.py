"""A reply's body as it arrives, with a shortcut for the events that can go straight on to the client.

The usual way, through aiohttp's parser, its buffer and a task, costs twice what the sockets do, and a stream has
hundreds of events. A chunked body is still valid with whole chunks left out, so aiohttp is not shown those.
"""

import asyncio
import re
from collections.abc import Callable
from typing import NamedTuple, Self, cast

import aiohttp

MAX_UNREAD = 128  # Events are read in batches of this many, which bounds what a stream holds.
# A chunk of HTTP's chunked coding, of less than 4 KB, that ends where an event does.
_CHUNK_OF_EVENTS = re.compile(rb"(0*[0-9a-fA-F]{1,3})\r\n(.*\n\r?\n)\r\n", re.DOTALL)


class Shortcut(NamedTuple):
    """The terms on which events may pass unread. They hold until something comes the usual way."""

    urgent: re.Pattern[bytes]
    """Found in those that may not."""
    send: Callable[[bytes], bool]
    """Gives the client a chunk, framing and all. False where that would mean waiting."""
    unread: list[bytes]
    """Gets the events that have passed, up to `MAX_UNREAD`."""


class Tap(asyncio.Protocol):
    """Stands between the socket and aiohttp until the body ends. Iterating gives what has not taken the shortcut."""

    def __init__(self, transport: asyncio.Transport, body: aiohttp.StreamReader) -> None:
        self.find_shortcut: Callable[[], Shortcut | None] | None = None
        """Is asked before each wait, when all that has come so far has been dealt with."""
        self.arrivals = 0
        self._transport, self._body = transport, body
        self._aiohttp = cast(asyncio.Protocol, transport.get_protocol())
        self._shortcut: Shortcut | None = None
        self._is_between_chunks = False
        transport.set_protocol(self)
        body.on_eof(self._step_aside)  # The connection then serves another request.

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self._shortcut = self.find_shortcut() if self.find_shortcut and self._is_between_chunks else None
        try:
            data = await self._body.readany()
        finally:
            self._shortcut = None
        if not data:
            raise StopAsyncIteration
        return data

    def data_received(self, data: bytes) -> None:
        """Kept in one function: it runs for every event, each time after a wait that has left the caches cold."""
        self.arrivals += 1
        chunk = _CHUNK_OF_EVENTS.fullmatch(data)
        events = chunk[2] if chunk and int(chunk[1], 16) == len(chunk[2]) else b""
        if events and self._shortcut:
            urgent, send, unread = self._shortcut
            if len(unread) < MAX_UNREAD and not urgent.search(events) and send(data):
                unread.append(events)
                return
        self._shortcut, before = None, self._body.total_bytes
        self._aiohttp.data_received(data)
        # Only aiohttp knows the framing. If it has read these bytes as we do, it stands where a chunk begins.
        self._is_between_chunks = bool(events) and self._body.total_bytes - before == len(events)

    def eof_received(self) -> bool | None:
        return self._aiohttp.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._aiohttp.connection_lost(exc)

    def pause_writing(self) -> None:
        self._aiohttp.pause_writing()

    def resume_writing(self) -> None:
        self._aiohttp.resume_writing()

    def _step_aside(self) -> None:
        if not self._transport.is_closing():
            self._transport.set_protocol(self._aiohttp)
