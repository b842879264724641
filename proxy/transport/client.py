"""The client's side of one request, over plain ASGI."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from starlette.types import Receive, Scope, Send

from proxy.dialects.base import Dialect
from proxy.wire.slices import write

Headers = list[tuple[bytes, bytes]]

# Many clients read no answer until they have sent everything, and would see a reset where we meant a 413.
_DRAINED_BYTES = 64 << 20
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)


class RefusalError(Exception):
    """An answer of our own, which goes out in the dialect's envelope."""

    def __init__(self, status: int, code: str, message: str, retry_after: int | None = None) -> None:
        super().__init__(f"agentbar: {message}")
        self.status = status
        self.code = code
        self.retry_after = retry_after


class HungUpError(Exception):
    pass


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Headers:
    """Without the headers that belong to one connection, and with names in lower case."""
    lowered = [(name.lower(), value) for name, value in headers]
    listed = b",".join([value for name, value in lowered if name == b"connection"]).lower().replace(b" ", b"")
    unwanted = _HOP_BY_HOP.union(dropped, listed.split(b","))
    return [header for header in lowered if header[0] not in unwanted]


def is_our_header(name: bytes) -> bool:
    return name == b"x-conversation-id" or name.startswith(b"x-agentbar-")


def too_large(limit: int) -> RefusalError:
    return RefusalError(413, "request_too_large", f"the request body is larger than max_body, {limit} bytes")


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send, idle_seconds: float) -> None:
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.raw_headers: Headers = scope["headers"]
        self.headers = {name.decode("latin-1"): value.decode(errors="replace") for name, value in self.raw_headers}
        self.status = 0
        """What we have answered; 0 until then."""
        self.our_headers: dict[str, str] = {}
        self.hangup = asyncio.timeout(None)
        """Raises TimeoutError in whatever runs inside it, once the client has gone."""
        self._receive = receive
        self._send = send
        self._idle_seconds = idle_seconds
        self._watching: asyncio.Task[None] | None = None

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            try:
                async with asyncio.timeout(self._idle_seconds):
                    message = await self._receive()
            except TimeoutError:
                raise RefusalError(
                    408, "request_timeout", "the request body stopped for longer than idle_timeout"
                ) from None
            if message["type"] == "http.disconnect":
                raise HungUpError
            more = message.get("more_body", False)
            yield message.get("body", b"")
        self._watching = asyncio.create_task(self._watch())

    async def body(self, limit: int) -> bytes:
        declared = self.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limit and "expect" in self.headers:
            raise too_large(limit)
        pieces, size = [], 0
        async for piece in self.chunks():
            size += len(piece)
            if size <= limit:
                pieces.append(piece)
            elif size > limit + _DRAINED_BYTES:
                break
        if size > limit:
            raise too_large(limit)
        return b"".join(pieces)

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        ours = [(name.encode(), value.encode()) for name, value in self.our_headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": headers + ours})

    async def send(self, chunk: bytes) -> None:
        if chunk:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def finish(self, chunk: bytes = b"") -> None:
        self.stop_watching()
        await self._send({"type": "http.response.body", "body": chunk})

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.finish(body)

    async def refuse(self, refusal: RefusalError, dialect: Dialect) -> None:
        headers = [(b"content-type", b"application/json")]
        if refusal.retry_after is not None:
            headers.append((b"retry-after", b"%d" % refusal.retry_after))
        await self.answer(refusal.status, headers, write(dialect.error(refusal.status, refusal.code, str(refusal))))

    def stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.hangup.reschedule(0)
