"""Carries a reply to the client as it arrives, and reads a copy on the way."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import cast

import httpx

from proxy.conversations.identity import is_our_header
from proxy.dialects.base import Dialect, Merger
from proxy.transport.client import Client, Headers, RefusalError, end_to_end
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import Json, UnreadableError, decode_object
from proxy.wire.sse import MAX_EVENT_BYTES, EventSplitter, data_of

_MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.
_MAX_UNREAD = 32


def header(response: httpx.Response, name: bytes) -> str:
    """httpx's own lookup first decodes every header, to find their encoding."""
    return next((value.decode("latin-1") for key, value in response.headers.raw if key.lower() == name), "")


def is_stream(response: httpx.Response) -> bool:
    return 200 <= response.status_code < 300 and "text/event-stream" in header(response, b"content-type")


def reply_headers(response: httpx.Response, *dropped: bytes) -> Headers:
    headers = [each for each in end_to_end(response.headers.raw, *dropped) if not is_our_header(each[0])]
    if is_stream(response) and not header(response, b"x-accel-buffering"):
        headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
    return headers


def raw_chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    return aiter(cast(httpx.AsyncByteStream, response.stream))


def decoded(response: httpx.Response, data: bytes) -> bytes:
    try:
        return decompress(data, header(response, b"content-encoding"), _MAX_REPLY_BYTES)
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
    declared = header(response, b"content-length")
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
    await settle(decode_object(decoded(response, b"".join(pieces))))
    if not client.status:
        await client.start(response.status_code, reply_headers(response))
    await client.finish(last)


class StreamRelay:
    """One round of a streamed reply."""

    def __init__(self, dialect: Dialect, hides_usage: bool, merger: Merger | None) -> None:
        self._watcher = dialect.watcher()
        self._dialect = dialect
        self._hides_usage = hides_usage
        self._merger = merger
        self._filters = hides_usage or merger is not None
        self._splitter: EventSplitter | None = EventSplitter()
        self._unread: list[bytes] = []
        self._bytes_read = 0

    async def until_end(self, client: Client, chunks: AsyncIterator[bytes]) -> bytes:
        """Relay up to the event that ends the reply. Gives what is held back, from that event on."""
        is_notable, unread, between_events = self._dialect.notable.search, self._unread, self._merger is None
        async for chunk in chunks:
            # Reading events in batches takes a fraction of the time that it does after each wait for the network.
            if between_events and chunk.endswith(b"\n\n") and len(unread) < _MAX_UNREAD and not is_notable(chunk):
                unread.append(chunk)
                await client.send(chunk)
                continue
            passed = self._pass(chunk)
            if self._watcher.ended:
                return passed
            between_events = self._merger is None and self._splitter is not None and not self._splitter.rest
            await client.send(passed)
        if self._splitter and (rest := self._splitter.rest):  # A last event that lacks its blank line.
            event, self._splitter = bytes(rest), None
            return self._see(event) * self._filters
        return b""

    @property
    def is_whole(self) -> bool:
        return self._watcher.is_whole

    def body(self) -> Json:
        self._catch_up()
        return self._watcher.body()

    def in_order(self, held: bytes, closing: bytes) -> bytes:
        """The end of the reply: what was held back, the merger's closing events, and the start of what follows."""
        return held + closing + self._rest()

    def _rest(self) -> bytes:
        return bytes(self._splitter.rest) if self._splitter and self._filters else b""

    def _catch_up(self) -> None:
        splitter = EventSplitter()
        for chunk in self._unread:
            self._bytes_read += len(chunk)
            for event in splitter.feed(chunk):
                self._see(event)
        self._unread.clear()

    def _pass(self, chunk: bytes) -> bytes:
        if self._splitter is None:
            return chunk
        self._catch_up()
        passed = b"".join([self._see(event) for event in self._splitter.feed(chunk)])
        self._bytes_read += len(chunk)
        if len(self._splitter.rest) > MAX_EVENT_BYTES or self._bytes_read > _MAX_REPLY_BYTES:
            passed, self._splitter = passed + self._rest(), None
        return passed if self._filters else chunk

    def _see(self, sent: bytes) -> bytes:
        data = data_of(sent)
        if event := decode_object(data) if data[:1] == b"{" else {}:
            self._watcher.see(event)
        else:
            self._watcher.see_text(data)
        if self._hides_usage and self._dialect.is_usage_only(event):
            return b""
        return self._merger.pass_on(event, sent, self._watcher) if self._merger and data else sent
