"""From an upstream's base URL and a client's path to the path that the upstream expects.

Some SDKs are given a base URL that ends in `/v1`, and others write the whole path from the host on. The same bare path
can be meant either way, so there may be a second path, to try where the first is not found.
"""

import re
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from proxy.admission.routes import GOOGLE_VERSION, ApiRoute
from proxy.admission.vendors import vendor_at
from proxy.dialects import MESSAGES
from proxy.lru import Lru
from proxy.transport.client import Headers
from proxy.transport.response import Response, decoded, whole_body
from proxy.transport.upload import Piece
from proxy.transport.upstream import Destination, Upstreams
from proxy.wire.slices import decode_object

_FROM_THE_HOST = re.compile(r"/(?:openai|anthropic|api|backend-api|model|upload|download|v\d\w*)/")
_OPENS_WITH_VERSION = re.compile(rf"/{GOOGLE_VERSION}\b")
_ENDS_IN_VERSION = re.compile(rf"/(?:v1|{GOOGLE_VERSION})$")
_HOSTS_WITHOUT_V1 = re.compile(r"(?:.+\.)?githubcopilot\.com|copilot-api\..+\.ghe\.com")
_NOT_FOUND = (404, 405)
_GUARDED = (401, 403, 501)  # What some gateways answer for a path that they do not have.
_SHORT_BYTES = 256
_MAX_REMEMBERED = 1024


@lru_cache(maxsize=256)
def upstream_urls(base: str, route: ApiRoute) -> tuple[str, ...]:
    """One URL or two, without a query, the likelier first."""
    parts = urlsplit(base)
    paths = _paths(base, parts.path.rstrip("/"), route)
    return tuple(f"{parts.scheme}://{parts.netloc}{path}" for path in dict.fromkeys(paths))


def upstream_query(base: str, query: str) -> str:
    """The client's query, after what the base URL has besides. With its `?`, or empty."""
    given = {pair.partition("=")[0] for pair in query.split("&")}
    pairs = [pair for pair in urlsplit(base).query.split("&") if pair.partition("=")[0] not in given]
    joined = "&".join(filter(None, [*pairs, query]))
    return f"?{joined}" if joined else ""


def _paths(base: str, prefix: str, route: ApiRoute) -> tuple[str, ...]:
    usual = _under_v1(prefix, route)
    if _OPENS_WITH_VERSION.match(route.path):
        return (_joined(_ENDS_IN_VERSION.sub("", prefix), route.path),)
    if _FROM_THE_HOST.match(route.path):
        return (usual, _joined(prefix, route.path)) if route.has_v1 else (_joined(prefix, route.path), usual)
    if route.is_googles and route.has_v1 and not _ENDS_IN_VERSION.search(prefix):
        return _joined(prefix, route.written), usual
    return _plain_paths(base, prefix, route, usual)


def _plain_paths(base: str, prefix: str, route: ApiRoute, usual: str) -> tuple[str, ...]:
    """For a path that opens with nothing of a vendor's own."""
    if prefix and route.dialect is MESSAGES and not route.has_v1:
        return usual, prefix + route.path  # Vercel's SDK adds no /v1 to a gateway's base URL.
    if prefix or route.dialect is MESSAGES or vendor_at(base):
        return (usual,)
    if _HOSTS_WITHOUT_V1.fullmatch(urlsplit(base).hostname or ""):
        return (route.path,)
    if route.has_v1:
        return (usual,)
    # Local servers have other APIs at `/models`, `/completions` and `/embeddings`, so those are tried last.
    return (usual, route.path) if route.purpose == "relay" else (route.path, usual)


def _under_v1(prefix: str, route: ApiRoute) -> str:
    """Anthropic's clients are given a base URL without /v1, and OpenAI's one with it."""
    is_anthropics = route.dialect is MESSAGES and not route.is_googles
    lacks_v1 = not prefix or (is_anthropics and not prefix.endswith("/v1"))
    return f"{prefix}/v1{route.path}" if lacks_v1 else prefix + route.path


def _joined(prefix: str, path: str) -> str:
    """Without writing twice what the one ends with and the other starts with."""
    starts = (at for at, character in enumerate(prefix) if character == "/")
    shared = next((prefix[at:] for at in starts if path.startswith(f"{prefix[at:]}/")), "")
    return prefix.removesuffix(shared) + path


@dataclass(slots=True)
class TwoPathDestination(Destination):
    other_url: httpx.URL


class ProbingUpstreams(Upstreams):
    """Finds out at which of two paths an upstream takes a request, and remembers it."""

    def __init__(self, ca_file: Path | None, transport: httpx.AsyncBaseTransport | None = None) -> None:
        super().__init__(ca_file, transport)
        self._takes_other: Lru[tuple[str, str, str], bool] = Lru(_MAX_REMEMBERED)

    # Not a coroutine itself, which would hold every body until its answer.
    def send(
        self,
        method: str,
        target: Destination,
        headers: Headers,
        body: bytes | AsyncIterator[Piece],
        idle_seconds: float,
    ) -> Coroutine[Any, Any, Response]:
        if isinstance(target, TwoPathDestination) and isinstance(body, bytes):
            return self._probe(method, target, headers, body, idle_seconds)
        return super().send(method, target, headers, body, idle_seconds)

    async def _probe(
        self, method: str, target: TwoPathDestination, headers: Headers, body: bytes, idle_seconds: float
    ) -> Response:
        key = (method, target.base, target.url.path)
        choices = {False: target, True: replace(target, url=target.other_url)}
        known = self._takes_other.get(key)
        first = await super().send(method, choices[bool(known)], headers, body, idle_seconds)
        if known is not None and first.status not in _NOT_FOUND:
            return first
        first, is_missing = await _check_missing(first)
        if not is_missing:
            if first.is_success:
                self._takes_other.put(key, False)
            return first
        second, is_missing = await _check_missing(
            await super().send(method, choices[not known], headers, body, idle_seconds)
        )
        if second.is_success and not is_missing:
            self._takes_other.put(key, not known)
        # Where both fail, the client hears from the likelier one: a refused key or an unknown model can be the cause.
        prefers_first = first.status in _GUARDED or known is not None or "/v1/" in target.url.path
        return first if is_missing and prefers_first and second.status not in _GUARDED else second


async def _check_missing(response: Response) -> tuple[Response, bool]:
    """Whether the path may not exist. Such a response comes back read, and holds no connection."""
    status, length = response.status, response.header(b"content-length")
    is_a_page = response.is_success and "text/html" in response.header(b"content-type")
    is_missing = status in (*_NOT_FOUND, *_GUARDED) or 300 <= status < 400 or is_a_page
    # LM Studio answers an unknown path with 200 and a line of error.
    is_short = response.is_success and length.isdecimal() and int(length) < _SHORT_BYTES
    if not (is_missing or is_short):
        return response, False
    data = await whole_body(response)
    read = Response.whole(status, response.headers, data)
    return read, is_missing or decode_object(decoded(read, data)).keys() == {"error"}
