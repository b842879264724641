"""From the path that a client asks for to what we do with the request."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from proxy.dialects import CHAT, DIALECTS, GEMINI, MESSAGES
from proxy.dialects.base import Dialect, Purpose

GOOGLE_VERSION = r"v1(?:(?:alpha|beta)\d*|internal)"

_TRACKED = {path: (dialect, purpose) for dialect in DIALECTS for path, purpose in dialect.paths.items()}
_PATH = re.compile(r"(?:/t/(?P<tenant>[^/]+))?(?P<v1>/+v1(?=/|$))*/*(?P<rest>.*)", re.S)
# What the SDKs of Azure, Groq, Google, OpenRouter and ChatGPT write before the name of an endpoint.
_BEFORE_ENDPOINT = re.compile(
    rf"(?:/{GOOGLE_VERSION}(?=/))?(?:/projects/[^/]+/locations/[^/]+(?:/endpoints/[^/]+(?=/))?)?"
    r"(?:/publishers/[^/]+)?(?:/api/v1(?=/)|/(?:openai|anthropic)(?:/v1)?(?=/)|/backend-api/codex(?=/))?"
    r"(?:/deployments/[^/]+)?"
)
_GOOGLES = re.compile(rf"/(?:{GOOGLE_VERSION}(?!/openai/)\b|projects/[^/]+/locations/|publishers/|upload/v1)")
_MODEL_AND_VERB = re.compile(r"(?:/(?:models|tunedModels)/(?P<model>.+))?(?P<verb>:[a-z]+[A-Z]\w+|:predict)/?", re.S)
_MODEL_ALONE = re.compile(r"/models/(.+)|/model/(.+)/[a-z-]+", re.S)
_GENERATES = re.compile(
    r".*/(?:completions?|complete|responses|v1/messages)|/api/(?:chat|generate)|(?:/v2)?/chat|/generate(?:_stream)?"
    r"|/model/.+/(?:invoke|converse)[a-z-]*|.*:(?:stream)?(?:generateContent|rawPredict)"
    r"|/interactions|/threads(?:/[^/]+)?/runs(?:/[^/]+/submit_tool_outputs)?",
    re.I | re.S,
)
_GENERATES_LATER = re.compile(
    r".*(?:/batches|:batchGenerateContent|/batchPredictionJobs|/model-invocation-job|/async-invoke)|/realtime(?:/.*)?",
    re.S,
)
_RUNS_A_MODEL = re.compile(
    r".*(?:/embed(?:dings)?|/rerank|:embedContent|:batchEmbedContents|:predict)"
    r"|/images/(?:generations|edits|variations)|/audio/(?:speech|transcriptions|translations)",
    re.S,
)
_SHAREABLE = (
    "POST /embeddings",
    "POST /completions",
    "GET /models",
    "GET /models/*",
    "POST /models/*:embedContent",
    "POST /models/*:batchEmbedContents",
)


class ApiRoute(NamedTuple):
    tenant: str
    """Empty where the path names none."""
    path: str
    """Without the tenant and `/v1`, and still percent-encoded."""
    dialect: Dialect
    purpose: Purpose
    has_v1: bool
    """The client wrote `/v1` before `path`."""
    endpoint: str
    """`path` without what a vendor puts in front, such as `/openai/deployments/NAME`."""
    is_googles: bool
    """The path is of Gemini's own API or of Vertex."""
    model: str
    """Where the path names it."""
    streams: bool
    """The path says so."""
    generates: bool
    """It asks a model for a reply, whether or not in a format that we read."""
    climbs: bool
    """The path holds dot segments. An upstream that resolves them would let it past `allow_routes`."""

    @property
    def written(self) -> str:
        return f"/v1{self.path}" if self.has_v1 else self.path

    def may_borrow_key(self, method: str, allowed: tuple[str, ...]) -> bool:
        return self.purpose != "relay" or self.is_among(method, (*_SHAREABLE, *allowed))

    def reaches_a_model(self, method: str) -> bool:
        """It makes a model write, now or later."""
        return self.generates or (method == "POST" and bool(_GENERATES_LATER.fullmatch(self.endpoint.rstrip("/"))))

    def is_billed(self, method: str) -> bool:
        return self.generates or (method == "POST" and bool(_RUNS_A_MODEL.fullmatch(self.endpoint.rstrip("/"))))

    def is_among(self, method: str, patterns: tuple[str, ...]) -> bool:
        paths = (self.endpoint, f"/v1{self.endpoint}", self.path, self.written)
        names = (*paths, *(f"{method} {path}" for path in paths))
        return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


@lru_cache(maxsize=256)
def route_of(method: str, raw_path: str, speaks_anthropic: bool, has_googles_key: bool = False) -> ApiRoute:
    found = _PATH.fullmatch(raw_path)
    tenant, path = (found["tenant"] or "", "/" + found["rest"]) if found else ("", raw_path)
    endpoint = _BEFORE_ENDPOINT.sub("", path, count=1)
    model, verb = _model_and_verb(endpoint)
    is_googles = bool(verb or _GOOGLES.match(path))
    tracked = _tracked(path, verb or endpoint.rstrip("/"), model) if method == "POST" else None
    if speaks_anthropic or endpoint.startswith("/messages"):
        relayed: Dialect = MESSAGES
    else:
        relayed = GEMINI if is_googles or has_googles_key else CHAT
    dialect, purpose = tracked or (relayed, "relay")
    return ApiRoute(
        tenant=tenant,
        path=path,
        dialect=dialect,
        purpose=purpose,
        has_v1=bool(found and found["v1"]),
        endpoint=endpoint,
        is_googles=is_googles,
        model="" if model == "count-tokens" else model,
        streams=verb.startswith(":stream"),
        generates=purpose == "generate" or (method == "POST" and bool(_GENERATES.fullmatch(endpoint.rstrip("/")))),
        climbs=not {".", ".."}.isdisjoint(re.split(r"[/\\;]", unquote(path))),
    )


def _model_and_verb(endpoint: str) -> tuple[str, str]:
    """As in Google's `/models/NAME:countTokens`. A colon can also be part of a name, as in `qwen3:8b`."""
    if found := _MODEL_AND_VERB.fullmatch(re.sub(r"^/endpoints/[^/:]+", "", endpoint)):
        return unquote(found["model"] or ""), found["verb"]
    found = _MODEL_ALONE.fullmatch(endpoint)
    return unquote(found[1] or found[2]) if found else "", ""


def _tracked(path: str, name: str, model: str) -> tuple[Dialect, Purpose] | None:
    if name in (":rawPredict", ":streamRawPredict") and "/publishers/anthropic/" in path:  # Claude on Vertex.
        return MESSAGES, "count" if model == "count-tokens" else "generate"
    return _TRACKED.get(name)
