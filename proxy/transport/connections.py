"""The pool of connections to one upstream's origin, direct or through the proxy that the environment names."""

import asyncio
import base64
import os
import socket
import ssl
import time
from collections import deque
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import cast
from urllib.request import getproxies, proxy_bypass

import httpx
from aiohappyeyeballs import AddrInfoType, pop_addr_infos_interleave, start_connection

from proxy.transport.client import Headers, RefusalError
from proxy.transport.round_trip import Body, Connection, RoundTrip

_CONNECT_SECONDS = 10
_POOLED_SECONDS = 30
_RESOLVED_SECONDS = 10
_NEXT_ADDRESS_SECONDS = 0.25
_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
# Seconds of silence before the first probe (macOS has its own name for it), seconds between probes, and probes lost
# before the connection counts as dead. Cloud NATs forget a silent connection after about four minutes.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5, "TCP_NODELAY": 1}


class Pool:
    def __init__(self, origin: httpx.URL, ca_file: Path | None) -> None:
        self._origin, self._proxy = origin.copy_with(raw_path=b"/"), (proxy := _proxy_for(origin))
        self._trust = trusting(ca_file) if origin.scheme == "https" or proxy else None
        login = base64.b64encode(b":".join(proxy.raw_auth)) if proxy and proxy.raw_auth else b""
        self._login = [(b"proxy-authorization", b"Basic " + login)] if login else []
        # An HTTP proxy sees only the opening of a tunnel, and all of a plain request.
        is_forwarded = proxy is not None and origin.scheme == "http" and proxy.url.scheme.startswith("http")
        self._before_path = b"http://" + origin.netloc if is_forwarded else b""
        self._to_proxy = self._login if is_forwarded else []
        self._host = (b"host", origin.copy_with(host=_plain_name(origin)).netloc)
        self._idle: dict[Connection, float] = {}
        """Since when, the oldest first."""
        self._sweep: asyncio.TimerHandle | None = None
        self._lookup: asyncio.Task[deque[AddrInfoType]] | None = None
        self._looked_up_at = 0.0

    async def send(
        self, method: str, path: bytes, headers: Headers, body: Body, idle_seconds: float, *, is_repeatable: bool
    ) -> RoundTrip:
        """The round trip, once the reply's head has come.

        A pooled connection may prove to be closed, so only a request that can be sent again takes one.
        """
        framing = _framing(method, headers, body)
        host = [] if b"host" in dict(headers) else [self._host]  # The `headers` of a config can name another.
        head = _head(method, self._before_path + path, [*host, *self._to_proxy, *headers, *framing])
        trip, pooled = None, self._take()
        try:
            if pooled and is_repeatable and isinstance(body, bytes):
                (trip := RoundTrip(pooled, method, idle_seconds, self._keep)).send(head, body)
                if await trip.was_closed_already():
                    trip.close()
                    trip = None
            elif pooled:
                pooled.abort()  # The new one will take its place, or such requests would fill the pool.
            if not trip:
                trip = RoundTrip(await self._connect(), method, idle_seconds, self._keep)
                trip.send(head, body, is_chunked=bool(framing) and not isinstance(body, bytes))
            del body  # Or it would stay in memory until the answer.
            await trip.until_head()
        except BaseException:
            if trip:
                trip.close()
            raise
        return trip

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()
        while self._idle:
            self._idle.popitem()[0].abort()

    def _take(self) -> Connection | None:
        while self._idle:
            if not (connection := self._idle.popitem()[0]).transport.is_closing():
                return connection
        return None

    def _keep(self, connection: Connection) -> None:
        self._idle[connection] = time.monotonic()
        self._sweep = self._sweep or asyncio.get_running_loop().call_later(_POOLED_SECONDS, self._drop_old)

    def _drop_old(self) -> None:
        self._sweep = None
        for connection, since in list(self._idle.items()):
            if (left := since + _POOLED_SECONDS - time.monotonic()) > 0:
                self._sweep = asyncio.get_running_loop().call_later(max(left, 1), self._drop_old)
                return
            del self._idle[connection]
            connection.abort()

    async def _connect(self) -> Connection:
        async with asyncio.timeout(_CONNECT_SECONDS):
            if not (proxy := self._proxy):
                return await self._dial(self._origin)
            if proxy.url.scheme.startswith("socks"):
                return await self._open(await _through_socks(proxy, self._origin), self._origin)
            try:
                connection = await self._dial(proxy.url)
            except OSError as error:
                raise unreachable(self._origin, f"{cause_of(error)} at the HTTP proxy") from error
            return connection if self._before_path else await self._tunnel(connection)

    async def _dial(self, url: httpx.URL) -> Connection:
        """To the first of the name's addresses that takes the connection, and the TLS handshake too."""
        addresses = await self._addresses(url)
        while True:
            opened = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
            try:
                return await self._open(opened, url)
            except OSError:
                pop_addr_infos_interleave(addresses)
                if not addresses:
                    raise

    async def _addresses(self, url: httpx.URL) -> list[AddrInfoType]:
        """A burst of new connections shares one look-up of the name, and is spread over the servers behind it."""
        lookup, now = self._lookup, time.monotonic()
        if not lookup or (lookup.done() and (lookup.exception() or now - self._looked_up_at > _RESOLVED_SECONDS)):
            lookup = self._lookup = asyncio.create_task(_look_up(url))
            self._looked_up_at = now
        addresses = list(ring := await asyncio.shield(lookup))
        ring.rotate(-1)
        return addresses

    async def _open(self, opened: socket.socket, url: httpx.URL) -> Connection:
        _keep_alive(opened)
        tcp, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=opened)
        return await self._secure(Connection(tcp, tcp), url) if url.scheme == "https" else Connection(tcp, tcp)

    async def _secure(self, connection: Connection, url: httpx.URL) -> Connection:
        if connection.transport.is_closing():  # `start_tls` would not notice.
            raise ConnectionError
        loop, trust = asyncio.get_running_loop(), cast(ssl.SSLContext, self._trust)
        secured = await loop.start_tls(
            connection.transport, asyncio.Protocol(), trust, server_hostname=_plain_name(url)
        )
        return Connection(cast(asyncio.Transport, secured), connection.tcp)

    async def _tunnel(self, to_proxy: Connection) -> Connection:
        host, port = _address(self._origin)
        target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        # A proxy may keep the connection open after a refusal. In the pool, it would get the next request in the clear.
        opening = RoundTrip(to_proxy, "CONNECT", _CONNECT_SECONDS, keep=Connection.abort)
        try:
            opening.send(_head("CONNECT", target, [(b"host", target), *self._login]))
            await opening.until_head()
            if opening.status >= 300:
                raise unreachable(self._origin, f"the HTTP proxy answered {opening.status}")
            secured = await self._secure(to_proxy, self._origin)
        except BaseException:
            opening.close()
            raise
        opening.detach()
        return secured


