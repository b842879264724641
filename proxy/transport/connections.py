"""The pool of connections to one upstream's origin, direct or through the proxy that the environment names.

It calls aiohttp directly, since httpx on top only adds CPU. `_Connector` and `_ReplyReader` use aiohttp's insides,
which is why pyproject.toml bounds its version.
"""

import asyncio
import base64
import socket
import ssl
from collections.abc import AsyncIterable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
import python_socks
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from python_socks.async_.asyncio import Proxy as SocksProxy
from yarl import URL

from proxy.transport.client import Headers, RefusalError
from proxy.transport.response import Response
from proxy.transport.tap import SilenceWatch, Tap
from proxy.transport.upload import AbortingResponse, Piece

CONNECT_SECONDS = 10
_POOLED_SECONDS = 30
_MAX_HEADER_BYTES = 1 << 16
_SOCKS_PORT = 1080
# A connection that was already closed fails within a round trip. After this long, the upstream may have begun work.
_RESEND_SECONDS = 0.5
# Seconds of silence before the first probe (macOS has its own name for it), seconds between probes, and probes lost
# before the connection counts as dead. Cloud NATs forget a silent connection after about four minutes.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


class RetryableBody:
    """Keeps a request's body while it may have to be sent again, as its pooled connection may prove to be closed.

    A request with no body kept, such as an upload or the second try itself, gets a new connection.
    """

    def __init__(self, body: bytes | None) -> None:
        self.body = body
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> "RetryableBody":
        self._token = _retryable.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _retryable.reset(self._token)
        self.take()

    def start_timer(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(_RESEND_SECONDS, self.take)

    def take(self) -> bytes | None:
        if self._timer:
            self._timer.cancel()
        body, self.body = self.body, None
        return body


_retryable: ContextVar[RetryableBody] = ContextVar("resend")


class _ReplyReader(ResponseHandler):
    def connection_lost(self, exc: BaseException | None) -> None:
        """aiohttp takes a reset for the end of an unchunked body, and tells a body nothing of a malformed chunk."""
        if (exc or self.exception()) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError("the reply broke off"))
        super().connection_lost(exc)


class _Connector(aiohttp.TCPConnector):
    def __init__(self, trust: ssl.SSLContext, socks: httpx.Proxy | None) -> None:
        super().__init__(limit=0, keepalive_timeout=_POOLED_SECONDS, ssl=trust, socket_factory=_new_socket)
        self._factory = partial(_ReplyReader, loop=self._loop)  # type: ignore[assignment]
        self._trust, self._socks = trust, socks

    async def _get(self, *arguments: Any) -> Connection | None:
        """A connection from the pool, for a request that can be sent again."""
        retryable, pooled = _retryable.get(), await super()._get(*arguments)
        if pooled and retryable.body is not None:
            retryable.start_timer()
            return pooled
        if pooled:
            pooled.close()  # The new one will take its place, or such requests would fill the pool.
        retryable.take()
        return None

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> ResponseHandler:
        if not (socks := self._socks):
            return await super()._create_connection(req, traces, timeout)
        user, password = socks.auth or (None, None)
        kind, port = python_socks.ProxyType.SOCKS5, socks.url.port or _SOCKS_PORT
        through = SocksProxy(kind, socks.url.host, port, user, password, rdns=True)
        try:
            tunnel = _with_keepalive(await through.connect(req.url.raw_host or "", req.url.port or 0))
        except (python_socks.ProxyError, OSError) as error:
            raise _unusable_proxy(f"the SOCKS proxy {socks.url.host}:{port} failed: {error}") from error
        tls: dict[str, Any] = {"ssl": self._trust, "server_hostname": req.url.raw_host} if req.is_ssl() else {}
        _, reader = await self._wrap_existing_connection(self._factory, sock=tunnel, req=req, timeout=timeout, **tls)
        return reader


class Pool:
    def __init__(self, url: httpx.URL, ca_file: Path | None) -> None:
        proxy = _proxy_for(url)
        trust = trusting(ca_file) if url.scheme == "https" or proxy else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        socks, proxy = (proxy, None) if proxy and proxy.url.scheme.startswith("socks") else (None, proxy)
        self._session = aiohttp.ClientSession(
            connector=_Connector(trust, socks),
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
        """To be called inside a `RetryableBody`."""
        answer = await self._session.request(
            method,
            URL(str(url), encoded=True) if url.query else _without_query(url),
            headers=[*((name.decode("latin-1"), _as_text(value)) for name, value in headers), *self._in_request],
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


def closed_unanswered(error: Exception) -> bool:
    """Whether the connection ended before any of a reply had come."""
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return isinstance(error.message, str)  # Otherwise it is the part of a head that came.
    return isinstance(error, aiohttp.ClientConnectionError) and not isinstance(error, TimeoutError)


@lru_cache(maxsize=256)
def _without_query(url: httpx.URL) -> URL:
    """Only these are cached, since a query can hold a client's key."""
    return URL(str(url), encoded=True)


@lru_cache(maxsize=4)
def _timeout(idle_seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=idle_seconds)


def _as_text(value: bytes) -> str:
    """aiohttp sends headers only as UTF-8. Node writes them in Latin-1, whose letters would otherwise be lost."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return _with_keepalive(socket.socket(*address[:3]))


def _with_keepalive(connection: socket.socket) -> socket.socket:
    """TCP keepalive stops a NAT or a firewall from forgetting the connection while a model thinks in silence."""
    with suppress(OSError):  # Some sandboxes refuse these options, and the connection works without.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """As curl and the Python SDKs choose it: the scheme's own variable, and else ALL_PROXY."""
    proxies = getproxies()
    name = url.scheme if url.scheme in proxies else "all"
    is_local = url.host in ("localhost", "::1") or url.host.startswith("127.")
    if not (through := proxies.get(name)) or (is_local and url.scheme == "http") or _is_exempt(url, proxies):
        return None
    try:
        return httpx.Proxy(through if "://" in through else f"http://{through}")
    except (ValueError, httpx.InvalidURL):  # Their messages quote the URL, which can hold a password.
        raise _unusable_proxy(f"{name.upper()}_PROXY must be an http://, https:// or socks5:// URL") from None


def _is_exempt(url: httpx.URL, proxies: dict[str, str]) -> bool:
    """urllib knows neither ranges nor `*.domain` in NO_PROXY."""
    entries = proxies.get("no", "").lower().replace(",", " ").split()
    for entry in entries:
        with suppress(ValueError):
            if ip_address(url.host) in ip_network(entry, strict=False):
                return True
    domains = tuple(entry[1:] for entry in entries if entry.startswith("*."))
    return url.host.endswith(domains) or bool(proxy_bypass(url.netloc.decode()))


def _unusable_proxy(why: str) -> RefusalError:
    return RefusalError(502, "upstream_unreachable", why)


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """The usual authorities, and those in `ca_file`."""
    context = httpx.create_ssl_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
