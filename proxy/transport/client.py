"""The client's side of one request, over plain ASGI."""

import asyncio
import io
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, Self

from starlette.types import Message, Receive, Scope, Send

from proxy.dialects.base import Dialect
from proxy.transport.budget import NoRoomError, Share
from proxy.wire.slices import write

Headers = list[tuple[bytes, bytes]]

OWN_SERVER = "agentbar.own_server"
"""The name of an ASGI extension, whose `connection` is an `OwnServer`."""

# Many clients read no answer until they have sent everything, and would see a reset where we meant a 413.
_DRAINED_BYTES = 64 << 20
_RETRY_SECONDS = 2
_USAGE_SECONDS = 2  # How long we wait for a reply's usage once its client has gone.
_GROWTH_STEPS = 16  # A body of unknown length asks for a sixteenth of the budget at a time.
_NOT_PASSED_ON = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade x-conversation-id".split()
)


class RefusalError(Exception):
    """An answer of our own, which goes out in the dialect's envelope."""

    def __init__(
        self, status: int, code: str, message: str, retry_after: int | None = None, *, is_final: bool = False
    ) -> None:
        super().__init__(f"agentbar: {message}")
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.is_final = is_final
        """Tells SDKs not to retry, where they would for this status and the answer would be the same."""


class HungUpError(Exception):
    """The client has gone, or has stopped reading the reply. The message is the log's word for which."""


class OwnServer(Protocol):
    """What our own server does for a connection, with less CPU than ASGI's messages would take."""

    def send_at_once(self, data: bytes) -> bool:
        """Writes a chunk of the reply now. False where that would mean waiting."""

    def hold_head(self) -> None:
        """Keeps the reply's head back for its body, which follows at once. Each write wakes the client."""

    def on_disconnect(self, callback: Callable[[], None]) -> None:
        """For when the body has come. It holds until the reply is complete."""


def end_to_end(headers: Headers, *dropped: bytes) -> Headers:
    """Without the headers that belong to one connection, and without our own. Their names are in lower case."""
    listed = b",".join([value for name, value in headers if name == b"connection"]).lower().replace(b" ", b"")
    unwanted = _NOT_PASSED_ON.union(dropped, listed.split(b","))
    return [each for each in headers if each[0] not in unwanted and not each[0].startswith(b"x-agentbar-")]


def header_text(value: bytes) -> str:
    return value.decode(errors="replace")


def too_large(limit: int) -> RefusalError:
    return RefusalError(413, "request_too_large", f"the request body is larger than max_body, {limit} bytes")


def _overloaded(why: str) -> RefusalError:
    return RefusalError(503, "overloaded", f"{why}; try again", _RETRY_SECONDS)


