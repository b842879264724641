"""Sends a request to its upstream, and words the error when that fails."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError

from proxy.transport.client import Headers, RefusalError, end_to_end
from proxy.transport.connections import CONNECT_SECONDS, Pool, RetryableBody, closed_unanswered
from proxy.transport.response import Response
from proxy.transport.upload import WHOLE_BYTES, Piece, Upload, in_pieces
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
    is_repeatable: bool = field(default=True, kw_only=True)
    """False where sending it twice could start two jobs."""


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
        data = b""  # A body that cannot be searched may hold a key.
    finally:
        response.close()
    headers = end_to_end(response.headers, b"content-length", b"content-encoding")
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
        headers = [(name, value.replace(secret, b"[redacted]")) for name, value in headers]
    headers.append((b"content-length", b"%d" % len(data)))
    return Response.whole(response.status, headers, data)


async def _uploaded(answer: Awaitable[Response], upload: Upload, url: httpx.URL) -> Response:
    """Awaits the answer to a body that goes in pieces."""
    try:
        async with upload.deadline:
            return await answer
    except TRANSPORT_ERRORS:
        if upload.error:
            raise upload.error from None
        if upload.deadline.expired():
            raise _timed_out(url, "sent nothing" if upload.is_sent else "stopped reading the request") from None
        raise
    finally:
        upload.is_answered = True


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
        self._pools: dict[tuple[str, bytes], Pool] = {}

    async def send(
        self,
        method: str,
        target: Destination,
        headers: Headers,
        body: bytes | AsyncIterator[Piece],
        idle_seconds: float,
    ) -> Response:
        """The response, once its head has come. Raises RefusalError."""
        try:
            with RetryableBody(body if isinstance(body, bytes) and target.is_repeatable else None) as kept:
                answer = self._send_once(method, target.url, headers, body, idle_seconds)
                del body  # Or it would stay in memory until the answer.
                try:
                    response = await answer
                except aiohttp.ClientError as error:
                    if kept.body is None or not closed_unanswered(error):
                        raise
                    response = await self._send_once(method, target.url, headers, kept.take() or b"", idle_seconds)
        except TRANSPORT_ERRORS as error:
            raise failure(error, target.url) from error
        return await _masked(response, target.secrets) if target.secrets and response.status >= 400 else response

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()

    def _send_once(
        self, method: str, url: httpx.URL, headers: Headers, body: bytes | AsyncIterator[Piece], idle_seconds: float
    ) -> Awaitable[Response]:
        if isinstance(body, bytes) and len(body) > WHOLE_BYTES:
            headers, body = [*headers, (b"Content-Length", b"%d" % len(body))], in_pieces(body)
        content = body if isinstance(body, bytes) else Upload(body, idle_seconds)
        if self._given:
            answer = _within_process(self._given, method, url, headers, content)
        else:
            answer = self._pool(url).send(method, url, headers, content, idle_seconds)
        return answer if isinstance(content, bytes) else _uploaded(answer, content, url)

    def _pool(self, url: httpx.URL) -> Pool:
        if (key := (url.scheme, url.netloc)) not in self._pools:
            self._pools[key] = Pool(url, self._ca_file)
        return self._pools[key]
