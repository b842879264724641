"""Sends a request to its upstream, at whichever of two paths that takes it, and words the error when that fails."""

from collections.abc import Awaitable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import httpx

from proxy.lru import Lru
from proxy.transport.client import Headers, RefusalError, end_to_end
from proxy.transport.connections import Pool, cause_of, unreachable
from proxy.transport.response import RESHAPED, Response
from proxy.transport.round_trip import Body, SilenceError
from proxy.wire.slices import decode_object

TRANSPORT_ERRORS = (httpx.RequestError, OSError)

_NOT_FOUND = (404, 405)
_GUARDED = (401, 403, 501)  # What some gateways answer for a path that they do not have.
_SHORT_BYTES = 256
_MAX_ERROR_BYTES = 1 << 20
_MAX_REMEMBERED = 1024


@dataclass(slots=True)
class Destination:
    base: str
    url: httpx.URL
    headers: Headers
    secrets: list[bytes]
    """What we have added that the client must not learn, should an error quote it."""
    is_repeatable: bool = True
    """False where sending it twice could start two jobs."""
    other_url: httpx.URL | None = None
    """To try where `url` is not found."""


class Upstreams:
    """Sends requests. A `transport` stands in for every upstream, as the simulator does in a replay."""

    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._ca_file = ca_file
        self._given = transport
        self._pools: dict[tuple[str, bytes], Pool] = {}
        self._takes_other: Lru[tuple[str, str, str], bool] = Lru(_MAX_REMEMBERED)

    # Not a coroutine itself, which would hold every body until its answer.
    def send(
        self, method: str, target: Destination, headers: Headers, body: Body, idle_seconds: float
    ) -> Awaitable[Response]:
        """The response, once its head has come. Raises RefusalError."""
        if target.other_url and isinstance(body, bytes):
            return self._probe(method, target, target.other_url, headers, body, idle_seconds)
        return self._send(method, target, target.url, headers, body, idle_seconds)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    async def _send(
        self, method: str, target: Destination, url: httpx.URL, headers: Headers, body: Body, idle_seconds: float
    ) -> Response:
        try:
            if self._given:
                request = httpx.Request(method, url, headers=headers, content=body)
                response = _response_of(await self._given.handle_async_request(request))
            else:
                origin = url.scheme, url.netloc
                pool = self._pools.get(origin) or self._pools.setdefault(origin, Pool(url, self._ca_file))
                sent = pool.send(method, url.raw_path, headers, body, idle_seconds, is_repeatable=target.is_repeatable)
                del body  # Or it would stay in memory until the answer.
                trip = await sent
                response = Response(trip.status, trip.headers, trip)
        except TRANSPORT_ERRORS as error:
            raise failure(error, url) from error
        return await _masked(response, target.secrets) if target.secrets and response.status >= 400 else response

    async def _probe(
        self, method: str, target: Destination, other: httpx.URL, headers: Headers, body: bytes, idle_seconds: float
    ) -> Response:
        """Finds out at which of two paths the upstream takes a request, and remembers it."""
        known = self._takes_other.get(key := (method, target.base, target.url.path))
        likelier, rarer = (other, target.url) if known else (target.url, other)
        first = await self._send(method, target, likelier, headers, body, idle_seconds)
        if known is not None and first.status not in _NOT_FOUND:
            return first
        if not await _is_missing(first):
            if first.is_success:
                self._takes_other.put(key, False)
            return first
        is_missing = await _is_missing(second := await self._send(method, target, rarer, headers, body, idle_seconds))
        if second.is_success and not is_missing:
            self._takes_other.put(key, not known)
        # Where both fail, the client hears from the likelier one: a refused key or an unknown model can be the cause.
        prefers_first = first.status in _GUARDED or known is not None or "/v1/" in target.url.path
        return first if is_missing and prefers_first and second.status not in _GUARDED else second


def failure(error: Exception, url: httpx.URL) -> RefusalError:
    if isinstance(error, SilenceError):
        message = f"the upstream {url.netloc.decode()} {error} for longer than idle_timeout"
        return RefusalError(504, "upstream_timeout", message)
    return unreachable(url, cause_of(error))


def _response_of(answer: httpx.Response) -> Response:
    headers = [(name.lower(), value) for name, value in answer.headers.raw]
    return Response(answer.status_code, headers, aiter(cast(httpx.AsyncByteStream, answer.stream)))


async def _is_missing(response: Response) -> bool:
    """Whether the path may not exist. Such a response is read, and holds no connection afterwards."""
    status, length = response.status, response.header(b"content-length")
    is_a_page = response.is_success and "text/html" in response.header(b"content-type")
    is_missing = status in (*_NOT_FOUND, *_GUARDED) or 300 <= status < 400 or is_a_page
    # LM Studio answers an unknown path with 200 and a line of error.
    is_short = response.is_success and length.isdecimal() and int(length) < _SHORT_BYTES
    if not (is_missing or is_short):
        return False
    response.put_back(data := await response.read())
    return is_missing or decode_object(response.decoded(data)).keys() == {"error"}


async def _masked(response: Response, secrets: list[bytes]) -> Response:
    """The error without our keys in it. Providers quote a key that they refuse."""
    data = b""
    with closing(response):
        async for chunk in response:
            if len(data := data + chunk) > _MAX_ERROR_BYTES:
                break
    data, headers = response.decoded(data, _MAX_ERROR_BYTES), end_to_end(response.headers, *RESHAPED)
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
        headers = [(name, value.replace(secret, b"[redacted]")) for name, value in headers]
    return Response.whole(response.status, [*headers, (b"content-length", b"%d" % len(data))], data)
