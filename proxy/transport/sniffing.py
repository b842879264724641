"""Knows a stream of events by its first bytes. Some upstreams send one with no Content-Type, or a wrong one."""

from collections.abc import AsyncIterator
from typing import cast

import httpx

from proxy.transport.relay import SNIFFED_STREAM, header, is_stream, raw_chunks

_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEFORE_OPENING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and blank lines.
_MAX_HEAD_BYTES = 256


class _Resumed(httpx.AsyncByteStream):
    """A body whose head has been read."""

    def __init__(self, head: bytes, rest: AsyncIterator[bytes], source: httpx.AsyncByteStream) -> None:
        self._head, self._rest, self._source = head, rest, source

    def __aiter__(self) -> "_Resumed":
        return self

    async def __anext__(self) -> bytes:
        head, self._head = self._head, b""
        return head or await anext(self._rest)

    async def aclose(self) -> None:
        await self._source.aclose()


async def sniff(response: httpx.Response) -> None:
    """Makes `is_stream` true of a stream that is not labelled as one. The body can still be read from its start."""
    if not response.is_success or is_stream(response):
        return
    chunks, head = raw_chunks(response), b""
    try:
        async for chunk in chunks:
            if _is_enough(head := head + chunk, response):
                break
    except BaseException:
        await response.aclose()
        raise
    response.stream = _Resumed(head, chunks, cast(httpx.AsyncByteStream, response.stream))
    if head[:_MAX_HEAD_BYTES].lstrip(_BEFORE_OPENING).startswith(_OPENINGS):
        response.extensions[SNIFFED_STREAM] = True


def _is_enough(head: bytes, response: httpx.Response) -> bool:
    if len(head) >= _MAX_HEAD_BYTES:
        return True
    if start := head.lstrip(_BEFORE_OPENING):
        return start in _OPENINGS or not any(opening.startswith(start) for opening in _OPENINGS)
    # Blank lines before a whole reply keep the connection alive, and must not wait here.
    return "json" in header(response, b"content-type")
