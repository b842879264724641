"""An upstream's response, once its head has come: its headers, and its body as it comes or whole."""

from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import Self

import aiohttp

from proxy.transport.client import Headers, RefusalError, end_to_end, header_text, is_our_header
from proxy.transport.tap import Shortcut, Tap
from proxy.wire.compression import Decompressor, TooLargeError, decompress
from proxy.wire.slices import UnreadableError

_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEFORE_OPENING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and blank lines.
_MAX_SNIFFED_BYTES = 256
MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.


async def _chunks(first: bytes, rest: AsyncIterator[bytes] | None = None) -> AsyncIterator[bytes]:
    """A body that has been read, or whose first bytes have, from its start again."""
    if first:
        yield first
    if rest:
        async for chunk in rest:
            yield chunk


class Response:
    __slots__ = ("_release", "_tap", "chunks", "headers", "is_stream", "is_success", "status")

    def __init__(
        self, status: int, headers: Headers, chunks: AsyncIterator[bytes], release: Callable[[], object] | None = None
    ) -> None:
        self.status, self.is_success = status, 200 <= status < 300
        self.headers = [(name.lower(), value) for name, value in headers]
        self.chunks = chunks
        """The body as it comes, still compressed if it is."""
        self.is_stream = self.is_success and "text/event-stream" in self.header(b"content-type").lower()
        """It holds server-sent events."""
        self._release = release
        self._tap = chunks if isinstance(chunks, Tap) else None

    @classmethod
    def whole(cls, status: int, headers: Headers, data: bytes) -> Self:
        """One that has been read, and holds no connection."""
        return cls(status, headers, _chunks(data))

    def header(self, name: bytes) -> str:
        for key, value in self.headers:
            if key == name:
                return header_text(value)
        return ""

    def put_back(self, head: bytes) -> None:
        """`chunks` gives these bytes first."""
        self.chunks = _chunks(head, self.chunks)

    def allow_shortcut(self, find: Callable[[], Shortcut | None] | None) -> None:
        """From now on, events that take the shortcut that `find` gives are left out of `chunks`."""
        if self._tap:
            self._tap.find_shortcut = find

    def close(self) -> None:
        """Gives the connection back if the body has been read, and drops it otherwise."""
        self.allow_shortcut(None)
        if release := self._release:
            self._release = None
            release()


async def sniff(response: Response) -> None:
    """Sets `is_stream` by the first bytes, since some upstreams send events with no Content-Type, or a wrong one."""
    if not response.is_success or response.is_stream:
        return
    head = b""
    try:
        async for chunk in response.chunks:
            if _is_enough(head := head + chunk, response):
                break
    except BaseException:
        response.close()
        raise
    response.put_back(head)
    response.is_stream = head[:_MAX_SNIFFED_BYTES].lstrip(_BEFORE_OPENING).startswith(_STREAM_OPENINGS)


def _is_enough(head: bytes, response: Response) -> bool:
    if len(head) >= _MAX_SNIFFED_BYTES:
        return True
    if start := head.lstrip(_BEFORE_OPENING):
        return start in _STREAM_OPENINGS or not any(opening.startswith(start) for opening in _STREAM_OPENINGS)
    # Some upstreams send blank lines before a JSON reply to keep the connection alive. The client needs them now.
    return "json" in response.header(b"content-type")


def reply_headers(response: Response, *dropped: bytes) -> Headers:
    headers = [each for each in end_to_end(response.headers, *dropped) if not is_our_header(each[0])]
    if response.is_stream and not response.header(b"x-accel-buffering"):
        headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
    return headers


def decoded_chunks(response: Response) -> AsyncIterator[bytes]:
    """For a stream. We ask for one without compression, so this is rarely more than the chunks themselves."""
    encoding = response.header(b"content-encoding").lower()
    return response.chunks if encoding in ("", "identity") else _decompressed(response.chunks, encoding)


async def _decompressed(chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    try:
        decompressor = Decompressor(encoding)
        async for chunk in chunks:
            if plain := decompressor.feed(chunk, MAX_REPLY_BYTES):
                yield plain
        decompressor.finish()
    except (UnreadableError, TooLargeError) as error:
        raise aiohttp.ClientPayloadError("the compressed stream is damaged") from error


def decoded(response: Response, data: bytes) -> bytes:
    try:
        return decompress(data, response.header(b"content-encoding"), MAX_REPLY_BYTES)
    except (UnreadableError, TooLargeError):
        return b""


async def whole_body(response: Response) -> bytes:
    """Reads the response to its end, and closes it."""
    data = bytearray()
    with closing(response):
        async for chunk in response.chunks:
            data += chunk
            if len(data) > MAX_REPLY_BYTES:
                raise RefusalError(502, "reply_too_large", f"the upstream's reply is over {MAX_REPLY_BYTES} bytes")
    return bytes(data)
