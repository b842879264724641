"""Which results `prune = "auto"` may take away, and what it puts in their place."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from injectors.base import View
from injectors.calls import Call
from injectors.results import UNKNOWN_CALL, Result
from injectors.sections import Checks
from injectors.served import RECALL
from injectors.text import safe_name
from proxy.conversations.events import call_event
from proxy.dialects.parts import Part
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Addition
from proxy.planning.inputs import Inputs
from proxy.planning.pruning.recall import result_id

RECENT_STEPS = 8
"""The results of so many of the last steps stay."""
WORTH_PRUNING_CHARS = 400
_ARGUMENT_CHARS = 80
_UNREADABLE = "\ufffd"  # What a lone surrogate decodes to.
_ASKS_A_PERSON = re.compile(r"(?<![a-z])ask(?![a-z])|question|human|clarif|(?<!t)ask_?user|user_?input", re.I)


class Prunable(NamedTuple):
    part_index: PartIndex
    call: Call | None
    size: int


def prunable_results(inputs: Inputs, first_item: int, stubbed: Collection[bytes | None]) -> list[Prunable]:
    """The results from `first_item` on that have no stub, oldest first. Nothing earlier is looked at."""
    history = inputs.request.history
    found: list[Prunable] = []
    red_ages, following = _ages_of_red_checks(inputs.tracked.state.view), len(history.outlines)
    for age, turn in enumerate(history.turn_items_backwards()):
        if following <= first_item:
            break
        if age >= RECENT_STEPS and age not in red_ages:
            items = range(max(turn.stop, first_item), following)
            found += _prunable_answers(inputs, turn, items, stubbed)
        following = turn.start
    return sorted(found, key=lambda each: each.part_index)


def stub_for(result: Prunable, inputs: Inputs) -> Addition:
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
        if part.kind == "result" and part.size > WORTH_PRUNING_CHARS and part.chain not in stubbed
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
    """A result stays if a recall would alter it, if a person wrote it, or if it reports a failure or a refusal."""
    name = call.name if call else ""
    if result.value or _UNREADABLE in result.text or _ASKS_A_PERSON.search(name[:128]):
        return True
    read = Result(call or UNKNOWN_CALL, result.text, result.error_flag, inputs.settings, inputs.request.history.phrases)
    return read.outcome in ("failed", "declined", "unknown") or read.is_red
