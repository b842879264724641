"""Chooses among a tenant's upstreams, so that a client's key goes only to the vendor that it is for."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from proxy.admission.keys import keys_in_query
from proxy.admission.routes import ApiRoute
from proxy.config.tenant import KEY_HEADERS, Route, TenantSettings
from proxy.transport.client import ClientConnection, RefusalError

Upstream = Route | TenantSettings

_OPENAI_DIALECTS = ("chat", "responses")
_WHOLE_FAMILY = re.compile(r"\*?(?:gpt|claude|gemini)-?\*")


class Vendor(NamedTuple):
    """What tells one vendor from another: its hosts, the names of its models, and the start of its keys."""

    name: str
    domains: str
    models: str = ""
    """Found in the names of models that only it serves. Open models, which anyone hosts, say nothing."""
    keys: tuple[str, ...] = ()
    dialect: str = "chat"
    """Its own. `chat` stands for both of OpenAI's."""


OPENAI = Vendor(
    "OpenAI",
    "openai.com",
    r"(?:chat)?gpt(?!-oss)|o[1-9\[]|codex|text-embedding|dall-e|whisper|tts-|openai/",
    ("sk-proj-", "sk-svcacct-", "sk-admin-"),
)
_ANTHROPIC = Vendor("Anthropic", "anthropic.com", "claude|anthropic|opus|sonnet|haiku", ("sk-ant-",), "messages")
_GOOGLE = Vendor("Google", "googleapis.com", "gemini", ("AIza", "ya29."), "gemini")
_BY_DIALECT = {vendor.dialect: vendor for vendor in (OPENAI, _ANTHROPIC, _GOOGLE)}
_VENDORS = (
    *_BY_DIALECT.values(),
    Vendor("Bedrock", "", keys=("ABSK", "bedrock-api-key-")),  # Anyone's gateway can be on Amazon's domains.
    Vendor("DeepSeek", "deepseek.com", "deepseek"),
    Vendor("Groq", "groq.com", keys=("gsk_",)),
    Vendor("Mistral", "mistral.ai", "mistral|codestral|magistral"),
    Vendor("Moonshot", "moonshot.ai moonshot.cn", "kimi|moonshot"),
    Vendor("OpenRouter", "openrouter.ai", keys=("sk-or-",)),
    Vendor("xAI", "x.ai", "grok", ("xai-",)),
    Vendor("Z.ai", "z.ai bigmodel.cn", "glm"),
)


def vendor_at(url: str) -> Vendor | None:
    host = f".{urlsplit(url).hostname}"
    return next((each for each in _VENDORS if any(host.endswith(f".{d}") for d in each.domains.split())), None)


def _vendor_of_models(pattern: str) -> Vendor | None:
    named = (each for each in _VENDORS if each.models)
    return next((each for each in named if re.search(rf"(?<![a-z])(?:{each.models})", pattern.lower())), None)


def _vendor_of_key(key: str) -> Vendor | None:
    return next((each for each in _VENDORS if key.startswith(each.keys)), None)


class _Candidate(NamedTuple):
    upstream: Upstream
    url: str
    vendor: Vendor | None
    is_default: bool
    """It takes the models that no other does."""

    def speaks(self, dialect: str) -> bool:
        """As far as is known. Other vendors offer Anthropic's dialect under a path of that name."""
        if urlsplit(self.url).path.rstrip("/").removesuffix("/v1").endswith("/anthropic"):
            return dialect == "messages"
        if self.vendor is _GOOGLE and dialect == "chat":
            return True
        return self.vendor is not None and self.vendor.dialect == dialect


def choose(client: ClientConnection, route: ApiRoute, tenant: TenantSettings, model: str) -> Upstream:
    """The route for a request, or the tenant where its own `upstream` takes it. Raises RefusalError."""
    if not tenant.routes:
        return tenant
    key = "" if tenant.lends_keys else _key_of(client)
    dialect = _dialect_of(client.headers, route, bool(key))
    owner = _vendor_of_key(key) or (_GOOGLE if route.is_googles else None)
    if model:
        matching = (r for r in tenant.routes if r.dialect in (None, dialect) and fnmatchcase(model, r.models))
        chosen: Upstream = next(matching, tenant)
    else:
        chosen = _without_model(tenant, "messages" if owner is _ANTHROPIC else dialect, key, route)
    host = vendor_at(chosen.upstream or "")
    if key and host and (owner not in (None, host) or (not owner and _lacks(host, dialect))):
        raise RefusalError(
            400, "wrong_vendor", f"the routes would send another vendor's key to {host.name}; add one with `dialect`"
        )
    return chosen


def _lacks(host: Vendor, dialect: str) -> bool:
    """The three that have a dialect of their own do not speak Anthropic's or Google's for one another."""
    return host in _BY_DIALECT.values() and dialect not in (*_OPENAI_DIALECTS, host.dialect)


