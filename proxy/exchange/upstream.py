"""The upstream's side: where a request goes, with which key, and the connections that carry it."""

import os
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from proxy.config.tenant import Route, TenantSettings
from proxy.conversations.identity import is_our_header
from proxy.exchange.client import Client, Headers, RefusalError, end_to_end
from proxy.exchange.routes import ApiRoute, upstream_url

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
TRANSPORT_ERRORS = (httpx.TransportError, aiohttp.ClientError, OSError)

_CONNECT_SECONDS = 10
_LIMITS = httpx.Limits(max_connections=None, keepalive_expiry=30)
_NO_REQUEST = httpx.Request("GET", "http://upstream.invalid")
_parse_url = lru_cache(maxsize=256)(httpx.URL)


@dataclass(slots=True)
class Destination:
    base: str
    url: httpx.URL
    headers: Headers


def destination(client: Client, route: ApiRoute, tenant: TenantSettings, model: str) -> Destination:
    chosen: Route | TenantSettings = next((r for r in tenant.routes if fnmatchcase(model, r.models)), tenant)
    if not chosen.upstream:
        raise RefusalError(404, "no_route", "no route of this tenant matches the model, and it has no `upstream`")
    try:
        url = _parse_url(upstream_url(chosen.upstream, route, client.query))
    except httpx.InvalidURL as error:
        raise RefusalError(400, "bad_path", f"the path cannot be relayed: {error}") from error
    key, extra = chosen.upstream_key, chosen.headers
    if chosen is not tenant and tenant.upstream and _parse_url(tenant.upstream).netloc == url.netloc:
        key, extra = key or tenant.upstream_key, tenant.headers | extra  # Never to another host than their own.
    if key and not route.may_borrow_key(client.method, tenant.allow_routes):
        raise RefusalError(403, "route_not_allowed", "the upstream key is not lent to this route; see `allow_routes`")
    added = {name.lower(): value.get_secret_value() for name, value in extra.items()}
    if key:
        name = _key_header(chosen, route, url)
        added[name] = "Bearer " * (name == "authorization") + key.get_secret_value()
    # Where a tenant borrows keys, the client's is one of ours, and no upstream may see it.
    dropped = ("host", "content-length", "expect", *added, *(KEY_HEADERS if tenant.lends_keys else ()))
    headers = [h for h in end_to_end(client.raw_headers, *map(str.encode, dropped)) if not is_our_header(h[0])]
    return Destination(chosen.upstream, url, headers + [(name.encode(), v.encode()) for name, v in added.items()])


def _key_header(chosen: Route | TenantSettings, route: ApiRoute, url: httpx.URL) -> str:
    if chosen.upstream_key_header != "auto":
        return chosen.upstream_key_header
    on_azure = url.host.endswith((".azure.com", ".azure-api.net")) and route.dialect.key_header == "authorization"
    return "api-key" if on_azure else route.dialect.key_header


def failure(error: Exception, url: httpx.URL) -> RefusalError:
    """Names the cause and the host. A driver's own message can hold the whole URL, and a key in its query."""
    host, cause = url.netloc.decode(), error.__cause__ or error
    if isinstance(error, httpx.TimeoutException) and not isinstance(error, httpx.ConnectTimeout):
        return RefusalError(504, "upstream_timeout", f"the upstream {host} sent nothing for longer than idle_timeout")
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
        why = os.strerror(cause.errno).lower() + " at the HTTP proxy" * isinstance(error, httpx.ProxyError)
    else:
        why = "it closed the connection, or did not speak HTTP"
    return RefusalError(502, "upstream_unreachable", f"no answer from the upstream {host}: {why}")


class Upstreams:
    """Calls httpx's transport directly. Its client would add cookies, redirects and a copy of every body."""

    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        self._ca_file = ca_file
        self._given = transport
        self._by_origin: dict[tuple[str, bytes], httpx.AsyncBaseTransport] = {}

    async def send(
        self, method: str, url: httpx.URL, headers: Headers, body: bytes | AsyncIterator[bytes], idle_seconds: float
    ) -> httpx.Response:
        timeout = {"connect": _CONNECT_SECONDS, "read": idle_seconds}
        request = httpx.Request(method, url, headers=headers, content=body, extensions={"timeout": timeout})
        try:
            response = await (self._given or self._transport(url)).handle_async_request(request)
        except TRANSPORT_ERRORS as error:
            raise failure(error, url) from error
        response.request = _NO_REQUEST  # Or the body would stay in memory for as long as the reply streams.
        return response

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
            self._by_origin[origin] = AiohttpTransport(verify=trust, limits=_LIMITS, proxy=proxy)
        return self._by_origin[origin]

    def _trust(self) -> ssl.SSLContext:
        context = httpx.create_ssl_context()
        if self._ca_file:
            context.load_verify_locations(self._ca_file)
        return context
