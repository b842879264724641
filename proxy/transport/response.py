"""An upstream's response, once its head has come."""

from collections.abc import AsyncIterator, Callable
from typing import Self

from proxy.transport.client import Headers, header_text
from proxy.transport.tap import Shortcut, Tap


async def _of(data: bytes) -> AsyncIterator[bytes]:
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
        return cls(status, headers, _of(data))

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
