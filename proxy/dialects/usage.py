"""Token counts and stated costs, from each provider's own fields. What a reply does not report is None, never zero."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from proxy.wire.slices import Json, as_object, as_objects, as_string

_OLLAMA_FIELDS = ("prompt_eval_count", "prompt_eval_cached_count", "eval_count")
USAGE_FIELDS = ("usage", "usageMetadata", "timings", "service_tier", *_OLLAMA_FIELDS)
"""The fields in which a reply may report its usage."""
_ANTHROPIC_FIELDS = {"cache_read_input_tokens", "cache_creation_input_tokens", "iterations"}
# Gateways send Anthropic's fields beside these, and the input then includes the cached tokens.
_OPENAI_FIELDS = {"prompt_tokens", "input_tokens_details"}
_GEMINI_OUTPUT = ("candidatesTokenCount", "thoughtsTokenCount")
_OWN_ITERATIONS = ("message", "fallback_message")
_MAX_ITERATIONS = 200
_MAX_MODEL_CHARS = 200
_TIERS = ("flex", "priority", "fast", "ultrafast")
_TICKS_IN_A_DOLLAR = 10**10
_MAX_DOLLARS = 10**6


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int | None = None
    """Cached tokens included."""
    read: int | None = None
    written: int | None = None
    output: int | None = None
    """Reasoning included."""
    written_long: int | None = None
    """The part of `written` that is kept for an hour or more, at a higher price."""
    for_12_hours: bool = False
    """That is how long `written_long` is kept."""
    tier: str = ""
    """Such as `flex` or `priority`; empty for the usual one."""
    model: str = ""
    """Where it may be another than the request's."""
    is_advice: bool = False
    """A model that the request's model consulted, on a prompt of its own."""
    stated_cost: float | None = None
    """Dollars, where the upstream says what it charged."""
    is_in_us: bool = False
    """Anthropic has kept it in the US, at a higher price."""
    media: dict[str, int] = {}
    """The tokens among the others that may have a rate of their own, by the price table's names."""


def usage_of(body: Json) -> Usage:
    """The counts of a whole reply."""
    passes = passes_of(body)
    names = ("input", "read", "written", "output", "written_long")
    return replace(passes[0], **{name: _total(getattr(each, name) for each in passes) for name in names})


def passes_of(body: Json, cost: float | None = None) -> list[Usage]:
    """One for each time that a model ran to make the reply. `cost` is what its headers stated."""
    usage = as_object(body.get("usage"))
    is_anthropics = usage.keys() & _ANTHROPIC_FIELDS and not usage.keys() & _OPENAI_FIELDS
    passes = _anthropic_passes(usage) if is_anthropics else [_single_pass(body, usage)]
    if tier := _tier_of(body):
        passes = [each if each.is_advice else replace(each, tier=tier) for each in passes]
    if usage.get("inference_geo") == "us":
        passes = [replace(each, is_in_us=True) for each in passes]
    if media := _media(body, usage):
        passes[0] = replace(passes[0], media=media)
    if (cost := _stated_cost(usage) if cost is None else cost) is not None:
        passes = [replace(each, stated_cost=0.0 if number else cost) for number, each in enumerate(passes)]
    return passes


