"""What a reply says of its price, beside its counts of tokens."""

from collections.abc import Callable
from typing import Any

from proxy.wire.slices import Json, as_object, as_string

_TIERS = ("flex", "priority", "fast", "ultrafast")
_TICKS_IN_A_DOLLAR = 10**10
_MAX_DOLLARS = 10**6


def tier_of(body: Json) -> str:
    """The tier that served the request, which need not be the one that it asked for."""
    usage, geminis = as_object(body.get("usage")), as_object(body.get("usageMetadata"))
    speeds = usage.get("speed"), body.get("speed")
    for name in (*speeds, body.get("service_tier"), geminis.get("serviceTier"), geminis.get("trafficType")):
        if name and (tier := as_string(name).lower().rpartition("_")[2]) in _TIERS:  # As in ON_DEMAND_FLEX.
            return tier
    return ""


def stated_cost(usage: Json) -> float | None:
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
