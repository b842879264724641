"""When old results become stubs, and which.

Under `prune = "auto"` they go once carrying them has cost what writing the cache again would. Nobody knows how long a
conversation will go on, and waiting so long bounds the loss if it ends right after a batch. A table gives thresholds
instead. Each attempt records where the sum stands, so a request weighs only the results that have just grown old.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from injectors.base import View
from injectors.calls import Call
from injectors.results import UNKNOWN_CALL, Result
from injectors.sections import Checks
from injectors.served import RECALL
from injectors.text import safe_name
from proxy.accounting.counts import CHARS_PER_TOKEN
from proxy.accounting.misses import last_answered
from proxy.config.tenant import Pruning
from proxy.conversations.events import call_event
from proxy.dialects import MESSAGES
from proxy.dialects.parts import Part
from proxy.dialects.usage import Usage
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Addition, Attempt, Carrying, RequestStats, Shape, TokenPrices
from proxy.planning.policy import Inputs, Policy
from proxy.planning.pruning.recall import NO_STUBS, StubTally, characters_spared, live_recalls, result_id
from proxy.planning.rewrite import Located

_STUB_CHARS = 140
_USUAL_PRICES = TokenPrices(cached=0.1, uncached=1.25)
_AUTO = Pruning(after_tokens=1)
"""Only its `keep_steps` applies."""
_WORTH_PRUNING_CHARS = 400
_ARGUMENT_CHARS = 80
_UNREADABLE = "\ufffd"  # What a lone surrogate decodes to.


class Prunable(NamedTuple):
    part_index: PartIndex
    call: Call | None
    size: int


class Pruned(NamedTuple):
    stubs: list[Addition]
    carrying: Carrying | None = None
    idle_because: str = ""
    """Why `prune` can do nothing for this request, as `X-Agentbar-Result` gives it."""


class _OldRecalls(NamedTuple):
    """Results whose recalled copies have all grown old."""

    stubs: list[Addition]
    """A second stub for each, which ends those copies."""
    size: int
    first_item: int


def prune(
    inputs: Inputs, policy: Policy, shape: Shape, located: Sequence[Located], tally: StubTally, *, can_recall: bool
) -> Pruned:
    """The stubs to add: none, or one for every old result."""
    request = inputs.request
    if not inputs.settings.prune or not policy.edits:
        return Pruned([])
    if (resumed := inputs.resumed) and not resumed.attempt.prunes:
        return Pruned([], resumed.attempt.carrying)
    # A summary could not recall what it leaves out.
    if inputs.degraded or request.summarises:
        return Pruned([], _carried_so_far(inputs))
    if not can_recall or request.server_history:
        return Pruned([], idle_because="prune_no_recall")
    if not policy.binds:
        return _batch(inputs, policy, shape, located, tally)
    if request.dialect is not MESSAGES:  # A gateway may keep the thinking, and put it back.
        return Pruned([], idle_because="prune_signed")
    carrying = Carrying(system_changed=_has_system_changed(inputs, shape))
    if _user_begins_a_turn(request.history) and _is_cold(inputs, policy, shape):
        stubs = _batch(inputs, policy, shape, located, tally).stubs
        if stubs and (turn := request.history.last_turn) and (end := request.history.end_of(turn.end)):
            # Stubs void the thinking after them, and the provider lets thinking go only from the start on.
            return Pruned([*stubs, Addition("no_thinking", request.history.anchor(end), "")], carrying)
    return Pruned([], carrying, "" if tally.by_result else "prune_waits")


def _carried_so_far(inputs: Inputs) -> Carrying | None:
    source = inputs.lineage.parent.entry if inputs.lineage.parent else inputs.lineage.retry_of
    return source.attempt.carrying if source else None


def _user_begins_a_turn(history: History) -> bool:
    """Between a call and its result, the provider needs the thinking that led to the call."""
    since = history.outlines[history.last_turn.end + 1 :] if history.last_turn else []
    kinds = {part.kind for outline in since if outline.role == "user" for part in outline.parts}
    return bool(kinds) and "result" not in kinds


def _table(inputs: Inputs) -> Pruning:
    return inputs.settings.prune if isinstance(inputs.settings.prune, Pruning) else _AUTO


def _batch(inputs: Inputs, policy: Policy, shape: Shape, located: Sequence[Located], tally: StubTally) -> Pruned:
    history, table = inputs.request.history, _table(inputs)
    none_waiting = Carrying(system_changed=_has_system_changed(inputs, shape))
    last_recent = next(islice(history.turn_items_backwards(), table.keep_steps - 1, None), None)
    if not last_recent or not (last_old := history.end_of(last_recent.start - 1)):
        return Pruned([], none_waiting)
    none_waiting = replace(none_waiting, weighed=history.anchor(last_old))
    earlier, next_item = _resumed(_carried_so_far(inputs), history)
    stubbed = tally.by_result
    grown_old = _prunable_results(inputs, next_item, stubbed)
    recalls = _old_recalls(located, tally, last_recent.start)
    carrying = _one_request_later(earlier, none_waiting, grown_old, recalls.size, inputs)
    first = carrying.first and history.find(carrying.first)
    if not first and not recalls.stubs:
        return Pruned([], none_waiting)
    if table is not _AUTO:
        if not _is_past(table, carrying.waiting + recalls.size, inputs, located, tally):
            return Pruned([], carrying)
    elif earlier and not _is_cold(inputs, policy, shape):
        first_item = min(first.item, recalls.first_item) if first else recalls.first_item
        voided = _voided_characters(inputs, policy, shape, located, tally, first_item)
        if not _has_paid_for(carrying, voided - carrying.waiting - recalls.size, _token_prices(inputs)):
            return Pruned([], carrying)
    old = _prunable_results(inputs, first.item, stubbed) if first and first.item < next_item else grown_old
    stubs = [*(_stub_for(each, inputs) for each in old), *recalls.stubs]
    # By the sum, stats tell a batch that has paid for itself from one that a threshold asked for.
    return Pruned(stubs, none_waiting if table is _AUTO else None)


def _is_past(table: Pruning, waiting: int, inputs: Inputs, located: Sequence[Located], tally: StubTally) -> bool:
    if waiting // CHARS_PER_TOKEN < (table.batch_tokens or table.after_tokens // 2):
        return False
    usage = _last_usage(inputs)
    tokens = usage.input or 0
    if not _counts_whole_prompt(usage):
        size = sum(map(len, inputs.request.history.items.spliced())) - characters_spared(located, tally, has_stubs=True)
        tokens = max(tokens, size // CHARS_PER_TOKEN)
    return tokens >= table.after_tokens


def _has_system_changed(inputs: Inputs, shape: Shape) -> bool:
    before = last_answered(inputs.lineage)
    return before is not None and before.attempt.shape.system != shape.system


def _has_paid_for(carrying: Carrying, rewritten: int, prices: TokenPrices) -> bool:
    return carrying.paid * prices.cached >= rewritten * (prices.uncached - prices.cached)


def _one_request_later(
    earlier: Carrying | None, none_waiting: Carrying, grown_old: list[Prunable], recalled: int, inputs: Inputs
) -> Carrying:
    """The sums after this request. A result that has just grown old has been paid for `keep_steps` times."""
    before, history, table = earlier or none_waiting, inputs.request.history, _table(inputs)
    stub = _STUB_CHARS if table is _AUTO else 0  # `batch_tokens` is of the results, whatever takes their place.
    added = sum(each.size - stub for each in grown_old)
    return replace(
        none_waiting,
        first=before.first or next((history.anchor(each.part_index) for each in grown_old), None),
        waiting=before.waiting + added,
        paid=before.paid + before.waiting + added * table.keep_steps + recalled,
    )


def _resumed(carrying: Carrying | None, history: History) -> tuple[Carrying | None, int]:
    """The sum so far, and the first item that it leaves out. No sum for a history that is new to the cache."""
    if not carrying or not carrying.weighed:
        return carrying, 0
    last = history.find(carrying.weighed)
    return (carrying, last.item + 1) if last else (None, 0)


def _old_recalls(located: Sequence[Located], tally: StubTally, first_recent: int) -> _OldRecalls:
    live, stubbed = live_recalls(located, tally), tally.by_result
    copies = [(located[index][0].item, each) for index, recalls in live.items() for each in recalls]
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
    usage = _last_usage(inputs)
    return min(size, (usage.input or 0) * CHARS_PER_TOKEN) if _counts_whole_prompt(usage) else size


def _last_usage(inputs: Inputs) -> Usage:
    return next(reversed(_last_stats(inputs).usage), Usage())


def _counts_whole_prompt(usage: Usage) -> bool:
    """Some servers report only the tokens that they computed. One that shows its cache's share has counted that too."""
    return 0 < (usage.read or 0) <= (usage.input or 0)


