"""Money, from the config, the upstream's own figure, or the table that genai-prices ships. Nothing is fetched."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage
from proxy.ledger.records import TokenPrices

_MILLION = 1e6
_WRITE_FOR_12_HOURS = 2.5  # Times the price of input. The table has no such rate.
_IN_US = 1.1  # Nor has it this one.
_PRICE_PERIOD = 1800  # Some providers charge less at certain hours, on half-hour bounds.
# Names whose provider the library cannot tell, such as us.anthropic.claude-opus-4-6-v1.
_PROVIDER_BY_NAME = re.compile(r"(?P<aws>(?:[a-z-]+\.)+[a-z])|(?P<openai>text-embedding-)")


class Rates(NamedTuple):
    """Dollars for a million tokens, for requests of more than `above` input tokens."""

    above: int
    input: float
    read: float
    write: float
    write_long: float
    output: float
    request: float = 0
    """Dollars for a thousand requests."""
    surcharges: Mapping[str, float] = {}
    """What a token of `Usage.media` costs more than one of text."""


def cost_of(rounds: list[Usage], names: Sequence[str], host: str, tenant: TenantSettings, now: float) -> float | None:
    """Dollars, or None if a price or all usage is unknown. `names` are the model's, as asked for and as answered."""
    known = [usage for usage in rounds if usage.input is not None or usage.stated_cost is not None]
    costs = [_cost(usage, names, host, tenant, now) for usage in known]
    return None if not costs or None in costs else sum(filter(None, costs)) / _MILLION


def token_prices(
    usage: Usage, names: Sequence[str], host: str, tenant: TenantSettings, now: float
) -> TokenPrices | None:
    """What a round paid for a token of input, from the cache and not."""
    if usage.input is None or not (rates := _rates(usage, names, host, tenant, now)[0]):
        return None
    uncached = usage.input - (usage.read or 0)
    paid = _uncached_cost(usage, rates) / uncached if uncached > 0 else rates.input
    return TokenPrices(cached=rates.read, uncached=round(paid, 6))


def _cost(usage: Usage, names: Sequence[str], host: str, tenant: TenantSettings, now: float) -> float | None:
    """What one round costs, in millionths of a dollar: by the config, else as the upstream says, else by the table."""
    rates, is_configured = _rates(usage, names, host, tenant, now)
    if usage.stated_cost is not None and (not is_configured or usage.input is None):
        return usage.stated_cost * _MILLION
    if not rates:
        return None
    reading = (usage.read or 0) * rates.read + _uncached_cost(usage, rates)
    media = sum(tokens * rates.surcharges.get(name, 0) for name, tokens in usage.media.items())
    return reading + (usage.output or 0) * rates.output + media + rates.request * 1000


def _uncached_cost(usage: Usage, rates: Rates) -> float:
    written, long = usage.written or 0, usage.written_long or 0
    plain = max(0, (usage.input or 0) - (usage.read or 0) - written)
    return plain * rates.input + max(0, written - long) * rates.write + long * rates.write_long


def _rates(
    usage: Usage, names: Sequence[str], host: str, tenant: TenantSettings, now: float
) -> tuple[Rates | None, bool]:
    """A round's rates, and whether they are the config's."""
    models = [usage.model] if usage.model else list(filter(None, names))
    for model in models:
        for pattern, price in tenant.prices.items():
            if fnmatchcase(model, pattern):
                read, write = (price.input if rate is None else rate for rate in (price.read, price.write))
                return Rates(-1, price.input, read=read, write=write, write_long=write, output=price.output), True
    # The model that answered is billed. Bedrock's answer leaves out the region, which has a price of its own.
    for model in models if models and f".{models[-1]}" in models[0] else reversed(models):
        if by_length := _published(model, host, int(now // _PRICE_PERIOD), usage.tier, usage.is_in_us):
            rates = next(each for each in reversed(by_length) if (usage.input or 0) > each.above)
            if usage.for_12_hours:
                rates = rates._replace(write_long=rates.input * _WRITE_FOR_12_HOURS)
            return rates, False
    return None, False


@lru_cache(maxsize=512)
def _published(model: str, host: str, period: int, service_tier: str, is_in_us: bool) -> Sequence[Rates]:
    """The library's rates for a model. It takes a tenth of a request's time to price one, so we multiply them."""
    import genai_prices  # A fifth of a second, which start-up should not wait for.

    moment = datetime.fromtimestamp(period * _PRICE_PERIOD, UTC)
    by_host: dict[str, Any] = {"provider_api_url": f"https://{host}"}
    context = {"service_tier": service_tier, "speed": service_tier} if service_tier else None
    bare = model.rpartition("/")[2]
    by_name = {"provider_id": known.lastgroup} if (known := _PROVIDER_BY_NAME.match(bare)) else {}
    for name, provider in ((model, by_host), (model, {}), (bare, by_name)):
        try:
            usage = genai_prices.Usage(input_tokens=1)
            found = genai_prices.calc_price(
                usage, name, genai_request_timestamp=moment, price_context=context, **provider
            ).model_price
        except (LookupError, ValueError):
            continue
        prices = vars(found)
        starts = {-1, *(tier.start for price in prices.values() for tier in getattr(price, "tiers", ()))}
        return [_tier(prices, start, _IN_US if is_in_us else 1) for start in sorted(starts)]
    return []


def _tier(prices: Mapping[str, Any], above: int, factor: float) -> Rates:
    def rate(name: str, otherwise: float = 0, unit: str = "mtok") -> float:
        if (price := prices.get(f"{name}_{unit}")) is None:
            return otherwise
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(price, "base", price)) * factor

    plain, output = rate("input"), rate("output")
    read, write = rate("cache_read", plain), rate("cache_write", plain)
    as_text = {"output_image": output, "output_audio": output, "input_audio": plain, "cache_audio_read": read}
    return Rates(
        above=above,
        input=plain,
        read=read,
        write=write,
        write_long=rate("cache_write_1h", write),
        output=output,
        request=rate("requests", unit="kcount"),
        surcharges={name: rate(name, usual) - usual for name, usual in as_text.items()},
    )
