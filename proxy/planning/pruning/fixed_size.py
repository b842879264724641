"""`prune` as a table: past a given size, old results become stubs that cannot be recalled."""

from itertools import islice

from injectors.calls import Call
from injectors.results import Result
from injectors.text import excerpt
from proxy.accounting.counts import CHARS_PER_TOKEN
from proxy.config.tenant import Pruning, TenantSettings
from proxy.conversations.parents import Parent
from proxy.dialects.parts import Part
from proxy.history.history import History, PartIndex, Turn
from proxy.ledger.kept import Kept
from proxy.ledger.records import Addition
from proxy.planning.pruning.auto import WORTH_PRUNING_CHARS
from proxy.planning.pruning.recall import result_at

_FAILURE_OPEN_STEPS = 9  # A failure stays for as long as the `errors` section can show it.


def stubs(history: History, kept: Kept, parent: Parent | None, settings: TenantSettings) -> list[Addition]:
    """The stubs to add: none, or a large batch, since every batch costs the cache from its first stub on."""
    pruning = settings.prune
    if not isinstance(pruning, Pruning) or _input_tokens(history, parent) < pruning.after_tokens:
        return []
    recent = list(islice(history.turns_backwards(), max(pruning.keep_steps, _FAILURE_OPEN_STEPS)))
    if len(recent) < pruning.keep_steps:
        return []
    old = _long_results_before(recent[pruning.keep_steps - 1], history, kept)
    if not _is_a_batch(old, history, pruning):
        return []
    prunable = {
        each: result
        for each in old
        if (result := result_at(history, each))
        if not (each.item > recent[-1].start and _has_failed(result, settings))
    }
    if not _is_a_batch(list(prunable), history, pruning):
        return []
    return [_stub(history, each, result) for each, result in prunable.items()]


def _input_tokens(history: History, parent: Parent | None) -> int:
    usage = parent.entry.outcome.stats.usage if parent and parent.entry.outcome else []
    return (usage[-1].input if usage else None) or sum(map(len, history.items.spliced())) // CHARS_PER_TOKEN


def _long_results_before(turn: Turn, history: History, kept: Kept) -> list[PartIndex]:
    """The results that have no stub yet, oldest first."""
    done = {addition.anchor.chain for addition in kept.additions if addition.kind == "stub"}
    return [
        each
        for each in history.indexes_of("result")
        if each.item <= turn.start and (part := history.part(each)).size > WORTH_PRUNING_CHARS
        if part.takes_text and part.chain not in done
    ]


def _has_failed(result: Part, settings: TenantSettings) -> bool:
    """The result is a failure by any tool's patterns, since it does not say whose it is."""
    calls = (Call("", name, {}, "") for name in ("", *settings.tools))
    return any(Result(call, result.text, result.error_flag, settings).failed for call in calls)


def _is_a_batch(results: list[PartIndex], history: History, pruning: Pruning) -> bool:
    characters = sum(history.part(each).size for each in results)
    return characters // CHARS_PER_TOKEN >= (pruning.batch_tokens or pruning.after_tokens // 2)


def _stub(history: History, part_index: PartIndex, result: Part) -> Addition:
    others = " and an image or other attachment" if result.value else ""
    size = history.part(part_index).size
    text = f"[old result removed: {size} characters{others}, beginning: {excerpt(result.text, 60)}]"
    return Addition("stub", history.anchor(part_index), text)
