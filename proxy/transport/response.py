"""An upstream's response, once its head has come: its headers, and its body as it comes or whole."""

from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import Self

from proxy.transport.client import Headers, RefusalError, end_to_end, header_text
from proxy.transport.round_trip import RoundTrip, Shortcut
from proxy.wire.compression import Decompressor, TooLargeError, can_decode, decompress
from proxy.wire.slices import UnreadableError

MAX_REPLY_BYTES = 64 << 20  # Past this a reply is still relayed, and no longer read.
RESHAPED = (b"content-length", b"content-encoding")
"""The headers that no longer hold once we have decoded or changed a body."""

_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEFORE_OPENING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and blank lines.
_MAX_SNIFFED_BYTES = 256


class Response:
    """Iterating gives the body as it comes, still compressed if it is."""

    def __init__(self, status: int, headers: Headers, chunks: AsyncIterator[bytes] | None) -> None:
        """The names of `headers` are in lower case."""
        self.status, self.is_success, self.headers = status, 200 <= status < 300, headers
        self.is_stream = self.is_success and "text/event-stream" in self.header(b"content-type").lower()
        """It holds server-sent events."""
        self._put_back, self._chunks = b"", chunks
        self._trip = chunks if isinstance(chunks, RoundTrip) else None

    @classmethod
    def whole(cls, status: int, headers: Headers, data: bytes) -> Self:
        """One that has been read, and holds no connection."""
        (response := cls(status, headers, None)).put_back(data)
        return response

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._put_back:
            chunk, self._put_back = self._put_back, b""
            return chunk
        if not self._chunks:
            raise StopAsyncIteration
        return await anext(self._chunks)

    @property
    def is_readable_stream(self) -> bool:
        return self.is_stream and can_decode(self.header(b"content-encoding") or "identity")

    def header(self, name: bytes) -> str:
        for key, value in self.headers:
            if key == name:
                return header_text(value)
        return ""

    def headers_for_client(self, *dropped: bytes) -> Headers:
        headers = end_to_end(self.headers, *dropped)
        if self.is_stream and not self.header(b"x-accel-buffering"):
            headers.append((b"x-accel-buffering", b"no"))  # Or an nginx in front of us delivers it in one lump.
        return headers

    def put_back(self, head: bytes) -> None:
        """Iterating gives these bytes first."""
        self._put_back = head + self._put_back

    def allow_shortcut(self, find: Callable[[], Shortcut | None]) -> None:
        """From now on, iterating leaves out the events that take the shortcut that `find` gives."""
        if self._trip and self._chunks is self._trip:
            self._trip.find_shortcut = find

    async def sniff(self) -> None:
        """Sets `is_stream` by the first bytes, since some upstreams send events with no Content-Type or a wrong one."""
        if not self.is_success or self.is_stream:
            return
        head = b""
        try:
            async for chunk in self:
                if self._tells_its_kind(head := head + chunk):
                    break
        except BaseException:
            self.close()
            raise
        self.put_back(head)
        self.is_stream = head[:_MAX_SNIFFED_BYTES].lstrip(_BEFORE_OPENING).startswith(_STREAM_OPENINGS)

    def decode_stream(self) -> None:
        """From now on, iterating gives plain events. We ask for no compression, so there is rarely any to undo."""
        if (encoding := self.header(b"content-encoding").lower()) not in ("", "identity"):
            (compressed := Response(self.status, [], self._chunks)).put_back(self._put_back)
            self._put_back, self._chunks = b"", _decompressed(compressed, encoding)
        self.headers = [header for header in self.headers if header[0] not in RESHAPED]

    async def read(self) -> bytes:
        """The rest of the body. The response is closed afterwards."""
        data = bytearray()
        with closing(self):
            async for chunk in self:
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    raise RefusalError(502, "reply_too_large", f"the upstream's reply is over {MAX_REPLY_BYTES} bytes")
        return bytes(data)

    def decoded(self, body: bytes, limit: int = MAX_REPLY_BYTES) -> bytes:
        """Empty where that fails."""
        try:
            return decompress(body, self.header(b"content-encoding"), limit)
        except (UnreadableError, TooLargeError):
            return b""

    def close(self) -> None:
        """Gives the connection back if the body has come, and drops it otherwise."""
        if trip := self._trip:
            self._trip = None
            trip.close()

    def _tells_its_kind(self, head: bytes) -> bool:
        if len(head) >= _MAX_SNIFFED_BYTES:
            return True
        if start := head.lstrip(_BEFORE_OPENING):
            return start in _STREAM_OPENINGS or not any(opening.startswith(start) for opening in _STREAM_OPENINGS)
        # Some upstreams send blank lines before a JSON reply to keep the connection alive. The client needs them now.
        return "json" in self.header(b"content-type")


async def _decompressed(chunks: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    try:
        decompressor = Decompressor(encoding)
        async for chunk in chunks:
            if plain := decompressor.feed(chunk, MAX_REPLY_BYTES):
                yield plain
        decompressor.finish()
    except (UnreadableError, TooLargeError) as error:
        raise OSError("the compressed stream is damaged") from error
