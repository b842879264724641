"""The client's side of one request, over plain ASGI."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress

from starlette.types import Message, Receive, Scope, Send

from proxy.dialects.base import Dialect
from proxy.transport.budget import NoRoomError, Share
from proxy.wire.slices import write

Headers = list[tuple[bytes, bytes]]

FEWER_WRITES = "agentbar.fewer_writes"
"""An ASGI extension of our own server, with `send_at_once` and `hold_head`. See `server/protocol.py`."""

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
    pass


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
    def __init__(self, scope: Scope, receive: Receive, send: Send, idle_seconds: float, share: Share) -> None:
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.raw_headers: Headers = scope["headers"]
        self.headers = {name.decode("latin-1"): header_text(value) for name, value in self.raw_headers}
        self.status = 0
        """What we have answered; 0 until then."""
        self.our_headers: dict[str, str] = {}
        self.hangup = asyncio.timeout(None)
        """Raises TimeoutError in whatever runs inside it, once the client has gone or has stopped reading."""
        self.has_stalled = False
        """It has stopped reading the reply."""
        self.has_whole_reply: Callable[[], bool] | None = None
        """Set while a stream is relayed. A client may leave at `finish_reason`, before the usage has come."""
        self.share = share
        extension = (scope.get("extensions") or {}).get(FEWER_WRITES, {})
        self.send_at_once: Callable[[bytes], bool] | None = extension.get("send_at_once")
        self._hold_head: Callable[[], None] | None = extension.get("hold_head")
        self._receive = receive
        self._send = send
        self._idle_seconds = idle_seconds
        self._is_http_1_0 = scope.get("http_version") == "1.0"
        self._has_more = True
        self._watching: asyncio.Task[None] | None = None
        self._sending_since: float | None = None
        self._stall_check: asyncio.TimerHandle | None = None

    @property
    def declared_bytes(self) -> int | None:
        """The body's length, where the head gives it."""
        if "transfer-encoding" in self.headers:
            return None
        declared = self.headers.get("content-length", "0")
        return int(declared) if declared.isdecimal() else None

    async def make_room(self, size: int) -> None:
        """Waits until this request may hold that many bytes. Raises RefusalError."""
        try:
            await self.share.hold(size)
        except NoRoomError as error:
            raise _overloaded(str(error)) from None

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            message = await self._next_message()
            more = message.get("more_body", False)
            yield message.get("body", b"")
        self.share.slow_reviews = 0
        self._watching = asyncio.create_task(self._watch())

    async def body(self, limit: int) -> bytes:
        """The whole body, for which the request's share is made to fit. Raises RefusalError."""
        if (self.declared_bytes or 0) > limit:
            await self._drain(limit)
            raise too_large(limit)
        share, buffer = self.share, io.BytesIO()  # Its `getvalue` makes no copy.
        async for piece in self.chunks():
            if (size := buffer.tell() + len(piece)) > limit:
                buffer.close()
                share.keep(0)
                await self._drain(limit)
                raise too_large(limit)
            if size > share.held:
                ahead = 0 if share.slow_reviews else share.budget.bounds.capacity // _GROWTH_STEPS
                await self.make_room(min(limit, size + ahead))
            if buffer.tell():
                buffer.write(piece)
            else:  # Most bodies come in one piece, and BytesIO does not copy the bytes that it is made with.
                buffer = io.BytesIO(piece)
                buffer.seek(size)
        share.keep(buffer.tell())
        return buffer.getvalue()

    async def drain_if_closing(self, limit: int) -> None:
        """Reads the rest of a refused body if the connection is to close. Unread bytes would make that a reset."""
        closes = self._is_http_1_0 or "close" in self.headers.get("connection", "").lower()
        if closes and not self.share.is_evicted:
            with suppress(RefusalError, HungUpError):
                await self._drain(limit)

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        ours = [(name.encode(), value.encode()) for name, value in self.our_headers.items()]
        await self._deliver({"type": "http.response.start", "status": status, "headers": headers + ours})

    async def send(self, chunk: bytes) -> None:
        if chunk:
            await self._deliver({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, chunk: bytes = b"") -> None:
        if self._watching:
            self._watching.cancel()
        await self._deliver({"type": "http.response.body", "body": chunk})

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        if self._hold_head:
            self._hold_head()
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.finish(body)

    async def refuse(self, refusal: RefusalError, dialect: Dialect) -> None:
        headers = [(b"content-type", b"application/json")]
        if refusal.retry_after is not None:
            headers.append((b"retry-after", b"%d" % refusal.retry_after))
        if refusal.is_final:
            headers.append((b"x-should-retry", b"false"))
        await self.answer(refusal.status, headers, write(dialect.error(refusal.status, refusal.code, str(refusal))))

    @contextmanager
    def attended(self) -> Iterator[None]:
        """Sets off `hangup` if the client goes or stops reading meanwhile, and gives back its share at the end."""
        self._check_for_stall()
        try:
            yield
        finally:
            self.share.give_back()
            for pending in (self._watching, self._stall_check):
                if pending:
                    pending.cancel()

    async def _next_message(self) -> Message:
        share = self.share
        try:
            async with asyncio.timeout(self._idle_seconds) as share.read_timeout:
                message = await self._receive()
        except TimeoutError:
            if share.is_evicted:
                raise _overloaded("the request body came too slowly while others waited for max_in_flight") from None
            raise RefusalError(
                408, "request_timeout", "the request body stopped for longer than idle_timeout"
            ) from None
        finally:
            share.read_timeout = None
        if message["type"] == "http.disconnect":
            raise HungUpError
        share.received += len(message.get("body", b""))
        self._has_more = message.get("more_body", False)
        return message

    async def _drain(self, limit: int) -> None:
        if "expect" in self.headers and not self.share.received:
            return
        while self._has_more and self.share.received <= limit + _DRAINED_BYTES:
            await self._next_message()

    async def _deliver(self, message: Message) -> None:
        self._sending_since = time.monotonic()
        await self._send(message)
        self._sending_since = None

    def _check_for_stall(self) -> None:
        """One timer for the whole reply, since a time-out around each event would slow every stream."""
        waited = 0 if self._sending_since is None else time.monotonic() - self._sending_since
        if waited < self._idle_seconds:
            loop = asyncio.get_running_loop()
            self._stall_check = loop.call_later(self._idle_seconds - waited, self._check_for_stall)
        else:
            self.has_stalled = True
            self._hang_up()

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if self.has_whole_reply and self.has_whole_reply():
            await asyncio.sleep(_USAGE_SECONDS)
        self._hang_up()

    def _hang_up(self) -> None:
        if not self.hangup.expired():
            self.hangup.reschedule(0)
