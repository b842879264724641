"""Where a request goes, and with which key."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import unquote

import httpx

from proxy.admission.routes import ApiRoute, upstream_url
from proxy.config.tenant import KEY_HEADERS, Route, TenantSettings
from proxy.conversations.identity import is_our_header
from proxy.conversations.request import MAX_MODEL_CHARS
from proxy.transport.client import Client, Headers, RefusalError, end_to_end
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError, as_string, check_complexity, decode, slice_object

_SHORTEST_SECRET = 8  # Local servers take a placeholder such as "x", and masking that would garble their errors.
_MODEL = re.compile(rb'"model"\s{0,9}:\s{0,9}"([^"]{1,200})"')
_parse_url = lru_cache(maxsize=256)(httpx.URL)


@dataclass(slots=True)
class Destination:
    base: str
    url: httpx.URL
    headers: Headers
    secrets: list[bytes]
    """What we have added that the client must not learn, should an error quote it."""


def destination(client: Client, route: ApiRoute, tenant: TenantSettings, model: str) -> Destination:
    chosen: Route | TenantSettings = next((r for r in tenant.routes if fnmatchcase(model, r.models)), tenant)
    if not chosen.upstream:
        raise RefusalError(404, "no_route", "no route of this tenant matches the model, and it has no `upstream`")
    try:
        url = _parse_url(upstream_url(chosen.upstream, route, client.query))
    except httpx.InvalidURL as error:
        raise RefusalError(400, "bad_path", f"the path cannot be relayed: {error}") from error
    key, extra, key_header = chosen.upstream_key, chosen.headers, chosen.upstream_key_header
    if chosen is not tenant and tenant.upstream and _parse_url(tenant.upstream).netloc == url.netloc:
        key, extra = key or tenant.upstream_key, tenant.headers | extra  # Never to another host than their own.
        key_header = tenant.upstream_key_header if key_header == "auto" else key_header
    added = {name.lower(): value.get_secret_value() for name, value in extra.items()}
    if (key or not added.keys().isdisjoint(KEY_HEADERS)) and not route.may_borrow_key(
        client.method, tenant.allow_routes
    ):
        raise RefusalError(403, "route_not_allowed", "the upstream key is not lent to this route; see `allow_routes`")
    if key:
        name = _usual_key_header(route, url) if key_header == "auto" else key_header
        added[name] = "Bearer " * (name == "authorization") + key.get_secret_value()
    # Where a tenant borrows keys, the client's is one of ours, and no upstream may see it.
    dropped = ("host", "content-length", "expect", *added, *(KEY_HEADERS if tenant.lends_keys else ()))
    headers = [h for h in end_to_end(client.raw_headers, *map(str.encode, dropped)) if not is_our_header(h[0])]
    headers += ((name.encode(), value.encode()) for name, value in added.items())
    secrets = [added[name].rpartition(" ")[2].encode() for name in KEY_HEADERS if name in added]
    return Destination(chosen.upstream, url, headers, [each for each in secrets if len(each) >= _SHORTEST_SECRET])


def model_of(client: Client, route: ApiRoute, body: bytes, limit: int) -> str:
    """For choosing a route, where the request is not one that we read."""
    if route.path.startswith("/models/"):
        return unquote(route.path.removeprefix("/models/"))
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