def _single_pass(body: Json, usage: Json) -> Usage:
    if "inputTokens" in usage:
        return _summed(usage, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
    native, timings = as_object(body.get("usageMetadata")), as_object(body.get("timings"))
    if native and not usage:
        return _gemini(native)
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    written_long = _first(as_object(details.get("cache_write_tokens_details")).get("ttl_12h_tokens"))
    counts = Usage(
        _first(
            usage.get("prompt_tokens"),
            usage.get("input_tokens"),
            usage.get("total_input_tokens"),
            native.get("promptTokenCount"),
            body.get("prompt_eval_count"),
            _total([timings.get("prompt_n"), timings.get("cache_n")]),
        ),
        _first(
            details.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("cached_tokens"),
            usage.get("total_cached_tokens"),
            usage.get("cache_read_input_tokens"),
            native.get("cachedContentTokenCount"),
            body.get("prompt_eval_cached_count"),
            timings.get("cache_n"),
        ),
        _first(
            details.get("cache_write_tokens"),
            details.get("cache_creation_input_tokens"),
            details.get("created_cache_tokens"),
            usage.get("cache_creation_input_tokens"),
        ),
        _first(
            usage.get("completion_tokens"),
            usage.get("output_tokens"),
            usage.get("total_output_tokens"),
            _total(map(native.get, _GEMINI_OUTPUT)),
            body.get("eval_count"),
            timings.get("predicted_n"),
        ),
        written_long,
        for_12_hours=bool(written_long),
    )
    beside = _reasoning_beside_output(usage, counts)
    return replace(counts, output=(counts.output or 0) + beside) if beside else counts


def _reasoning_beside_output(usage: Json, counts: Usage) -> int:
    """xAI, and Gemini in OpenAI's format, bill reasoning as output and leave it out of that count."""
    details = as_object(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    reasoning, total = _first(details.get("reasoning_tokens")) or 0, _first(usage.get("total_tokens"))
    output, read, written = counts.output or 0, counts.read or 0, counts.written or 0
    if total is None or counts.input is None:
        return reasoning if reasoning > output else 0
    unexplained = max(0, total - counts.input - output)
    # Some gateways leave the cached tokens out of the input, and have them in the total.
    is_the_cache = unexplained != reasoning and unexplained in (read, written, read + written)
    return 0 if is_the_cache else min(unexplained, reasoning or unexplained)


def with_summed_output(bodies: list[Json], output_key: str) -> Any:
    """The last round's usage and every round's output: a client compacts by the input that it is told of."""
    usages = [as_object(body.get("usage")) for body in bodies]
    last, earlier = usages[-1], _total(usage.get(output_key) for usage in usages[:-1]) or 0
    summed = {key: last[key] + earlier for key in (output_key, "total_tokens") if _is_count(last.get(key))}
    return last | summed if last else None


def with_summed_gemini_output(bodies: list[Json]) -> Json:
    """As `with_summed_output`, for Gemini's names."""
    *earlier, last = (as_object(body.get("usageMetadata")) for body in bodies)
    more = {key: count for key in _GEMINI_OUTPUT if (count := _total(usage.get(key) for usage in earlier))}
    more["totalTokenCount"] = sum(more.values())
    return last | {key: _total([last.get(key), count]) for key, count in more.items() if count} if last else {}


def _gemini(usage: Json) -> Usage:
    """Gemini leaves out a count that is zero."""
    sent = _total([usage.get("promptTokenCount"), usage.get("toolUsePromptTokenCount")])
    zero = None if sent is None else 0
    read, output = usage.get("cachedContentTokenCount"), _total(map(usage.get, _GEMINI_OUTPUT))
    return Usage(sent, _first(read, zero), None, _first(output, zero))


def _anthropic_passes(usage: Json) -> list[Usage]:
    """The top-level counts sum the model's own iterations, and leave out a compaction's and an advisor's."""
    whole, iterations = _anthropic(usage), as_objects(usage.get("iterations"))[:_MAX_ITERATIONS]
    fell_back = any(each.get("type") == "fallback_message" for each in iterations)
    passes, others, own_output = [], [], None
    for iteration in iterations:
        kind, counts = iteration.get("type"), _anthropic(iteration)
        if fell_back and kind == "message" and not counts.output:
            continue  # A model that declines before it writes is not billed.
        if fell_back or kind == "advisor_message":
            model = as_string(iteration.get("model"))[:_MAX_MODEL_CHARS]
            counts = replace(counts, model=model, is_advice=kind == "advisor_message")
        if kind in _OWN_ITERATIONS:
            own_output = (own_output or 0) + (counts.output or 0)
        elif kind in ("compaction", "advisor_message"):
            others.append(counts)
        else:
            continue
        passes.append(counts)
    # The list can lack some, as in a stream whose last event does not repeat it.
    is_complete = own_output is not None and own_output >= (whole.output or 0)
    return passes if is_complete else [*others, whole]


def _anthropic(usage: Json) -> Usage:
    counts = _summed(usage, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return replace(counts, written_long=_first(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")))


def _summed(usage: Json, *keys: str) -> Usage:
    """For a provider whose input leaves out the cached tokens."""
    fresh, read, written, output = (_first(usage.get(key)) for key in keys)
    return Usage(None if fresh is None else _total([fresh, read, written]), read, written, output)


def _is_count(value: Any) -> bool:
    """Some gateways write 12 as 12.0."""
    return type(value) in (int, float) and 0 <= value < 1 << 40 and value == int(value)


def _first(*values: Any) -> int | None:
    for value in values:
        if value is not None and _is_count(value):
            return int(value)
    return None


def _total(values: Iterable[Any]) -> int | None:
    counts = [int(value) for value in values if value is not None and _is_count(value)]
    return sum(counts) if counts else None


def _media(body: Json, usage: Json) -> dict[str, int]:
    def count(geminis: str, openais: str, modality: str) -> int:
        listed = as_objects(as_object(body.get("usageMetadata")).get(f"{geminis}TokensDetails"))
        native = _total(each.get("tokenCount") for each in listed if each.get("modality") == modality.upper())
        return _first(native, as_object(usage.get(f"{openais}_tokens_details")).get(f"{modality}_tokens")) or 0

    if "usageMetadata" not in body and "completion_tokens_details" not in usage:
        return {}
    cached = count("cache", "cache", "audio")
    counts = {f"output_{each}": count("candidates", "completion", each) for each in ("image", "audio")}
    counts |= {"input_audio": count("prompt", "prompt", "audio") - cached, "cache_audio_read": cached}
    return {name: tokens for name, tokens in counts.items() if tokens > 0}


def _tier_of(body: Json) -> str:
    """The tier that served the request, which need not be the one that it asked for."""
    usage, geminis = as_object(body.get("usage")), as_object(body.get("usageMetadata"))
    speeds = usage.get("speed"), body.get("speed")
    for name in (*speeds, body.get("service_tier"), geminis.get("serviceTier"), geminis.get("trafficType")):
        if name and (tier := as_string(name).lower().rpartition("_")[2]) in _TIERS:  # As in ON_DEMAND_FLEX.
            return tier
    return ""


def _stated_cost(usage: Json) -> float | None:
    """Dollars, in xAI's, Perplexity's or OpenRouter's form."""
    if type(ticks := usage.get("cost_in_usd_ticks")) is int and 0 <= ticks < _MAX_DOLLARS * _TICKS_IN_A_DOLLAR:
        return ticks / _TICKS_IN_A_DOLLAR
    given = usage.get("cost")
    cost = _dollars(given.get("total_cost") if isinstance(given, dict) else given)
    if cost is not None and usage.get("is_byok"):  # With the customer's own key, `cost` is the reseller's fee alone.
        vendors = _dollars(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
        return None if vendors is None else cost + vendors
    return cost


def cost_in_headers(header: Callable[[bytes], str]) -> float | None:
    """LiteLLM's figure. It gives 0 for a stream, whose cost it does not know yet, and for a model without a price."""
    try:
        return _dollars(float(header(b"x-litellm-response-cost") or 0)) or None
    except ValueError:
        return None


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MAX_DOLLARS else None
