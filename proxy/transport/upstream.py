"""The connections to upstreams, and what is said when one fails."""

import os
import ssl
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from proxy.transport.client import Headers, RefusalError, end_to_end
from proxy.transport.feeding import WHOLE_BYTES, AbortingResponse, Feed, in_pieces
from proxy.transport.keepalive import probing_socket
from proxy.transport.relay import raw_chunks
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import UnreadableError

TRANSPORT_ERRORS = (httpx.TransportError, aiohttp.ClientError, OSError)

_CONNECT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 30
_MAX_HEADER_BYTES = 1 << 16
_MAX_ERROR_BYTES = 1 << 20
_NO_REQUEST = httpx.Request("GET", "http://upstream.invalid")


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
    host, cause = url.netloc.decode(), error.__cause__ or error
    if isinstance(error, httpx.TimeoutException) and not isinstance(error, httpx.ConnectTimeout):
        return _timed_out(url, "sent nothing")
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        why = f"its certificate was refused ({getattr(cause.certificate_error, 'verify_message', '')}); see `ca_file`"
    elif isinstance(cause, aiohttp.ClientSSLError):
        why = "the TLS handshake failed"
    elif isinstance(cause, aiohttp.ClientConnectorDNSError):
        why = "its name does not resolve"
    elif isinstance(cause, aiohttp.ClientHttpProxyError):
        why = f"the HTTP proxy answered {cause.status}"
    elif isinstance(error, httpx.ConnectTimeout):
        why = f"no connection within {_CONNECT_SECONDS} seconds"
    elif isinstance(cause, OSError) and cause.errno:
        why = os.strerror(cause.errno).lower()
        if isinstance(error, httpx.ProxyError):
            why += " at the HTTP proxy"
    else:
        why = "it closed the connection, or did not speak HTTP"
    return RefusalError(502, "upstream_unreachable", f"no answer from the upstream {host}: {why}")


async def _masked(response: httpx.Response, secrets: list[bytes]) -> httpx.Response:
    """The error without our keys in it. Providers quote a key that they refuse."""
    data, encoding = b"", response.headers.get("content-encoding", "")
    try:
        async for chunk in raw_chunks(response):
            if len(data := data + chunk) > _MAX_ERROR_BYTES:
                break
        data = decompress(data, encoding, _MAX_ERROR_BYTES)
    except (UnreadableError, TooLargeError):
        data = b""  # What we cannot read, we cannot vouch for.
    finally:
        await response.aclose()
    headers = end_to_end(response.headers.raw, b"content-length", b"content-encoding")
    for secret in secrets:
        data = data.replace(secret, b"[redacted]")
        headers = [(name, value.replace(secret, b"[redacted]")) for name, value in headers]
    headers.append((b"content-length", b"%d" % len(data)))
    return httpx.Response(response.status_code, headers=headers, stream=httpx.ByteStream(data))


async def _fed(answer: Awaitable[httpx.Response], feed: Feed, url: httpx.URL) -> httpx.Response:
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


def _session(trust: ssl.SSLContext) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=trust, socket_factory=probing_socket
        ),
        response_class=AbortingResponse,
        cookie_jar=aiohttp.DummyCookieJar(),
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )


class Upstreams:
    """Sends requests, over httpx's transport. Its client would add cookies, redirects and a copy of every body."""

    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._ca_file = ca_file
        self._given = transport
        self._by_origin: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}

    async def send(
        self,
        method: str,
        target: Destination,
        headers: Headers,
        body: bytes | AsyncIterator[bytes],
        idle_seconds: float,
    ) -> httpx.Response:
        """The response, once its head has come. Raises RefusalError."""
        if isinstance(body, bytes) and len(body) > WHOLE_BYTES:
            headers, body = [*headers, (b"Content-Length", b"%d" % len(body))], in_pieces(body)
        url, timeout = target.url, {"connect": _CONNECT_SECONDS, "read": idle_seconds}
        content = body if isinstance(body, bytes) else Feed(body, idle_seconds)
        request = httpx.Request(method, url, headers=headers, content=content, extensions={"timeout": timeout})
        try:
            answer = (self._given or self._transport(url)).handle_async_request(request)
            response = await (answer if isinstance(content, bytes) else _fed(answer, content, url))
        except TRANSPORT_ERRORS as error:
            raise failure(error, url) from error
        response.request = _NO_REQUEST  # Or the body would stay in memory for as long as the reply streams.
        return await _masked(response, target.secrets) if target.secrets and response.status_code >= 400 else response

    async def close(self) -> None:
        for transport in self._by_origin.values():
            await transport.aclose()

    def _transport(self, url: httpx.URL) -> httpx.AsyncBaseTransport:
        if (origin := (url.scheme, url.netloc)) not in self._by_origin:
            is_local = url.host in ("localhost", "::1") or url.host.startswith("127.")
            through = getproxies().get(url.scheme) if not proxy_bypass(url.netloc.decode()) else None
            through = None if is_local and url.scheme == "http" else through
            proxy = httpx.Proxy(through if "://" in through else f"http://{through}") if through else None
            trust = self._trust() if url.scheme == "https" or proxy else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._by_origin[origin] = AiohttpTransport(verify=trust, proxy=proxy, client=partial(_session, trust))
        return self._by_origin[origin]

    def _trust(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        return context
