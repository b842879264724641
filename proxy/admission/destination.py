"""Where a request goes, and with which key."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import httpx
from pydantic import SecretStr

from proxy.admission.choosing import choose
from proxy.admission.routes import ApiRoute, upstream_url
from proxy.config.tenant import KEY_HEADERS, KeyHeader, Route, TenantSettings
from proxy.conversations.request import MAX_MODEL_CHARS
from proxy.transport.client import Client, Headers, RefusalError, end_to_end, is_our_header
from proxy.transport.upstream import Destination
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError, as_string, check_complexity, decode, slice_object

_SHORTEST_SECRET = 8  # Local servers take a placeholder such as "x", and masking that would garble their errors.
_MODEL = re.compile(rb'"model"\s{0,9}:\s{0,9}"([^"]{1,200})"')
_MODEL_IN_PATH = re.compile(
    r"(?:/v1(?:alpha|beta))?/models/(.+?)(?::(?:stream|batch|count|embed|generate)[A-Z]\w+)?", re.S
)
_parse_url = lru_cache(maxsize=256)(httpx.URL)


class _Credentials(NamedTuple):
    key: SecretStr | None
    key_header: KeyHeader
    headers: Mapping[str, SecretStr]


def destination(client: Client, route: ApiRoute, tenant: TenantSettings, model: str) -> Destination:
    """The upstream for a model, and the headers that it gets. Raises RefusalError."""
    chosen = choose(client, route, tenant, model)
    if not chosen.upstream:
        raise RefusalError(404, "no_route", "no route of this tenant matches the request, and it has no `upstream`")
    try:
        url = _parse_url(upstream_url(chosen.upstream, route, client.query))
    except httpx.InvalidURL as error:
        raise RefusalError(400, "bad_path", f"the path cannot be relayed: {error}") from error
    added = _added_headers(_credentials(chosen, tenant, url), route, url)
    if not added.keys().isdisjoint(KEY_HEADERS) and not route.may_borrow_key(client.method, tenant.allow_routes):
        raise RefusalError(403, "route_not_allowed", "the upstream key is not lent to this route; see `allow_routes`")
    return Destination(chosen.upstream, url, _upstream_headers(client, tenant, added), _secrets_in(added))


def _credentials(chosen: Route | TenantSettings, tenant: TenantSettings, url: httpx.URL) -> _Credentials:
    """A route's own, and the tenant's where the route leads to the tenant's host: they go to no other."""
    if chosen is tenant or not tenant.upstream or _parse_url(tenant.upstream).netloc != url.netloc:
        return _Credentials(chosen.upstream_key, chosen.upstream_key_header, chosen.headers)
    key_header = tenant.upstream_key_header if chosen.upstream_key_header == "auto" else chosen.upstream_key_header
    return _Credentials(chosen.upstream_key or tenant.upstream_key, key_header, tenant.headers | chosen.headers)


def _added_headers(credentials: _Credentials, route: ApiRoute, url: httpx.URL) -> dict[str, str]:
    added = {name.lower(): value.get_secret_value() for name, value in credentials.headers.items()}
    if credentials.key:
        name = _usual_key_header(route, url) if credentials.key_header == "auto" else credentials.key_header
        key = credentials.key.get_secret_value()
        added[name] = f"Bearer {key}" if name == "authorization" else key
    return added


def _upstream_headers(client: Client, tenant: TenantSettings, added: dict[str, str]) -> Headers:
    # Where a tenant borrows keys, the client's is one of ours, and no upstream may see it.
    dropped = ("host", "content-length", "expect", *added, *(KEY_HEADERS if tenant.lends_keys else ()))
    passed = [each for each in end_to_end(client.raw_headers, *map(str.encode, dropped)) if not is_our_header(each[0])]
    return passed + [(name.encode(), value.encode()) for name, value in added.items()]


def _secrets_in(added: dict[str, str]) -> list[bytes]:
    keys = [added[name].rpartition(" ")[2].encode() for name in KEY_HEADERS if name in added]
    return [key for key in keys if len(key) >= _SHORTEST_SECRET]


def model_of(client: Client, route: ApiRoute, body: bytes, limit: int) -> str:
    """The model that a request names, where it is not one that we read. It chooses the route."""
    if named := _MODEL_IN_PATH.fullmatch(route.path):
        return unquote(named[1])
    try:
        check_complexity(plain := decompress(body, client.headers.get("content-encoding", ""), limit))
        return as_string(decode(slice_object(plain).get("model", b"null")))[:MAX_MODEL_CHARS]
    except TooComplexError:
        found = _MODEL.search(plain)
        return found[1].decode(errors="replace") if found else ""
    except (UnreadableError, TooLargeError):
        return ""


def _usual_key_header(route: ApiRoute, url: httpx.URL) -> str:
    on_azure = url.host.endswith((".azure.com", ".azure-api.net")) and route.dialect.key_header == "authorization"
    return "api-key" if on_azure else route.dialect.key_header
