"""What goes into a request besides its fresh block.

Invariant: the next request gets back exactly what went with the reply that the client kept.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

from injectors.options import ToolOptions
from injectors.quoting import excerpt, safe_name
from injectors.verdict import judge
from proxy.config.tenant import Pruning, TenantSettings
from proxy.conversations.parents import Parent
from proxy.conversations.tracking import Tracking
from proxy.history.history import History, PartIndex
from proxy.ledger.ledger import Kept
from proxy.ledger.records import Addition
from proxy.planning.policy import Policy

CHARS_PER_TOKEN = 4
_WORTH_PRUNING_CHARS = 400
_FAILURE_OPEN_STEPS = 9  # As long as the `errors` section can still show it.


def left_by(parent: Parent, policy: Policy, history: History) -> Iterator[Addition]:
    """What the parent attempt added, and this request has to carry."""
    _, attempt, outcome = parent.entry
    hidden = outcome.hidden if outcome and parent.turn else None
    is_kept = attempt.keeps_block or policy.mode == "append" or policy.binds
    if attempt.block and is_kept and not (hidden and hidden.moved_block):
        yield attempt.block
    if not (hidden and outcome and parent.turn):
        return
    anchor = history.anchor(PartIndex(parent.turn.end, len(history.outlines[parent.turn.end].parts) - 1))
    if parent.turn.fingerprint.digest != outcome.reply_digest:
        yield Addition("before_turn", anchor, hidden.rounds)
        return
    yield Addition("turn", anchor, _joined(hidden.rounds, hidden.last))
    if hidden.results != "[]":
        yield Addition("results", anchor, hidden.results)


def stamps(tracking: Tracking, history: History, settings: TenantSettings) -> Iterator[Addition]:
    if settings.timestamps:
        moment = datetime.fromtimestamp(tracking.seen_at, ZoneInfo(settings.timezone))
        for arrival in tracking.arrivals:
            yield Addition("prefix", history.anchor(arrival.part_index), f"[{moment:%Y-%m-%d %H:%M:%S}] ")
    for arrival in tracking.arrivals if settings.number_calls and not tracking.state.view.partial else ():
        if arrival.number:
            text = f"\n[{safe_name(arrival.tool)} call #{arrival.number}]"
            yield Addition("suffix", history.anchor(arrival.part_index), text)


def stubs(history: History, kept: Kept, parent: Parent | None, settings: TenantSettings) -> list[Addition]:
    """Nothing, or a large batch: every batch costs the cache from its first stub on."""
    pruning = settings.prune
    usage = parent.entry.outcome.stats.usage if parent and parent.entry.outcome else []
    tokens = (usage[-1].input if usage else None) or sum(map(len, history.items.spliced())) // CHARS_PER_TOKEN
    if not pruning or tokens < pruning.after_tokens:
        return []
    recent = list(islice(history.turns_backwards(), max(pruning.keep_steps, _FAILURE_OPEN_STEPS)))
    if len(recent) < pruning.keep_steps:
        return []
    done = {addition.anchor.chain for addition in kept.additions if addition.kind == "stub"}
    old = [
        (part_index, part.size)
        for part_index in history.indexes_backwards(history.end_of(recent[pruning.keep_steps - 1].start))
        if (part := history.part(part_index)).kind == "result" and part.size > _WORTH_PRUNING_CHARS
        if part.takes_text and part.chain not in done
    ]
    if not _is_a_batch(sum(size for _, size in old), pruning):
        return []
    batch, saved = [], 0
    for part_index, size in reversed(old):
        # A result that the client wrote as a user's text is not found here, and stays.
        results = (part for part in history.unrefined(part_index.item).parts if part.kind == "result")
        result = next((part for part in results if part.content_index == history.part(part_index).content_index), None)
        if result and not (part_index.item > recent[-1].start and _has_failed(result.text, result.is_error, settings)):
            text = f"[old result removed: {size} characters, beginning: {excerpt(result.text, 60)}]"
            batch.append(Addition("stub", history.anchor(part_index), text))
            saved += size
    return batch if _is_a_batch(saved, pruning) else []


def _has_failed(text: str, is_error: bool | None, settings: TenantSettings) -> bool:
    """By any tool's patterns, since the result does not say whose it is."""
    return any(judge(text, is_error, options).failed for options in (ToolOptions(), *settings.tools.values()))


def _is_a_batch(characters: int, pruning: Pruning) -> bool:
    return characters // CHARS_PER_TOKEN >= (pruning.batch_tokens or pruning.after_tokens // 2)


def _joined(first: str, second: str) -> str:
    return "[" + ",".join(filter(None, [first[1:-1], second[1:-1]])) + "]"
