"""One request as a span, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx

from proxy.accounting.counts import request_counts
from proxy.admission.routes import ApiRoute
from proxy.ledger.records import RequestStats

_PROVIDERS_BY_HOST = {
    ".openai.com": "openai",
    ".anthropic.com": "anthropic",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    ".generativelanguage.googleapis.com": "gcp.gemini",
    ".openai.azure.com": "azure.ai.openai",
    ".deepseek.com": "deepseek",
    ".groq.com": "groq",
    ".mistral.ai": "mistral_ai",
    ".perplexity.ai": "perplexity",
    ".x.ai": "x_ai",
}
_PROVIDERS_BY_DIALECT = {"messages": "anthropic", "gemini": "gcp.gen_ai"}
_TOKENS = {
    "input": "gen_ai.usage.input_tokens",
    "output": "gen_ai.usage.output_tokens",
    "read": "gen_ai.usage.cache_read.input_tokens",
    "written": "gen_ai.usage.cache_write.input_tokens",
}
_FROM_THE_LOG = ("tenant", "thread", "step", "mode", "result", "reasons", "miss", "cost_usd", "alerts", "refused")


class Span(NamedTuple):
    name: str
    seconds: float
    attributes: dict[str, Any]


class ReplyNames(NamedTuple):
    id: str = ""
    model: str = ""


def span_of(
    method: str,
    route: ApiRoute,
    url: httpx.URL | None,
    line: Mapping[str, Any],
    stats: RequestStats | None,
    reply: ReplyNames,
) -> Span:
    """`line` is the request's log line."""
    operation, model = _operation(route), line.get("model") or route.model
    attributes = {
        "http.request.method": method,
        "http.response.status_code": line["status"],
        "error.type": line.get("error") or (str(line["status"]) if line["status"] >= 400 else None),
        **{f"agentbar.{name}": line.get(name) for name in _FROM_THE_LOG},
    }
    if url:
        attributes |= {"server.address": url.host, "server.port": url.port or (443 if url.scheme == "https" else 80)}
    if operation:
        attributes |= {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _provider(route, url),
            "gen_ai.request.model": model,
            "gen_ai.response.model": reply.model,
            "gen_ai.response.id": reply.id,
            "gen_ai.conversation.id": line.get("conversation"),
            **(_tokens(stats) if stats else {}),
        }
    known = {name: value for name, value in attributes.items() if value not in (None, "", [])}
    return Span(f"{operation} {model}".strip() if operation else method, line["ms"] / 1000, known)


def _operation(route: ApiRoute) -> str:
    """Empty for a request that runs no model, such as a count of tokens or an upload."""
    if route.endpoint.endswith(("/embeddings", ":embedContent", ":batchEmbedContents")):
        return "embeddings"
    if not route.generates and route.purpose != "compact":
        return ""
    if route.endpoint == "/completions":
        return "text_completion"
    return "generate_content" if route.dialect.name == "gemini" else "chat"


def _provider(route: ApiRoute, url: httpx.URL | None) -> str:
    """For any other host, the conventions take the provider whose format it speaks."""
    host = f".{url.host}" if url else ""
    known = (name for ending, name in _PROVIDERS_BY_HOST.items() if host.endswith(ending))
    return next(known, _PROVIDERS_BY_DIALECT.get(route.dialect.name, "openai"))


def _tokens(stats: RequestStats) -> dict[str, int]:
    counts = request_counts(stats)
    return {attribute: counts[name] for name, attribute in _TOKENS.items() if name in counts}
