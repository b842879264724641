"""Where a request goes, and with which key."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import httpx
from pydantic import SecretStr

from proxy.admission.keys import is_signed, keys_in_query, without_key
from proxy.admission.paths import upstream_query, upstream_urls
from proxy.admission.routes import ApiRoute
from proxy.admission.vendors import choose
from proxy.config.credentials import credentials_in_url, is_credential, origin
from proxy.config.tenant import KEY_HEADERS, KeyHeader, Route, TenantSettings
from proxy.conversations.request import MAX_MODEL_CHARS
from proxy.dialects import GEMINI
from proxy.transport.client import ClientConnection, Headers, RefusalError, end_to_end
from proxy.transport.upstream import Destination
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError, as_string, check_complexity, decode, slice_object

_SHORTEST_SECRET = 8  # Local servers take a placeholder such as "x", and masking that would garble their errors.
_MODEL = re.compile(rb'"model"\s{0,9}:\s{0,9}"([^"]{1,200})"')
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class _Credentials(NamedTuple):
    key: SecretStr | None
    key_header: KeyHeader
    headers: Mapping[str, SecretStr]


def destination(client: ClientConnection, route: ApiRoute, tenant: TenantSettings, model: str) -> Destination:
    """The upstream for a model, and the headers that it gets. Raises RefusalError."""
    chosen = choose(client, route, tenant, model)
    if not chosen.upstream:
        raise RefusalError(404, "no_route", "no route of this tenant matches the request, and it has no `upstream`")
    url, *others = _urls(chosen.upstream, route, without_key(client.query) if tenant.lends_keys else client.query)
    credentials = _credentials(chosen, tenant)
    lent = _lent_keys(credentials, chosen.upstream) if tenant.keys else []
    if lent and not route.may_borrow_key(client.method, tenant.allow_routes):
        raise RefusalError(403, "route_not_allowed", "the upstream key is not lent to this route; see `allow_routes`")
    headers = _upstream_headers(client, tenant, _added_headers(credentials, route, url))
    secrets = [key.encode() for key in lent if len(key) >= _SHORTEST_SECRET]
    asks_a_model = route.may_borrow_key("POST", ()) or (route.generates and not route.endpoint.startswith("/threads"))
    is_repeatable = asks_a_model or client.method not in ("POST", "PATCH")
    other = others[0] if others and not is_signed(client.headers, client.query) else None
    return Destination(chosen.upstream, url, headers, secrets, is_repeatable, other)


def _urls(base: str, route: ApiRoute, query: str) -> list[httpx.URL]:
    parse = httpx.URL if keys_in_query(query) else _parse_url  # No cache may hold a client's key.
    tail = upstream_query(base, query) if query or "?" in base else ""
    try:
        return [parse(url + tail) for url in upstream_urls(base, route)]
    except httpx.InvalidURL as error:
        raise RefusalError(400, "bad_path", f"the path cannot be relayed: {error}") from error


def _credentials(chosen: Route | TenantSettings, tenant: TenantSettings) -> _Credentials:
    """A route's own, and the tenant's where the route leads to the tenant's host: they go to no other."""
    if chosen is tenant or not tenant.upstream or origin(tenant.upstream) != origin(chosen.upstream or ""):
        return _Credentials(chosen.upstream_key, chosen.upstream_key_header, chosen.headers)
    key_header = tenant.upstream_key_header if chosen.upstream_key_header == "auto" else chosen.upstream_key_header
    return _Credentials(chosen.upstream_key or tenant.upstream_key, key_header, tenant.headers | chosen.headers)


def _added_headers(credentials: _Credentials, route: ApiRoute, url: httpx.URL) -> dict[str, str]:
    added = {name.lower(): value.get_secret_value() for name, value in credentials.headers.items()}
    if credentials.key:
        key = credentials.key.get_secret_value()
        name = _usual_key_header(route, url, key) if credentials.key_header == "auto" else credentials.key_header
        added[name] = f"Bearer {key}" if name == "authorization" else key
    return added


def _upstream_headers(client: ClientConnection, tenant: TenantSettings, added: dict[str, str]) -> Headers:
    # Where a tenant borrows keys, the client's is one of ours, and no upstream may see it.
    dropped = ("host", "content-length", "expect", *added, *(KEY_HEADERS if tenant.lends_keys else ()))
    passed = end_to_end(client.raw_headers, *map(str.encode, dropped))
    return passed + [(name.encode(), value.encode()) for name, value in added.items()]


def _lent_keys(credentials: _Credentials, base_url: str) -> list[str]:
    in_headers = (value for name, value in credentials.headers.items() if is_credential(name, value))
    keys = filter(None, (credentials.key, *in_headers, *credentials_in_url(base_url)))
    return [key.get_secret_value().rpartition(" ")[2] for key in keys]


def model_of(client: ClientConnection, route: ApiRoute, body: bytes, limit: int) -> str:
    """The model that a request names, where it is not one that we read. It chooses the route."""
    if route.model:
        return route.model[:MAX_MODEL_CHARS]
    try:
        check_complexity(plain := decompress(body, client.headers.get("content-encoding", ""), limit))
        return as_string(decode(slice_object(plain).get("model", b"null")))[:MAX_MODEL_CHARS]
    except TooComplexError:
        found = _MODEL.search(plain)
        return found[1].decode(errors="replace") if found else ""
    except (UnreadableError, TooLargeError):
        return ""


def _usual_key_header(route: ApiRoute, url: httpx.URL, key: str) -> str:
    if route.is_googles and (route.dialect is not GEMINI or key.startswith("ya29.")):
        return "authorization"  # An OAuth token. Vertex takes an API key for Gemini alone.
    on_azure = url.host.endswith((".azure.com", ".azure-api.net")) and route.dialect.key_header == "authorization"
    return "api-key" if on_azure else route.dialect.key_header