class ClientConnection:
    """What runs inside `with` is interrupted once the client goes or stalls, by HungUpError or RefusalError.

    Iterating gives the request's body as it comes.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send, idle_seconds: float, share: Share) -> None:
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.raw_headers: Headers = scope["headers"]
        self.headers = {name.decode("latin-1"): header_text(value) for name, value in self.raw_headers}
        declared = "" if "transfer-encoding" in self.headers else self.headers.get("content-length", "0")
        self.declared_bytes = int(declared) if declared.isdecimal() else None
        """The body's length, where the head gives it."""
        self.status = 0
        """What we have answered; 0 until then."""
        self.our_headers: dict[str, str] = {}
        self.has_whole_reply: Callable[[], bool] | None = None
        """Set while a stream is relayed. A client may leave at `finish_reason`, before the usage has come."""
        self.share = share
        self.server: OwnServer | None = (scope.get("extensions") or {}).get(OWN_SERVER, {}).get("connection")
        self._receive, self._send, self._idle_seconds = receive, send, idle_seconds
        self._is_http_1_0 = scope.get("http_version") == "1.0"
        self._has_more, self._is_evicted = True, False
        self._task: asyncio.Task[Any] | None = None
        self._interruption: Exception | None = None
        self._reading_since = self._sending_since = math.inf
        self._stall_check: asyncio.TimerHandle | None = None
        self._watching: asyncio.Task[None] | asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._task = asyncio.current_task()
        self._reading_since = self._sending_since = math.inf
        self._check_for_stall()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.share.give_back()
        for pending in (self._watching, self._stall_check):
            if pending:
                pending.cancel()
        try:
            if self._task and self._interruption and not self._task.uncancel() and kind is asyncio.CancelledError:
                raise self._interruption from None
        finally:  # An error that we held would keep its frames, and so the body, until the collector came.
            self._task = self._interruption = self._watching = self._stall_check = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._has_more:
            raise StopAsyncIteration
        self._reading_since, self.share.evict = time.monotonic(), self._evict
        try:
            message = await self._receive()
        finally:
            self._reading_since, self.share.evict = math.inf, None
        if message["type"] == "http.disconnect":
            raise HungUpError("client_hung_up")
        piece: bytes = message.get("body", b"")
        self.share.received += len(piece)
        if not message.get("more_body"):
            self._has_more, self.share.slow_reviews = False, 0
            if self.server:
                self.server.on_disconnect(self._note_departure)
            else:
                self._watching = asyncio.create_task(self._watch())
        return piece

    async def make_room(self, size: int) -> None:
        """Waits until this request may hold that many bytes. Raises RefusalError."""
        try:
            await self.share.hold(size)
        except NoRoomError as error:
            raise _overloaded(str(error)) from None

    async def body(self, limit: int) -> bytes:
        """The whole body, for which the request's share is made to fit. Raises RefusalError."""
        share, buffer, size = self.share, io.BytesIO(), self.declared_bytes or 0  # Its `getvalue` makes no copy.
        while self._has_more and size <= limit:
            piece = await anext(self)
            if share.held < (size := share.received) <= limit:
                ahead = 0 if share.slow_reviews else share.budget.bounds.capacity // _GROWTH_STEPS
                await self.make_room(min(limit, size + ahead))
            if buffer.tell():
                buffer.write(piece)
            else:  # Most bodies come in one piece, and BytesIO does not copy the bytes that it is made with.
                buffer = io.BytesIO(piece)
                buffer.seek(size)
        if size > limit:
            buffer.close()
            share.keep(0)
            await self._drain(limit)
            raise too_large(limit)
        share.keep(size)
        return buffer.getvalue()

    async def drain_if_closing(self, limit: int) -> None:
        """Reads the rest of a refused body if the connection is to close. Unread bytes would make that a reset."""
        closes = self._is_http_1_0 or "close" in self.headers.get("connection", "").lower()
        if closes and not self._is_evicted:
            with suppress(RefusalError, HungUpError), self:
                await self._drain(limit)

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        ours = [(name.encode(), value.encode()) for name, value in self.our_headers.items()]
        await self._deliver({"type": "http.response.start", "status": status, "headers": headers + ours})

    async def send(self, chunk: bytes) -> None:
        if chunk:
            await self._deliver({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, chunk: bytes = b"") -> None:
        if self._watching:  # ASGI tells of a reply's end as it does of a disconnect.
            self._watching.cancel()
        await self._deliver({"type": "http.response.body", "body": chunk})

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        if self.server:
            self.server.hold_head()
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.finish(body)

    async def refuse(self, refusal: RefusalError, dialect: Dialect) -> None:
        headers = [(b"content-type", b"application/json")]
        if refusal.retry_after is not None:
            headers.append((b"retry-after", b"%d" % refusal.retry_after))
        if refusal.is_final:
            headers.append((b"x-should-retry", b"false"))
        await self.answer(refusal.status, headers, write(dialect.error(refusal.status, refusal.code, str(refusal))))

    async def _drain(self, limit: int) -> None:
        if "expect" in self.headers and not self.share.received:
            return
        while self._has_more and self.share.received <= limit + _DRAINED_BYTES:
            await anext(self)

    async def _deliver(self, message: Message) -> None:
        self._sending_since = time.monotonic()
        await self._send(message)
        self._sending_since = math.inf

    def _check_for_stall(self) -> None:
        """One timer for the whole request, since a time-out around each event would slow every stream."""
        waited = max(0, time.monotonic() - min(self._reading_since, self._sending_since))
        if waited < self._idle_seconds:
            loop = asyncio.get_running_loop()
            self._stall_check = loop.call_later(self._idle_seconds - waited, self._check_for_stall)
        elif self._reading_since < self._sending_since:
            cause = "the request body stopped for longer than idle_timeout"
            self._interrupt(RefusalError(408, "request_timeout", cause))
        else:
            self._interrupt(HungUpError("client_stalled"))

    def _evict(self) -> None:
        self._is_evicted = True
        self._interrupt(_overloaded("the request body came too slowly while others waited for max_in_flight"))

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._note_departure()

    def _note_departure(self) -> None:
        error = HungUpError("client_hung_up")
        if self.has_whole_reply and self.has_whole_reply():
            self._watching = asyncio.get_running_loop().call_later(_USAGE_SECONDS, self._interrupt, error)
        else:
            self._interrupt(error)

    def _interrupt(self, error: Exception) -> None:
        if self._task and not self._interruption:
            self._interruption = error
            self._task.cancel()
