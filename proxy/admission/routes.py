"""From the path that a client asks for to what we do with the request, and to the upstream's URL for it."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from proxy.dialects import CHAT, DIALECTS, MESSAGES
from proxy.dialects.base import Dialect, Purpose

_TRACKED = {path: (dialect, purpose) for dialect in DIALECTS for path, purpose in dialect.paths.items()}
_PATH = re.compile(r"(?:/t/(?P<tenant>[^/]+))?(?:/+v1(?=/|$))*/*(?P<rest>.*)", re.S)
_DEPLOYMENT = re.compile(r"^/deployments/[^/]+")
_SHAREABLE = ("POST /embeddings", "POST /completions", "GET /models", "GET /models/*")


class ApiRoute(NamedTuple):
    tenant: str
    """Empty where the path names none."""
    path: str
    """Without the tenant and `/v1`, and still percent-encoded."""
    dialect: Dialect
    purpose: Purpose

    @property
    def climbs(self) -> bool:
        """The path holds dot segments. An upstream that resolves them would let it past `allow_routes`."""
        return not {".", ".."}.isdisjoint(re.split(r"[/\\;]", unquote(self.path)))

    @property
    def is_gemini(self) -> bool:
        """The path is of Google's own API, and holds its version."""
        return self.path.startswith(("/v1beta/", "/v1alpha/"))

    def may_borrow_key(self, method: str, allowed: tuple[str, ...]) -> bool:
        if self.purpose != "relay":
            return True
        path = _DEPLOYMENT.sub("", self.path)
        names = (path, f"/v1{path}", f"{method} {path}", f"{method} /v1{path}")
        return any(fnmatchcase(name, pattern) for pattern in (*_SHAREABLE, *allowed) for name in names)


@lru_cache(maxsize=256)
def route_of(method: str, raw_path: str, speaks_anthropic: bool) -> ApiRoute:
    found = _PATH.fullmatch(raw_path)
    tenant, path = (found["tenant"] or "", "/" + found["rest"]) if found else ("", raw_path)
    tracked = _TRACKED.get(_DEPLOYMENT.sub("", path).rstrip("/")) if method == "POST" else None
    dialect = MESSAGES if speaks_anthropic or path.startswith("/messages") else CHAT
    return ApiRoute(tenant, path, *(tracked or (dialect, "relay")))


@lru_cache(maxsize=256)
def upstream_url(base: str, route: ApiRoute, query: str) -> str:
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/")
    # Anthropic's clients are given a base URL without /v1, and OpenAI's one with it.
    if (not prefix and not route.is_gemini) or (route.dialect is MESSAGES and not prefix.endswith("/v1")):
        prefix += "/v1"
    given = {pair.partition("=")[0] for pair in query.split("&")}
    pairs = [pair for pair in parts.query.split("&") if pair.partition("=")[0] not in given]
    joined = "&".join(filter(None, [*pairs, query]))
    return f"{parts.scheme}://{parts.netloc}{prefix}{route.path}" + (f"?{joined}" if joined else "")