def _token_prices(inputs: Inputs) -> TokenPrices:
    prices = _last_stats(inputs).prices
    return prices if prices and prices.uncached else _USUAL_PRICES


def _last_stats(inputs: Inputs) -> RequestStats:
    before = last_answered(inputs.lineage)
    return before.outcome.stats if before and before.outcome else RequestStats()


def _prunable_results(inputs: Inputs, first_item: int, stubbed: Collection[bytes | None]) -> list[Prunable]:
    """The results from `first_item` on that have no stub, oldest first. Nothing earlier is looked at."""
    history = inputs.request.history
    found: list[Prunable] = []
    red_ages, following = _ages_of_red_checks(inputs.tracked.state.view), len(history.outlines)
    for age, turn in enumerate(history.turn_items_backwards()):
        if following <= first_item:
            break
        if age >= _table(inputs).keep_steps and age not in red_ages:
            items = range(max(turn.stop, first_item), following)
            found += _prunable_answers(inputs, turn, items, stubbed)
        following = turn.start
    return sorted(found, key=lambda each: each.part_index)


def _stub_for(result: Prunable, inputs: Inputs) -> Addition:
    """The stub names the call and quotes nothing of the result, since stubs are stored."""
    history, call = inputs.request.history, result.call
    anchor, source = history.anchor(result.part_index), ""
    if call:
        arguments = inputs.tracked.state.view.excerpt(call.brief(2 * _ARGUMENT_CHARS), _ARGUMENT_CHARS)
        source = f" from {safe_name(call.name)} {arguments}"
    text = f'[pruned: {result.size} characters{source}; {RECALL} {{"id":"{result_id(anchor.chain)}"}} returns them]'
    return Addition("stub", anchor, text, recallable=True)