def _key_of(client: ClientConnection) -> str:
    sent = (client.headers.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS)
    keys = [*filter(None, sent), *filter(None, keys_in_query(client.query))]
    return next(filter(_vendor_of_key, keys), keys[0] if keys else "")


def _dialect_of(headers: Mapping[str, str], route: ApiRoute, has_own_key: bool) -> str:
    if route.purpose != "relay" or route.dialect.name != "chat":
        return route.dialect.name
    if has_own_key and "x-api-key" in headers and "authorization" not in headers:
        return "messages"
    return "responses" if route.endpoint.startswith(("/responses", "/conversations")) else "chat"


def _without_model(tenant: TenantSettings, dialect: str, key: str, asked: ApiRoute) -> Upstream:
    """A route that names the dialect, else the one upstream that the request can be meant for."""
    if named := [route for route in tenant.routes if route.dialect == dialect]:
        return next((route for route in named if route.models == "*"), named[0])
    dialect = "chat" if dialect == "responses" else dialect
    candidates = _candidates(tenant, dialect)
    if not key:
        return _without_key(candidates, dialect) or tenant
    if found := _meant(candidates, dialect, _vendor_of_key(key)):
        return found.upstream
    if candidates and candidates[0].is_default and _is_for_the_default(candidates, dialect, key, asked):
        return candidates[0].upstream
    raise RefusalError(
        400,
        "ambiguous_route",
        "the request names no model, and which upstream its key is for cannot be told; "
        f'add a route with dialect = "{dialect}", or a tenant for each vendor',
    )


def _is_for_the_default(candidates: list[_Candidate], dialect: str, key: str, asked: ApiRoute) -> bool:
    """There is no other upstream, or it asks for files, batches or stored replies, which are kept there as a rule."""
    asks_for_stored = dialect == "chat" and asked.purpose == "relay" and not asked.endpoint.startswith("/models")
    return len({each.url for each in candidates}) == 1 or (asks_for_stored and not _vendor_of_key(key))


def _without_key(candidates: list[_Candidate], dialect: str) -> Upstream | None:
    """Nothing can leak, so doubt goes to the default, and a route for a few of a vendor's models does not count."""
    general = [each for each in candidates if each.is_default or _is_general(each)]
    found = _meant(general, dialect, None) or next((each for each in general if each.is_default), None)
    return found.upstream if found else None


def _candidates(tenant: TenantSettings, dialect: str) -> list[_Candidate]:
    """The default comes first."""
    routes = [r for r in tenant.routes if r.dialect is None or (dialect == "chat" and r.dialect in _OPENAI_DIALECTS)]
    default = next((route for route in routes if route.models == "*"), tenant)
    found = [
        _Candidate(route, route.upstream, vendor_at(route.upstream) or _vendor_of_models(route.models), False)
        for route in routes
        if route is not default
    ]
    if default.upstream:
        found.insert(0, _Candidate(default, default.upstream, vendor_at(default.upstream), True))
    return found


def _is_general(candidate: _Candidate) -> bool:
    route = candidate.upstream
    return isinstance(route, Route) and bool(_WHOLE_FAMILY.fullmatch(route.models))


def _meant(candidates: list[_Candidate], dialect: str, owner: Vendor | None) -> _Candidate | None:
    """The upstream of the key's vendor, else of the only vendor that speaks the dialect."""
    if owner:
        if owned := [each for each in candidates if each.vendor is owner]:
            return _surest(owned)
        candidates = [each for each in candidates if each.vendor is None]
    speakers = [each for each in candidates if each.speaks(dialect)]
    unknown = _unknown_rivals(candidates, speakers, dialect)
    if speakers:
        return _surest(speakers) if not unknown and len({each.vendor for each in speakers}) == 1 else None
    return unknown[0] if len(unknown) == 1 and unknown[0].is_default else None


def _surest(candidates: list[_Candidate]) -> _Candidate:
    return next((each for each in candidates if vendor_at(each.url)), candidates[0])


def _unknown_rivals(candidates: list[_Candidate], speakers: list[_Candidate], dialect: str) -> list[_Candidate]:
    """The upstreams of no known vendor that the key may be for all the same."""
    unknown = [each for each in candidates if each.vendor is None and each not in speakers]
    if any(each.vendor is _BY_DIALECT[dialect] for each in speakers):
        unknown = [each for each in unknown if dialect == "chat" and not each.is_default]
    return _without_own_servers(unknown, candidates[0]) if unknown and dialect == "chat" else unknown


def _without_own_servers(unknown: list[_Candidate], first: _Candidate) -> list[_Candidate]:
    """Most servers speak Chat Completions, but a private one, or the default's own host, is no further vendor."""
    home = urlsplit(first.url).netloc if first.is_default else None
    return [
        each for each in unknown if each.is_default or not (_is_local(each.url) or urlsplit(each.url).netloc == home)
    ]


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_private
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal", ".svc"))
