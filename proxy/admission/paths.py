"""From an upstream's base URL and a client's path to the path that the upstream expects.

Some SDKs are given a base URL that ends in `/v1`, and others write the whole path from the host on. The same bare path
can be meant either way, so there may be a second path, to try where the first is not found.
"""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from proxy.admission.routes import GOOGLE_VERSION, ApiRoute
from proxy.admission.vendors import vendor_at
from proxy.dialects import MESSAGES

_FROM_THE_HOST = re.compile(r"/(?:openai|anthropic|api|backend-api|model|upload|download|v\d\w*)/")
_OPENS_WITH_VERSION = re.compile(rf"/{GOOGLE_VERSION}\b")
_ENDS_IN_VERSION = re.compile(rf"/(?:v1|{GOOGLE_VERSION})$")
_HOSTS_WITHOUT_V1 = re.compile(r"(?:.+\.)?githubcopilot\.com|copilot-api\..+\.ghe\.com")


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
