"""When `prune = "auto"` prunes: once carrying old results has cost what writing the cache again would.

Nobody knows how long a conversation will go on. Waiting so long bounds the loss if it ends right after a batch. Each
attempt records where the sum stands, so a request weighs only the results that have just grown old.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from proxy.accounting.misses import CHARS_PER_TOKEN, last_answered
from proxy.dialects.usage import Usage
from proxy.history.history import History
from proxy.ledger.records import Addition, Attempt, Carrying, RequestStats, Shape, TokenPrices
from proxy.planning.inputs import Inputs
from proxy.planning.policy import Policy
from proxy.planning.pruning.prunable import RECENT_STEPS, Prunable, prunable_results, stub_for
from proxy.planning.pruning.recall import NO_STUBS, StubTally, characters_spared, live_recalls
from proxy.planning.rewrite import Located

_STUB_CHARS = 140
_USUAL_PRICES = TokenPrices(cached=0.1, uncached=1.25)


class Pruned(NamedTuple):
    stubs: list[Addition]
    carrying: Carrying | None = None


class _OldRecalls(NamedTuple):
    """Results whose recalled copies have all grown old."""

    stubs: list[Addition]
    """A second stub for each, which ends those copies."""
    size: int
    first_item: int


def carried_so_far(inputs: Inputs) -> Carrying | None:
    source = inputs.lineage.parent.entry if inputs.lineage.parent else inputs.lineage.retry_of
    return source.attempt.carrying if source else None


def prune_at_break_even(
    inputs: Inputs, policy: Policy, shape: Shape, located: Sequence[Located], tally: StubTally
) -> Pruned:
    """The stubs to add: none, or one for every old result."""
    history, none_waiting = inputs.request.history, Carrying(system_changed=_has_system_changed(inputs, shape))
    last_recent = next(islice(history.turn_items_backwards(), RECENT_STEPS - 1, None), None)
    if not last_recent or not (last_old := history.end_of(last_recent.start - 1)):
        return Pruned([], none_waiting)
    none_waiting = replace(none_waiting, weighed=history.anchor(last_old))
    earlier, next_item = _resumed(carried_so_far(inputs), history)
    stubbed = tally.by_result
    grown_old = prunable_results(inputs, next_item, stubbed)
    recalls = _old_recalls(located, stubbed, last_recent.start)
    carrying = _one_request_later(earlier, none_waiting, grown_old, recalls.size, history)
    first = carrying.first and history.find(carrying.first)
    if not first and not recalls.stubs:
        return Pruned([], none_waiting)
    if earlier and not _is_cold(inputs, policy, shape):
        first_item = min(first.item, recalls.first_item) if first else recalls.first_item
        voided = _voided_characters(inputs, policy, shape, located, tally, first_item)
        if not _has_paid_for(carrying, voided - carrying.waiting - recalls.size, _token_prices(inputs)):
            return Pruned([], carrying)
    old = prunable_results(inputs, first.item, stubbed) if first and first.item < next_item else grown_old
    return Pruned([*(stub_for(each, inputs) for each in old), *recalls.stubs], none_waiting)


def _has_system_changed(inputs: Inputs, shape: Shape) -> bool:
    before = last_answered(inputs.lineage)
    return before is not None and before.attempt.shape.system != shape.system


def _has_paid_for(carrying: Carrying, rewritten: int, prices: TokenPrices) -> bool:
    return carrying.paid * prices.cached >= rewritten * (prices.uncached - prices.cached)


def _one_request_later(
    earlier: Carrying | None, none_waiting: Carrying, grown_old: list[Prunable], recalled: int, history: History
) -> Carrying:
    """The sums after this request. A result that has just grown old has been paid for `RECENT_STEPS` times."""
    before = earlier or none_waiting
    added = sum(each.size - _STUB_CHARS for each in grown_old)
    return replace(
        none_waiting,
        first=before.first or next((history.anchor(each.part_index) for each in grown_old), None),
        waiting=before.waiting + added,
        paid=before.paid + before.waiting + added * RECENT_STEPS + recalled,
    )


def _resumed(carrying: Carrying | None, history: History) -> tuple[Carrying | None, int]:
    """The sum so far, and the first item that it leaves out. No sum for a history that is new to the cache."""
    if not carrying or not carrying.weighed:
        return carrying, 0
    last = history.find(carrying.weighed)
    return (carrying, last.item + 1) if last else (None, 0)


def _old_recalls(located: Sequence[Located], stubbed: Mapping[bytes, Addition], first_recent: int) -> _OldRecalls:
    copies = [(located[index][0].item, each) for index, recalls in live_recalls(located).items() for each in recalls]
    in_use = {each.result.chain for item, each in copies if item >= first_recent}
    old = [(item, each) for item, each in copies if each.result.chain in stubbed and each.result.chain not in in_use]
    return _OldRecalls(
        stubs=[stubbed[chain] for chain in dict.fromkeys(each.result.chain for _, each in old)],
        size=sum(each.end - each.start for _, each in old),
        first_item=min((item for item, _ in old), default=first_recent),
    )


def _is_cold(inputs: Inputs, policy: Policy, shape: Shape) -> bool:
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
    """Whether a changed system prompt means a cold cache. Some providers cache around a line that always changes."""
    if not (before.carrying and before.carrying.system_changed):
        return True
    read = rounds[0].read if rounds else None
    return not before.prunes and read is not None and read * 2 < (rounds[0].input or 0)


def _voided_characters(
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


def _token_prices(inputs: Inputs) -> TokenPrices:
    prices = _last_stats(inputs).prices
    return prices if prices and prices.uncached else _USUAL_PRICES


def _last_stats(inputs: Inputs) -> RequestStats:
    before = last_answered(inputs.lineage)
    return before.outcome.stats if before and before.outcome else RequestStats()
