"""Finds out at which of two paths an upstream takes a request, and remembers it."""

from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx

from proxy.lru import Lru
from proxy.transport.client import Headers
from proxy.transport.response import Response, decoded, whole_body
from proxy.transport.upload import Piece
from proxy.transport.upstream import Destination, Upstreams
from proxy.wire.slices import decode_object

_NOT_FOUND = (404, 405)
_GUARDED = (401, 403, 501)  # What some gateways answer for a path that they do not have.
_SHORT_BYTES = 256
_MAX_REMEMBERED = 1024


@dataclass(slots=True)
class DoubtfulDestination(Destination):
    other_url: httpx.URL


class FindingUpstreams(Upstreams):
    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        super().__init__(ca_file, transport)
        self._takes_other: Lru[tuple[str, str, str], bool] = Lru(_MAX_REMEMBERED)

    # Not a coroutine itself, which would hold every body until its answer.
    def send(
        self,
        method: str,
        target: Destination,
        headers: Headers,
        body: bytes | AsyncIterator[Piece],
        idle_seconds: float,
    ) -> Coroutine[Any, Any, Response]:
        if isinstance(target, DoubtfulDestination) and isinstance(body, bytes):
            return self._find(method, target, headers, body, idle_seconds)
        return super().send(method, target, headers, body, idle_seconds)

    async def _find(
        self, method: str, target: DoubtfulDestination, headers: Headers, body: bytes, idle_seconds: float
    ) -> Response:
        key = (method, target.base, target.url.path)
        choices = {False: target, True: replace(target, url=target.other_url)}
        known = self._takes_other.get(key)
        first = await super().send(method, choices[bool(known)], headers, body, idle_seconds)
        if known is not None and first.status not in _NOT_FOUND:
            return first
        first, is_missing = await _judged(first)
        if not is_missing:
            if first.is_success:
                self._takes_other.put(key, False)
            return first
        second, is_missing = await _judged(await super().send(method, choices[not known], headers, body, idle_seconds))
        if second.is_success and not is_missing:
            self._takes_other.put(key, not known)
        # Where both fail, the client hears from the likelier one: a refused key or an unknown model can be the cause.
        prefers_first = first.status in _GUARDED or known is not None or "/v1/" in target.url.path
        return first if is_missing and prefers_first and second.status not in _GUARDED else second


async def _judged(response: Response) -> tuple[Response, bool]:
    """Whether the path may not exist. Such a response comes back read, and holds no connection."""
    status, length = response.status, response.header(b"content-length")
    is_a_page = response.is_success and "text/html" in response.header(b"content-type")
    is_missing = status in (*_NOT_FOUND, *_GUARDED) or 300 <= status < 400 or is_a_page
    # LM Studio answers an unknown path with 200 and a line of error.
    is_short = response.is_success and length.isdecimal() and int(length) < _SHORT_BYTES
    if not (is_missing or is_short):
        return response, False
    data = await whole_body(response)
    read = Response.whole(status, response.headers, data)
    return read, is_missing or decode_object(decoded(read, data)).keys() == {"error"}
