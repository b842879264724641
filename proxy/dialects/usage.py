"""Token counts, from each provider's own fields. What a reply does not report is None, never zero."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from proxy.wire.slices import Json, as_object, as_objects

# Beside `usage`, the fields in which a reply may report.
USAGE_FIELDS = ("usage", "usageMetadata", "timings", "prompt_eval_count", "prompt_eval_cached_count", "eval_count")
_ANTHROPIC_FIELDS = {"cache_read_input_tokens", "cache_creation_input_tokens", "iterations"}
# Gateways send Anthropic's fields beside these, and the input then includes the cached tokens.
_OPENAI_FIELDS = {"prompt_tokens", "input_tokens_details"}
_GEMINI_OUTPUT = ("candidatesTokenCount", "thoughtsTokenCount")


class Usage(Struct, frozen=True, omit_defaults=True):
    input: int | None = None
    """Cached tokens included."""
    read: int | None = None
    written: int | None = None
    output: int | None = None
    written_long: int | None = None
    """The part of `written` that is kept for an hour or more, at a higher price."""


def usage_of(body: Json) -> Usage:
    usage = as_object(body.get("usage"))
    if "inputTokens" in usage:
        return _summed([usage], "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
    if usage.keys() & _ANTHROPIC_FIELDS and not usage.keys() & _OPENAI_FIELDS:
        return _anthropic(usage)
    native, timings = as_object(body.get("usageMetadata")), as_object(body.get("timings"))
    if native and not usage:
        return _gemini(native)
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    return Usage(
        _first(
            usage.get("prompt_tokens"),
            usage.get("input_tokens"),
            native.get("promptTokenCount"),
            body.get("prompt_eval_count"),
            _total([timings.get("prompt_n"), timings.get("cache_n")]),
        ),
        _first(
            details.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("cached_tokens"),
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
            _total(map(native.get, _GEMINI_OUTPUT)),
            body.get("eval_count"),
            timings.get("predicted_n"),
        ),
        _first(as_object(details.get("cache_write_tokens_details")).get("ttl_12h_tokens")),
    )


def with_summed_output(bodies: list[Json], output_key: str) -> Any:
    """The last round's usage and every round's output: a client compacts by the input that it is told of."""
    usages = [as_object(body.get("usage")) for body in bodies]
    last, earlier = usages[-1], _total(usage.get(output_key) for usage in usages[:-1]) or 0
    summed = {key: last[key] + earlier for key in (output_key, "total_tokens") if type(last.get(key)) is int}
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


def _anthropic(usage: Json) -> Usage:
    # The top-level counts leave out what a server-side compaction took.
    rounds = [usage, *(each for each in as_objects(usage.get("iterations")) if each.get("type") == "compaction")]
    long = _total(as_object(each.get("cache_creation")).get("ephemeral_1h_input_tokens") for each in rounds)
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
    return _summed(rounds, *keys, written_long=long)


def _summed(rounds: list[Json], *keys: str, written_long: int | None = None) -> Usage:
    fresh, read, written, output = (_total(each.get(key) for each in rounds) for key in keys)
    return Usage(None if fresh is None else _total([fresh, read, written]), read, written, output, written_long)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1 << 40


def _first(*values: Any) -> int | None:
    return next(filter(_is_count, values), None)


def _total(values: Iterable[Any]) -> int | None:
    counts = list(filter(_is_count, values))
    return sum(counts) if counts else None
