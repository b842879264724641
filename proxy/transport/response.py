"""An upstream's response, once its head has come."""

from collections.abc import AsyncIterator, Callable
from typing import Self

from proxy.transport.client import Headers, header_text
from proxy.transport.tap import Shortcut, Tap

_STREAM_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEFORE_OPENING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and blank lines.
_MAX_SNIFFED_BYTES = 256


async def _in_one_chunk(data: bytes) -> AsyncIterator[bytes]:
    yield data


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
        return cls(status, headers, _in_one_chunk(data))

    def header(self, name: bytes) -> str:
        for key, value in self.headers:
            if key == name:
                return header_text(value)
        return ""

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


class _Resumed:
    """A body whose first bytes have been read, from its start again."""

    def __init__(self, head: bytes, rest: AsyncIterator[bytes]) -> None:
        self._head, self._rest = head, rest

    def __aiter__(self) -> "_Resumed":
        return self

    async def __anext__(self) -> bytes:
        head, self._head = self._head, b""
        return head or await anext(self._rest)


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
    response.chunks = _Resumed(head, response.chunks)
    response.is_stream = head[:_MAX_SNIFFED_BYTES].lstrip(_BEFORE_OPENING).startswith(_STREAM_OPENINGS)


def _is_enough(head: bytes, response: Response) -> bool:
    if len(head) >= _MAX_SNIFFED_BYTES:
        return True
    if start := head.lstrip(_BEFORE_OPENING):
        return start in _STREAM_OPENINGS or not any(opening.startswith(start) for opening in _STREAM_OPENINGS)
    # Some upstreams send blank lines before a JSON reply to keep the connection alive. The client needs them now.
    return "json" in response.header(b"content-type")
