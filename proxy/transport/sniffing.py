"""Knows a stream of events by its first bytes. Some upstreams send one with no Content-Type, or a wrong one."""

from collections.abc import AsyncIterator

from proxy.transport.response import Response

_OPENINGS = (b"data:", b"event:", b"id:", b"retry:", b":")
_BEFORE_OPENING = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, and blank lines.
_MAX_HEAD_BYTES = 256


class _Resumed:
    """A body whose head has been read."""

    def __init__(self, head: bytes, rest: AsyncIterator[bytes]) -> None:
        self._head, self._rest = head, rest

    def __aiter__(self) -> "_Resumed":
        return self

    async def __anext__(self) -> bytes:
        head, self._head = self._head, b""
        return head or await anext(self._rest)


async def sniff(response: Response) -> None:
    """Sets `is_stream` for a stream that is not labelled as one. The body can still be read from its start."""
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
    response.is_stream = head[:_MAX_HEAD_BYTES].lstrip(_BEFORE_OPENING).startswith(_OPENINGS)


def _is_enough(head: bytes, response: Response) -> bool:
    if len(head) >= _MAX_HEAD_BYTES:
        return True
    if start := head.lstrip(_BEFORE_OPENING):
        return start in _OPENINGS or not any(opening.startswith(start) for opening in _OPENINGS)
    # Blank lines before a whole reply keep the connection alive, and must not wait here.
    return "json" in response.header(b"content-type")
