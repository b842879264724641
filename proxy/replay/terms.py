"""The cache and the prices that a request is simulated with: its model's, unless the user says otherwise."""

from dataclasses import dataclass
from typing import NamedTuple

from proxy.accounting.prices import cost_of
from proxy.admission.routes import route_of
from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage
from proxy.providers.profiles import BUILT_IN
from proxy.replay.steps import Step
from proxy.wire.slices import as_string

USUAL_READ_PRICE, USUAL_WRITE_PRICE = 0.1, 1.25


class CacheTerms(NamedTuple):
    kind: str
    seconds: float = 300
    minimum: int = 0


class Prices(NamedTuple):
    read: float
    write: float
    write_long: float
    """These three are relative to plain input."""
    usd: float | None
    """For one token of plain input."""

    def bill(self, usage: Usage) -> float:
        """In tokens of plain input. Where writes are not reported, all that is not read is written."""
        tokens, read, long = usage.input or 0, usage.read or 0, usage.written_long or 0
        written = tokens - read if usage.written is None else usage.written
        return read * self.read + (written - long) * self.write + long * self.write_long + tokens - read - written


def model_of(step: Step) -> str:
    return as_string(step.fields.get("model")) or route_of("POST", step.path.partition("?")[0], False).model


@dataclass(frozen=True, slots=True)
class Terms:
    tenant: TenantSettings
    cache: str | None = None
    read_price: float | None = None
    write_price: float | None = None

    def cache_for(self, step: Step, shows_markers: bool) -> CacheTerms:
        """A list of messages does not show where the app's markers were, so it is taken to have placed them well."""
        dialect = route_of("POST", step.path.partition("?")[0], False).dialect
        if not (profile := self.tenant.profile(model_of(step), dialect.name)):
            return CacheTerms(self.cache or "prefix")
        if self.cache:
            return CacheTerms(self.cache, profile.cache_seconds)
        if profile.needs_markers:
            kind = "markers" if shows_markers else "prefix"
        else:
            kind = "end" if BUILT_IN["gpt-5.6"].models.search(model_of(step)) else "prefix"
        return CacheTerms(kind, profile.cache_seconds, profile.min_cached_tokens)

    def prices(self, model: str, tokens: int, now: float) -> Prices:
        """Some models cost more above a number of tokens, or at certain hours."""
        tokens = max(1, tokens)
        kinds = (
            Usage(tokens),
            Usage(tokens, read=tokens),
            Usage(tokens, written=tokens),
            Usage(tokens, written=tokens, written_long=tokens),
        )
        usd, *others = (cost_of([usage], [model], "", self.tenant, now) for usage in kinds)
        if usd:
            read, write, long = (round((each or 0) / usd, 6) for each in others)
        else:
            read, write, long = USUAL_READ_PRICE, USUAL_WRITE_PRICE, USUAL_WRITE_PRICE
        if self.write_price is not None:
            write = long = self.write_price
        return Prices(read if self.read_price is None else self.read_price, write, long, usd and usd / tokens)