def _framing(method: str, headers: Headers, body: Body) -> Headers:
    """The header that says where the body ends, where one is needed and `headers` lack it."""
    if isinstance(body, bytes):
        return [(b"content-length", b"%d" % len(body))] if body or method not in ("GET", "HEAD", "OPTIONS") else []
    return [] if b"content-length" in dict(headers) else [(b"transfer-encoding", b"chunked")]


def _head(method: str, target: bytes, headers: Headers) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (method.encode(), target), *map(b": ".join, headers), b"", b""]
    head = b"\r\n".join(lines)
    if not head.count(b"\r") == head.count(b"\n") == len(lines) - 1:
        raise ValueError("a header holds a line break")
    return head


def _address(url: httpx.URL) -> tuple[str, int]:
    return url.raw_host.decode(), url.port or _PORTS[url.scheme]


async def _look_up(url: httpx.URL) -> deque[AddrInfoType]:
    return deque(await asyncio.get_running_loop().getaddrinfo(*_address(url), type=socket.SOCK_STREAM))


def _plain_name(url: httpx.URL) -> str:
    """A name may end in a dot, to spare the search domains, but no certificate's or virtual host's does."""
    return url.raw_host.decode().rstrip(".")


def _keep_alive(connection: socket.socket) -> None:
    """TCP keepalive stops a NAT or a firewall from forgetting the connection while a model thinks in silence."""
    with suppress(OSError):  # Some sandboxes refuse these options, and the connection works without.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _through_socks(proxy: httpx.Proxy, origin: httpx.URL) -> socket.socket:
    from python_socks import ProxyError, ProxyType  # Few need it, and it takes 1 MB.
    from python_socks.async_.asyncio import Proxy

    (host, port), (user, password) = _address(proxy.url), proxy.auth or (None, None)
    try:
        return await Proxy(ProxyType.SOCKS5, host, port, user, password, rdns=True).connect(*_address(origin))
    except (ProxyError, OSError) as error:
        raise unreachable(origin, f"the SOCKS proxy {host}:{port} failed: {error}") from error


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
        raise unreachable(url, f"{name.upper()}_PROXY must be an http://, https:// or socks5:// URL") from None


def _is_exempt(url: httpx.URL, proxies: dict[str, str]) -> bool:
    """urllib knows neither ranges nor `*.domain` in NO_PROXY."""
    entries = proxies.get("no", "").lower().replace(",", " ").split()
    for entry in entries:
        with suppress(ValueError):
            if ip_address(url.host) in ip_network(entry, strict=False):
                return True
    domains = tuple(entry[1:] for entry in entries if entry.startswith("*."))
    return url.host.endswith(domains) or bool(proxy_bypass(url.netloc.decode()))


def cause_of(error: Exception) -> str:
    """In words of our own. A driver's message can hold the whole URL, and a key in its query."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate was refused ({error.verify_message}); see `ca_file`"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, socket.gaierror):
        return "its name does not resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, TimeoutError):
        return f"no connection within {_CONNECT_SECONDS} seconds"
    return "it closed the connection, or did not speak HTTP"


def unreachable(url: httpx.URL, cause: str) -> RefusalError:
    return RefusalError(502, "upstream_unreachable", f"no answer from the upstream {url.netloc.decode()}: {cause}")


def trusting(ca_file: Path | None) -> ssl.SSLContext:
    """The usual authorities, and those in `ca_file`."""
    context = httpx.create_ssl_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context