def _ages_of_red_checks(view: View) -> set[int]:
    """How many turns ago each check ran that is still red. A pipe can hide that from the result's own verdict."""
    checks = Checks.slice_in(view)
    runs = checks.runs if checks else []
    return {view.step - 1 - run.step for run in runs if run.outcome == "failed"}


def _prunable_answers(
    inputs: Inputs, turn: range, items: range, stubbed: Collection[bytes | None]
) -> Iterator[Prunable]:
    history = inputs.request.history
    long = {
        (item, part.content_index): PartIndex(item, number)
        for item in items
        for number, part in enumerate(history.outlines[item].parts)
        if part.kind == "result" and part.size > _WORTH_PRUNING_CHARS and part.chain not in stubbed
        if part.takes_text and not part.has_user_words
    }
    for item, result, call in _with_their_calls(history, turn, items) if long else ():
        if (part_index := long.get((item, result.content_index))) and not _must_stay(result, call, inputs):
            yield Prunable(part_index, call, len(result.text))


def _with_their_calls(history: History, turn: range, items: range) -> Iterator[tuple[int, Part, Call | None]]:
    """The results as the client sent them. Calls that share an id are answered in their order."""
    calls: dict[str, list[Part]] = {}
    for item in turn:
        for part in history.unrefined(item).parts:
            if part.kind == "call":
                calls.setdefault(part.pairing_id, []).append(part)
    for item in items:
        for part in history.unrefined(item).parts:
            if part.kind == "result":
                waiting = calls.get(part.pairing_id)
                yield item, part, call_event(waiting.pop(0)) if waiting else None


def _must_stay(result: Part, call: Call | None, inputs: Inputs) -> bool:
    """A result stays if a recall would alter it, or if it holds instructions, a failure or a person's words."""
    if result.value or _UNREADABLE in result.text or (call and call.tool.asks_a_person):
        return True
    read = Result(call or UNKNOWN_CALL, result.text, result.error_flag, inputs.settings, inputs.request.history.phrases)
    return read.tool_options.keep or read.instructs or read.failed or read.is_declined or read.is_red
