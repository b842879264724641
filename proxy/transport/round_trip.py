"""One HTTP/1.1 request on an open connection, and its reply. httptools parses the reply.

A general client takes more CPU and memory, and has no way to pass an event on without waking a task.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, Self

import httptools

from proxy.transport.client import Headers
from proxy.wire.sse import EVENT_ENDS

Body = bytes | AsyncIterator[bytes]

MAX_UNREAD = 128  # Events are read in batches of this many, which bounds what a stream holds.
_CONTROLS_AS_SPACES = bytes.maketrans(bytes([*range(32), 127]), b" " * 33)
_SHORTCUT_BYTES = 4 << 10
_PIECE_BYTES = 256 << 10  # A longer body goes in pieces, since TLS would copy all of it at once.
_MAX_WAITING_BYTES = 128 << 10
_MAX_HEAD_BYTES = 1 << 20
# A connection that was already closed fails within a round trip. After this long, the upstream may have begun work.
_RESEND_SECONDS = 0.5


class SilenceError(OSError):
    """The upstream has done nothing for too long. The message says what it was not doing."""


class Shortcut(NamedTuple):
    """Lets events go to the client before they are read. It is valid until any bytes go the usual way."""

    urgent: re.Pattern[bytes]
    """Matches an event that must be read before it passes."""
    send: Callable[[bytes], bool]
    """Gives events to the client. False where that would mean waiting."""
    unread: list[bytes]
    """Gets the events that have passed, up to `MAX_UNREAD`."""


class Connection(NamedTuple):
    transport: asyncio.Transport
    tcp: asyncio.Transport
    """The same, or what lies under its TLS. Reading is paused here, since paused TLS drops what it holds at a close."""

    def abort(self) -> None:
        self.transport.abort()


class RoundTrip(asyncio.Protocol):
    """Iterating gives the reply's body as it arrives, less what has taken the shortcut. It must be closed."""

    def __init__(
        self, connection: Connection, method: str, idle_seconds: float, keep: Callable[[Connection], None]
    ) -> None:
        """`keep` gets the connection in the end, if that can serve another request."""
        self.status = 0
        self.headers: Headers = []
        self.find_shortcut: Callable[[], Shortcut | None] | None = None
        """Called before each wait for the body, when every earlier event has been relayed."""
        self._connection, self._transport = connection, connection.transport
        self._idle_seconds, self._keep = idle_seconds, keep
        self._wants_body = method not in ("HEAD", "CONNECT")
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)
        # What other clients put up with, and some servers send.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._waiting_bytes = 0
        """Those that have come since the reader last waited for the body."""
        self._bodiless_bytes = 0
        """Those that have come since the last piece of the body: heads or trailers, which the parser holds."""
        self._has_ended = self._is_reusable = self._awaits_client = self._is_over = False
        self._error: Exception | None = None
        self._shortcut: Shortcut | None = None
        self._loop = asyncio.get_running_loop()
        self._reader: asyncio.Future[None] | None = None
        """Set until the reader has gone on, which is a turn of the loop after it was woken."""
        self._upload: asyncio.Task[None] | None = None
        self._room: asyncio.Event | None = None
        """Made when the upstream falls behind with the request, and set when it has caught up."""
        self._heard_at = time.monotonic()
        self._timer = self._loop.call_later(min(_RESEND_SECONDS, idle_seconds), self._check_for_silence)
        self._transport.set_protocol(self)

    def send(self, head: bytes, body: Body = b"", *, is_chunked: bool = False) -> None:
        if isinstance(body, bytes) and len(body) <= _PIECE_BYTES:
            self._write(head + body)
        else:
            pieces = _in_pieces(body) if isinstance(body, bytes) else body
            self._upload = self._loop.create_task(self._send_pieces(head, pieces, is_chunked))

    async def was_closed_already(self) -> bool:
        """The connection ended at once, without a byte, so that the upstream cannot have worked on the request."""
        await self._wait()
        return not (self._error is None or isinstance(self._error, SilenceError) or self._waiting_bytes)

    async def until_head(self) -> None:
        while not self.status:
            if self._error:
                raise self._error
            await self._wait()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self._heard_at = time.monotonic()  # While our client was behind, the upstream had no chance to speak.
        while not self._pieces:
            if self._has_ended:
                raise StopAsyncIteration
            if self._error:
                raise self._error
            self._shortcut = self.find_shortcut() if self.find_shortcut else None
            self._read_on()
            await self._wait()
        data = b"".join(self._pieces)
        self._pieces.clear()
        return data

    def close(self) -> None:
        self.detach()
        is_sent = not self._transport.get_write_buffer_size() and not (self._upload and self._upload.cancel())
        if self._is_reusable and is_sent and not self._error:
            self._read_on()
            self._keep(self._connection)
        else:
            self._error = None  # One that was raised would keep its frames, and so the request's body.
            self._fail(ConnectionAbortedError())

    def detach(self) -> None:
        """Leaves the connection as it is, for a tunnel."""
        self._timer.cancel()
        self.find_shortcut = None
        self._is_over = True
        del self._parser  # It refers to us, and the two would wait for the garbage collector.

    def data_received(self, data: bytes) -> None:
        """Kept in one function: it runs for every event, each time after a wait that has left the caches cold."""
        if self._is_over:  # The connection is in the pool, and these bytes must not pass for a later request's reply.
            self._transport.abort()
            return
        self._heard_at, pieces = time.monotonic(), self._pieces
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail(OSError("not HTTP"))
        if self._shortcut and not self._has_ended:
            urgent, send, unread = self._shortcut
            events = b"".join(pieces)
            may_pass = len(events) < _SHORTCUT_BYTES and len(unread) < MAX_UNREAD and events.endswith(EVENT_ENDS)
            if may_pass and not urgent.search(events) and send(events):
                unread.append(events)
                pieces.clear()
                return
        self._waiting_bytes += len(data)
        self._bodiless_bytes = 0 if pieces else self._bodiless_bytes + len(data)
        if self._bodiless_bytes > _MAX_HEAD_BYTES:
            self._fail(OSError("not HTTP"))
        elif self._waiting_bytes > _MAX_WAITING_BYTES and self.status and not self._connection.tcp.is_closing():
            self._connection.tcp.pause_reading()
        self._wake()

    def on_message_begin(self) -> None:
        if self.status:
            raise ValueError("a second reply")  # The parser stops, and the connection is dropped.
        self.headers = []  # Those of an interim reply, such as 103, go.

    def on_header(self, name: bytes, value: bytes) -> None:
        # The parser is lenient, and our server would drop the whole reply for one header that it cannot write.
        if not self.status:
            self.headers.append((name.lower(), value.translate(_CONTROLS_AS_SPACES).strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._has_ended = status, not self._wants_body

    def on_message_complete(self) -> None:
        if self.status:
            self._has_ended, self._is_reusable = True, self._parser.should_keep_alive()

    def connection_lost(self, exc: Exception | None) -> None:
        """A body without a length or chunks ends with its connection, unless that is reset."""
        lengths = (value for name, value in self.headers if name == b"content-length")
        codings = (value.lower() for name, value in self.headers if name == b"transfer-encoding")
        if self.status and not (exc or self._error or any(lengths) or any(b"chunked" in each for each in codings)):
            self._has_ended = True
        self._fail(exc or ConnectionError())

    def pause_writing(self) -> None:
        self._room = asyncio.Event()

    def resume_writing(self) -> None:
        self._heard_at = time.monotonic()
        if self._room:
            self._room.set()

    def _write(self, data: bytes | memoryview) -> None:
        if self._transport.is_closing():
            self._fail(ConnectionError())
        else:
            self._transport.write(data)

    async def _send_pieces(self, head: bytes, pieces: AsyncIterator[bytes | memoryview], is_chunked: bool) -> None:
        """Goes on beside the reply, which an upstream may begin before it has read everything."""
        self._write(head)
        try:
            while not self._error and (piece := await self._next_piece(pieces)) is not None:
                if piece:
                    self._write(b"%x\r\n%b\r\n" % (len(piece), bytes(piece)) if is_chunked else piece)
                if self._room:
                    await self._room.wait()
            if is_chunked:
                self._write(b"0\r\n\r\n")
        except Exception as error:  # The client's, such as a hang-up.
            self._fail(error)

    async def _next_piece(self, pieces: AsyncIterator[bytes | memoryview]) -> bytes | memoryview | None:
        self._awaits_client = True
        piece = await anext(pieces, None)
        self._awaits_client, self._heard_at = False, time.monotonic()
        return piece

    def _read_on(self) -> None:
        if self._waiting_bytes > _MAX_WAITING_BYTES and not self._connection.tcp.is_closing():
            self._connection.tcp.resume_reading()
        self._waiting_bytes = 0

    async def _wait(self) -> None:
        """Until bytes come, the connection ends, or the timer goes off."""
        if not self._error:
            self._reader = self._loop.create_future()
            await self._reader
            self._reader = None

    def _wake(self) -> None:
        self._shortcut = None
        if self._reader and not self._reader.done():
            self._reader.set_result(None)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._transport.abort()  # A plain close would wait for the upstream to read what is unsent.
        if self._upload:
            self._upload.cancel()
        self._wake()

    def _check_for_silence(self) -> None:
        """One timer for the whole reply, since one for each event would slow every stream."""
        is_awaited = self._reader and not self._awaits_client
        left = self._idle_seconds - (time.monotonic() - self._heard_at if is_awaited else 0)
        if left > 0:
            self._timer = self._loop.call_later(left, self._check_for_silence)
            self._wake()
        elif self._transport.get_write_buffer_size() or (self._upload and not self._upload.done()):
            self._fail(SilenceError("stopped reading the request"))
        else:
            self._fail(SilenceError("sent nothing"))


async def _in_pieces(body: bytes) -> AsyncIterator[memoryview]:
    for start in range(0, len(body), _PIECE_BYTES):
        yield memoryview(body)[start : start + _PIECE_BYTES]
