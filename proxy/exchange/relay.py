"""Carries a reply to the client as it arrives, and reads a copy on the way."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import cast

import httpx

from proxy.conversations.identity import is_our_header
from proxy.dialects.base import Dialect, Merger, Watcher
from proxy.exchange.client import Client, Headers, RefusalError, end_to_end
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import Json, UnreadableError, read_object
from proxy.wire.sse import MAX_EVENT_BYTES, EventSplitter, data_of

_MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.


def is_stream(response: httpx.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "")


def reply_headers(response: httpx.Response, *dropped: bytes) -> Headers:
    headers = [header for header in end_to_end(response.headers.raw, *dropped) if not is_our_header(header[0])]
    if is_stream(response) and "x-accel-buffering" not in response.headers:
        headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
    return headers


def raw_chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    return aiter(cast(httpx.AsyncByteStream, response.stream))


def decoded(response: httpx.Response, data: bytes) -> bytes:
    try:
        return decompress(data, response.headers.get("content-encoding", ""), _MAX_REPLY_BYTES)
    except (UnreadableError, TooLargeError):
        return b""


async def whole_body(response: httpx.Response) -> bytes:
    data = bytearray()
    async for chunk in raw_chunks(response):
        data += chunk
        if len(data) > _MAX_REPLY_BYTES:
            raise RefusalError(502, "reply_too_large", f"the upstream's reply is larger than {_MAX_REPLY_BYTES} bytes")
    return bytes(data)


async def relay_untouched(client: Client, response: httpx.Response) -> None:
    await client.start(response.status_code, reply_headers(response))
    async for chunk in raw_chunks(response):
        await client.send(chunk)
    await client.finish()


async def relay_body(client: Client, response: httpx.Response, settle: Callable[[Json], Awaitable[None]]) -> None:
    """`settle` runs before the client can know that the reply has ended."""
    declared = response.headers.get("content-length", "")
    length = int(declared) if declared.isdecimal() else None
    pieces, size, last = [], 0, b""
    async for chunk in raw_chunks(response):
        size += len(chunk)
        if size <= _MAX_REPLY_BYTES:
            pieces.append(chunk)
        if size == length:
            last = chunk
            continue
        if not client.status:
            await client.start(response.status_code, reply_headers(response))
        await client.send(chunk)
    await settle(read_object(decoded(response, b"".join(pieces))))
    if not client.status:
        await client.start(response.status_code, reply_headers(response))
    await client.finish(last)


class StreamRelay:
    """One round of a streamed reply."""

    def __init__(self, dialect: Dialect, hides_usage: bool, merger: Merger | None) -> None:
        self.watcher: Watcher = dialect.watcher()
        self._dialect = dialect
        self._hides_usage = hides_usage
        self._merger = merger
        self._splitter: EventSplitter | None = EventSplitter()

    async def until_end(self, client: Client, chunks: AsyncIterator[bytes]) -> bytes:
        """Relay up to the event that ends the reply. Gives what is held back, from that event on."""
        async for chunk in chunks:
            passed = self._pass(chunk)
            if self.watcher.ended:
                return passed
            await client.send(passed)
        if self._splitter and (rest := self._splitter.rest):  # A last event that lacks its blank line.
            event, self._splitter = bytes(rest), None
            return self._see(event) * self._filters
        return b""

    def in_order(self, held: bytes, closing: bytes) -> bytes:
        """The end of the reply: what was held back, the merger's closing events, and the start of what follows."""
        return held + closing + self._rest()

    @property
    def _filters(self) -> bool:
        return self._hides_usage or self._merger is not None

    def _rest(self) -> bytes:
        return bytes(self._splitter.rest) if self._splitter and self._filters else b""

    def _pass(self, chunk: bytes) -> bytes:
        if self._splitter is None:
            return chunk
        passed = b"".join([self._see(event) for event in self._splitter.feed(chunk)])
        if len(self._splitter.rest) > MAX_EVENT_BYTES:
            passed, self._splitter = passed + self._rest(), None
        return passed if self._filters else chunk

    def _see(self, sent: bytes) -> bytes:
        data = data_of(sent)
        if event := read_object(data) if data[:1] == b"{" else {}:
            self.watcher.see(event)
        else:
            self.watcher.see_text(data)
        if self._hides_usage and self._dialect.is_usage_only(event):
            return b""
        return self._merger.pass_on(event, sent, self.watcher) if self._merger and data else sent
