"""Hands a long body to an upstream piece by piece, so that one that stops reading is noticed."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp

Piece = bytes | memoryview

WHOLE_BYTES = 64 << 10
"""A body up to this size is written without waiting for the upstream to read."""

_PIECE_BYTES = 256 << 10


async def in_pieces(body: bytes) -> AsyncIterator[Piece]:
    """A body written whole would be copied into the socket's buffer. This frees it with its last piece."""
    for start in range(0, len(body), _PIECE_BYTES):
        yield memoryview(body)[start : start + _PIECE_BYTES]


class Upload:
    """A body on its way. The upstream has `seconds` to take each piece, and as long again to answer the last."""

    def __init__(self, pieces: AsyncIterator[Piece], seconds: float) -> None:
        self.deadline = asyncio.timeout(None)
        """To be entered around the wait for the reply's head."""
        self.is_sent = False
        self.is_answered = False
        self.error: Exception | None = None
        """What the source of the pieces raised. aiohttp reports that as the upstream's failure."""
        self._pieces = pieces
        self._seconds = seconds

    async def __aiter__(self) -> AsyncIterator[Piece]:
        try:
            async for piece in self._pieces:
                self._allow(self._seconds)
                yield piece
                self._allow(None)  # Waiting for the client's next piece does not count against the upstream.
        except Exception as error:
            self.error = error
            raise
        self.is_sent = True
        self._allow(self._seconds)

    def _allow(self, seconds: float | None) -> None:
        if not (self.is_answered or self.deadline.expired()):
            self.deadline.reschedule(None if seconds is None else asyncio.get_running_loop().time() + seconds)


class AbortingResponse(aiohttp.ClientResponse):
    """Drops a connection that still has bytes to send. A plain close would wait for the upstream to read them."""

    def close(self) -> None:
        self._abort_if_unsent()
        super().close()

    def release(self) -> object:
        self._abort_if_unsent()
        return super().release()

    def _abort_if_unsent(self) -> None:
        transport = self.connection.transport if self.connection else None
        if transport and not transport.is_closing() and transport.get_write_buffer_size():
            transport.abort()
