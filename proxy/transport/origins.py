"""The pool of connections to one upstream's origin. It calls aiohttp directly, since httpx on top only adds CPU."""

import base64
import ssl
from collections.abc import AsyncIterable
from functools import lru_cache
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from yarl import URL

from proxy.transport.client import Headers
from proxy.transport.feeding import AbortingResponse, Piece
from proxy.transport.keepalive import probing_socket
from proxy.transport.response import Response
from proxy.transport.silence import SilenceWatch
from proxy.transport.tap import Tap

CONNECT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 30
_MAX_HEADER_BYTES = 1 << 16


class Origin:
    def __init__(self, url: httpx.URL, ca_file: Path | None) -> None:
        proxy = _proxy_for(url)
        trust = _trust(ca_file) if url.scheme == "https" or proxy else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=trust, socket_factory=probing_socket
            ),
            proxy=str(proxy.url) if proxy else None,
            response_class=AbortingResponse,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
            auto_decompress=False,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )
        login = base64.b64encode(b":".join(proxy.raw_auth)).decode() if proxy and proxy.raw_auth else ""
        to_proxy = [("Proxy-Authorization", f"Basic {login}")] if login else []
        # The proxy sees only the opening of a tunnel, and all of a plain request.
        self._in_tunnel_opening, self._in_request = (to_proxy, []) if url.scheme == "https" else ([], to_proxy)

    async def send(
        self, method: str, url: httpx.URL, headers: Headers, body: bytes | AsyncIterable[Piece], idle_seconds: float
    ) -> Response:
        answer = await self._session.request(
            method,
            URL(str(url), encoded=True) if url.query else _without_query(url),
            headers=[*((name.decode("latin-1"), _text(value)) for name, value in headers), *self._in_request],
            data=body or None,
            allow_redirects=False,
            timeout=_timeout(idle_seconds),
            proxy_headers=self._in_tunnel_opening,
        )
        status, headers, body_so_far = answer.status, list(answer.raw_headers), answer.content
        transport = answer.connection.transport if answer.connection else None
        if body_so_far.is_eof() or not transport:
            return Response(status, headers, body_so_far.iter_any(), answer.release)
        tap = Tap(transport, body_so_far)
        return Response(status, headers, tap, SilenceWatch(answer, tap, idle_seconds).release)

    async def close(self) -> None:
        await self._session.close()


@lru_cache(maxsize=256)
def _without_query(url: httpx.URL) -> URL:
    """A query can hold a client's key, which no cache may."""
    return URL(str(url), encoded=True)


@lru_cache(maxsize=4)
def _timeout(idle_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_seconds)


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    is_local = url.host in ("localhost", "::1") or url.host.startswith("127.")
    through = None if proxy_bypass(url.netloc.decode()) else getproxies().get(url.scheme)
    if not through or (is_local and url.scheme == "http"):
        return None
    return httpx.Proxy(through if "://" in through else f"http://{through}")


def _trust(ca_file: Path | None) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
