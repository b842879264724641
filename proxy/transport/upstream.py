"""The connections to upstreams, and what is said when one fails."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError

from proxy.transport.client import Headers, RefusalError, end_to_end
from proxy.transport.feeding import WHOLE_BYTES, Feed, Piece, in_pieces
from proxy.transport.origins import CONNECT_SECONDS, Origin
from proxy.transport.response import Response
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import UnreadableError

TRANSPORT_ERRORS = (aiohttp.ClientError, HttpProcessingError, httpx.RequestError, OSError)

_MAX_ERROR_BYTES = 1 << 20


@dataclass(slots=True)
class Destination:
    base: str
    url: httpx.URL
    headers: Headers
    secrets: list[bytes]
    """What we have added that the client must not learn, should an error quote it."""


def _timed_out(url: httpx.URL, how: str) -> RefusalError:
    message = f"the upstream {url.netloc.decode()} {how} for longer than idle_timeout"
    return RefusalError(504, "upstream_timeout", message)


def failure(error: Exception, url: httpx.URL) -> RefusalError:
    """Names the cause and the host. A driver's own message can hold the whole URL, and a key in its query."""
    if isinstance(error, aiohttp.SocketTimeoutError):
        return _timed_out(url, "sent nothing")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = f"its certificate was refused ({getattr(error.certificate_error, 'verify_message', '')}); see `ca_file`"
    elif isinstance(error, aiohttp.ClientSSLError):
        why = "the TLS handshake failed"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        why = "its name does not resolve"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        why = f"the HTTP proxy answered {error.status}"
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        why = f"no connection within {CONNECT_SECONDS} seconds"
    elif isinstance(error, OSError) and error.errno:
        why = os.strerror(error.errno).lower()
        if isinstance(error, aiohttp.ClientProxyConnectionError):
            why += " at the HTTP proxy"
    else:
        why = "it closed the connection, or did not speak HTTP"
    return RefusalError(502, "upstream_unreachable", f"no answer from the upstream {url.netloc.decode()}: {why}")


async def _masked(response: Response, secrets: list[bytes]) -> Response:
    """The error without our keys in it. Providers quote a key that they refuse."""
    data, encoding = b"", response.header(b"content-encoding")
    try:
        async for chunk in response.chunks:
            if len(data := data + chunk) > _MAX_ERROR_BYTES:
                break
        data = decompress(data, encoding, _MAX_ERROR_BYTES)
    except (UnreadableError, TooLargeError):
        data = b""  # What we cannot read, we cannot vouch for.
    finally:
        response.close()
    headers = end_to_end(response.headers, b"content-length", b"content-encoding")
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
        headers = [(name, value.replace(secret, b"[redacted]")) for name, value in headers]
    headers.append((b"content-length", b"%d" % len(data)))
    return Response.whole(response.status, headers, data)


async def _fed(answer: Awaitable[Response], feed: Feed, url: httpx.URL) -> Response:
    """Awaits the answer to a body that goes in pieces."""
    try:
        async with feed.deadline:
            return await answer
    except TRANSPORT_ERRORS:
        if feed.error:
            raise feed.error from None
        if feed.deadline.expired():
            raise _timed_out(url, "sent nothing" if feed.is_sent else "stopped reading the request") from None
        raise
    finally:
        feed.is_answered = True


async def _within_process(
    transport: httpx.AsyncBaseTransport,
    method: str,
    url: httpx.URL,
    headers: Headers,
    body: bytes | AsyncIterable[Piece],
) -> Response:
    content = body if isinstance(body, bytes) else (bytes(piece) async for piece in body)
    answer = await transport.handle_async_request(httpx.Request(method, url, headers=headers, content=content))
    return Response(answer.status_code, answer.headers.raw, aiter(cast(httpx.AsyncByteStream, answer.stream)))


class Upstreams:
    """Sends requests. A `transport` stands in for every upstream, as the simulator does in a replay."""

    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._ca_file = ca_file
        self._given = transport
        self._origins: dict[tuple[str, bytes], Origin] = {}

    async def send(
        self,
        method: str,
        target: Destination,
        headers: Headers,
        body: bytes | AsyncIterator[Piece],
        idle_seconds: float,
    ) -> Response:
        """The response, once its head has come. Raises RefusalError."""
        if isinstance(body, bytes) and len(body) > WHOLE_BYTES:
            headers, body = [*headers, (b"Content-Length", b"%d" % len(body))], in_pieces(body)
        url, content = target.url, body if isinstance(body, bytes) else Feed(body, idle_seconds)
        try:
            if self._given:
                answer = _within_process(self._given, method, url, headers, content)
            else:
                answer = self._origin(url).send(method, url, headers, content, idle_seconds)
            response = await (answer if isinstance(content, bytes) else _fed(answer, content, url))
        except TRANSPORT_ERRORS as error:
            raise failure(error, url) from error
        return await _masked(response, target.secrets) if target.secrets and response.status >= 400 else response

    async def close(self) -> None:
        for origin in self._origins.values():
            await origin.close()

    def _origin(self, url: httpx.URL) -> Origin:
        if (key := (url.scheme, url.netloc)) not in self._origins:
            self._origins[key] = Origin(url, self._ca_file)
        return self._origins[key]
