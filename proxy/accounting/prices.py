"""Money, from the tenant's prices or from the table that genai-prices ships. Nothing is fetched."""

from collections.abc import Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage

_PRICE_PERIOD = 1800  # Some providers charge less at certain hours, on half-hour bounds.
_FIELDS = ("input_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok", "output_mtok", "requests_kcount")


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


def cost_of(rounds: list[Usage], names: Sequence[str], host: str, tenant: TenantSettings, now: float) -> float | None:
    """Dollars, or None if the price or the usage is unknown. `names` are the model's, as asked for and as answered."""
    known = [usage for usage in rounds if usage.input is not None]
    tiers = next(filter(None, (_rates(name, host, tenant, now) for name in names if name)), None) if known else None
    if not tiers:
        return None
    return sum(_millionths(usage, tiers) for usage in known) / 1e6


def _millionths(usage: Usage, tiers: Sequence[Rates]) -> float:
    """What one round costs, in millionths of a dollar."""
    tokens, read, written, long = usage.input or 0, usage.read or 0, usage.written or 0, usage.written_long or 0
    rates = next(tier for tier in reversed(tiers) if tokens > tier.above)
    reading = max(0, tokens - read - written) * rates.input + read * rates.read
    writing = max(0, written - long) * rates.write + long * rates.write_long
    return reading + writing + (usage.output or 0) * rates.output + rates.request * 1000


def _rates(model: str, host: str, tenant: TenantSettings, now: float) -> Sequence[Rates]:
    for pattern, price in tenant.prices.items():
        if fnmatchcase(model, pattern):
            read, write = (price.input if rate is None else rate for rate in (price.read, price.write))
            return [Rates(above=-1, input=price.input, read=read, write=write, write_long=write, output=price.output)]
    return _published(model, host, int(now // _PRICE_PERIOD))


@lru_cache(maxsize=512)
def _published(model: str, host: str, period: int) -> Sequence[Rates]:
    """The library's rates for a model. It takes a tenth of a request's time to price one, so we multiply them."""
    import genai_prices  # A fifth of a second, which start-up should not wait for.

    moment = datetime.fromtimestamp(period * _PRICE_PERIOD, UTC)
    by_host: dict[str, Any] = {"provider_api_url": f"https://{host}"}
    for name, provider in ((model, by_host), (model, {}), (model.rpartition("/")[2], {})):
        try:
            usage = genai_prices.Usage(input_tokens=1)
            found = genai_prices.calc_price(usage, name, genai_request_timestamp=moment, **provider).model_price
        except (LookupError, ValueError):
            continue
        prices = [vars(found).get(field) for field in _FIELDS]
        starts = {-1, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
        return [_tier(prices, start) for start in sorted(starts)]
    return []


def _tier(prices: list[Any], above: int) -> Rates:
    def rate(price: Any, otherwise: float) -> float:
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return otherwise if price is None else float(reached[-1] if reached else getattr(price, "base", price))

    plain, output, request = (rate(prices[at], 0) for at in (0, 4, 5))
    write = rate(prices[2], plain)
    read, long = rate(prices[1], plain), rate(prices[3], write)
    return Rates(above=above, input=plain, read=read, write=write, write_long=long, output=output, request=request)
