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
_SILENCE_CHECKS = 8  # How often a reply is looked at within the time that a silence may last.
# A chunk of HTTP's chunked coding, of less than 4 KB, that ends where an event does.
_CHUNK_OF_EVENTS = re.compile(rb"(0*[0-9a-fA-F]{1,3})\r\n(.*\n\r?\n)\r\n", re.DOTALL)


class Shortcut(NamedTuple):
    """Lets events go to the client before they are read. It is valid until any bytes go through aiohttp."""

    urgent: re.Pattern[bytes]
    """Matches an event that must be read before it passes."""
    send: Callable[[bytes], bool]
    """Gives the client a chunk, framing and all. False where that would mean waiting."""
    unread: list[bytes]
    """Gets the events that have passed, up to `MAX_UNREAD`."""


class Tap(asyncio.Protocol):
    """Stands between the socket and aiohttp until the body ends. Iterating gives what has not taken the shortcut."""

    def __init__(self, transport: asyncio.Transport, body: aiohttp.StreamReader) -> None:
        self.find_shortcut: Callable[[], Shortcut | None] | None = None
        """Called before each wait for the upstream, when every earlier event has been relayed."""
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
        # Bytes inside a larger chunk can look like a chunk. They were one if aiohttp got the same events from them.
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


class SilenceWatch:
    """Ends a reply that has fallen silent, in place of aiohttp's read time-out.

    That one sets a timer anew for each chunk, at a tenth of a stream's cost, and does not see the shortcut.
    """

    def __init__(self, response: aiohttp.ClientResponse, tap: Tap, seconds: float) -> None:
        self._response, self._tap, self._pause = response, tap, seconds / _SILENCE_CHECKS
        self._arrivals_seen = self._silent_checks = 0
        self._timer = asyncio.get_running_loop().call_later(self._pause, self._check)
        if response.connection and (protocol := response.connection.protocol) is not None:
            protocol.read_timeout = None
            protocol.start_timeout()  # With no time-out set, this only cancels the running timer.

    def release(self) -> None:
        self._timer.cancel()
        self._response.release()

    def _check(self) -> None:
        body, connection = self._response.content, self._response.connection
        if body.is_eof():
            return
        transport = connection.transport if connection else None
        # While our client is behind we read nothing, and that is not the upstream's silence.
        is_silent = self._tap.arrivals == self._arrivals_seen and (transport is None or transport.is_reading())
        self._arrivals_seen = self._tap.arrivals
        self._silent_checks = self._silent_checks + 1 if is_silent else 0
        if self._silent_checks < _SILENCE_CHECKS:
            self._timer = asyncio.get_running_loop().call_later(self._pause, self._check)
        else:
            body.set_exception(aiohttp.SocketTimeoutError("the upstream has fallen silent"))
