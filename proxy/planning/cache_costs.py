"""What a change in the middle of a history would cost, as far as the thread's last answered request tells."""

from collections.abc import Sequence

from proxy.accounting.misses import CHARS_PER_TOKEN, last_answered
from proxy.dialects.usage import Usage
from proxy.ledger.records import Attempt, RequestStats, Shape, TokenPrices
from proxy.planning.inputs import Inputs
from proxy.planning.policy import Policy
from proxy.planning.recall import characters_spared
from proxy.planning.rewrite import Located
from proxy.planning.stub_tally import NO_STUBS, StubTally

_USUAL_PRICES = TokenPrices(cached=0.1, uncached=1.25)


def is_cold(inputs: Inputs, policy: Policy, shape: Shape) -> bool:
    """The cache does not hold this history as it would be without new stubs."""
    if (retried := inputs.lineage.retry_of) and retried.attempt.prunes:
        return True
    if not (before := last_answered(inputs.lineage)) or not before.outcome:
        return False
    old, profile, rounds = before.attempt.shape, policy.profile, before.outcome.stats.usage
    if (old.model, old.tools) != (shape.model, shape.tools):
        return True
    if old.system != shape.system and _system_changes_count(before.attempt, rounds):
        return True
    if profile.needs_markers and not shape.marked and not any(usage.read or usage.written for usage in rounds):
        return True
    return inputs.now - before.outcome.at > (old.lifetime or profile.cache_seconds)


def _system_changes_count(before: Attempt, rounds: list[Usage]) -> bool:
    """A provider may keep a line that always changes out of its cache, and then we would void it with every step."""
    if not (before.carrying and before.carrying.system_changed):
        return True
    read = rounds[0].read if rounds else None
    return not before.prunes and read is not None and read * 2 < (rounds[0].input or 0)


def voided_characters(
    inputs: Inputs, policy: Policy, shape: Shape, located: Sequence[Located], tally: StubTally, item: int
) -> int:
    """About how much of the cache a change in this item would void."""
    history = inputs.request.history
    # A cache that is written in entries may have none left that ends in the middle of the history.
    start = 0 if shape.marked or policy.evidence.cache_writes else item
    end = history.last_turn.start if history.last_turn else len(history.items)
    if start:
        located = [each for each in located if each[0].item >= start]
        tally = NO_STUBS.then(located, history)
    size = sum(map(len, history.items.spliced(start, end))) - characters_spared(located, tally, has_stubs=True)
    # Images and signatures take far more bytes than tokens.
    rounds = _last_stats(inputs).usage
    return min(size, rounds[-1].input * CHARS_PER_TOKEN) if rounds and rounds[-1].input else size


def token_prices(inputs: Inputs) -> TokenPrices:
    prices = _last_stats(inputs).prices
    return prices if prices and prices.uncached else _USUAL_PRICES


def _last_stats(inputs: Inputs) -> RequestStats:
    before = last_answered(inputs.lineage)
    return before.outcome.stats if before and before.outcome else RequestStats()
