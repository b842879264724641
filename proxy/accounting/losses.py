"""What misses lost, what blocks cost, and what repair and pruning saved. In dollars, each is an estimate.

Each has the counters `KIND:WHAT`, `KIND_tokens:WHAT` and, where the request had a price, `KIND_nanodollars:WHAT`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

from proxy.ledger.records import RequestStats, TokenPrices

NANO = 1_000_000_000  # Money is summed in whole billionths of a dollar, so that the order of summing changes nothing.
SAVINGS = ("repair", "prune")
_UNITS = ("", "_tokens", "_nanodollars")


class Amount(TypedDict):
    requests: int
    tokens: int
    usd: float | None


class Loss(Amount):
    cure: str | None
    cures: dict[str, Amount]
    note: NotRequired[str | None]
    """Where its cure belongs, or why none is offered."""
    conversations: NotRequired[str | None]
    """The path of the list of those that had it."""


class Estimates(TypedDict):
    blocks: Amount
    saved: dict[str, Amount]


def estimate_counts(stats: RequestStats) -> dict[str, int]:
    counts: dict[str, int] = {}
    for kind, what, tokens, millionths in _amounts(stats) if stats.usage else ():
        if tokens > 0:
            counts |= {f"{kind}:{what}": 1, f"{kind}_tokens:{what}": tokens}
            if stats.prices:
                counts[f"{kind}_nanodollars:{what}"] = round(max(0, millionths) * NANO / 1e6)
    return counts


def _amounts(stats: RequestStats) -> Iterator[tuple[str, str, int, float]]:
    """The kind, the what, the tokens and the millionths of a dollar of each."""
    prices, first, rounds = stats.prices or TokenPrices(0, 0), stats.usage[0], len(stats.usage)
    surcharge = prices.uncached - prices.cached
    # What a token of the earlier history cost. Later rounds read all of the first from the cache, if there is one.
    later = prices.uncached if first.read is None else prices.cached
    old = prices.cached if first.read and first.read * 2 >= (first.input or 0) else prices.uncached
    if miss := stats.miss:
        yield "lost", f"{miss.cause}:{miss.cure}", miss.tokens, miss.tokens * surcharge
    fresh, kept = stats.block_tokens, stats.kept_block_tokens
    cost = fresh * prices.uncached + kept * old + (fresh + kept) * later * (rounds - 1)
    yield "added", "blocks", (fresh + kept) * rounds, cost
    # Had nothing been pruned, the request would not have missed, and would have read those tokens.
    spared = prices.cached if miss and miss.cause == "pruned" else old
    for means, tokens in stats.saved.items():
        yield "saved", means, tokens, tokens * (spared if means == "prune" else surcharge)


def losses(counts: Mapping[str, int]) -> dict[str, Loss]:
    """By cause, the largest first. `cures` splits it by the line of config that would have avoided it."""
    by_cause: dict[str, Counter[str]] = {}
    cures: dict[str, dict[str, Amount]] = {}
    names = [name.removeprefix("lost:") for name in counts if name.startswith("lost:")]
    for what in sorted(names, key=lambda each: -counts.get(f"lost_tokens:{each}", 0)):
        cause, _, cure = what.partition(":")
        by_cause.setdefault(cause, Counter()).update(units := _units(counts, "lost", what))
        if cure:
            cures.setdefault(cause, {})[cure] = _figures(units)
    return {
        cause: {**_figures(units), "cure": next(iter(cures.get(cause, ())), None), "cures": cures.get(cause, {})}
        for cause, units in sorted(by_cause.items(), key=lambda each: -each[1]["_tokens"])
    }


def estimates(counts: Mapping[str, int]) -> Estimates:
    saved = {means: _figures(_units(counts, "saved", means)) for means in SAVINGS}
    return {"blocks": _figures(_units(counts, "added", "blocks")), "saved": saved}


def _units(counts: Mapping[str, int], kind: str, what: str) -> dict[str, int]:
    return {unit: counts[name] for unit in _UNITS if (name := f"{kind}{unit}:{what}") in counts}


def _figures(units: Mapping[str, int]) -> Amount:
    is_priced = "_nanodollars" in units or not units
    usd = units.get("_nanodollars", 0) / NANO if is_priced else None
    return {"requests": units.get("", 0), "tokens": units.get("_tokens", 0), "usd": usd}
