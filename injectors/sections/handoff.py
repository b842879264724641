"""`handoff`: what the earlier steps of a chain were asked, found and answered."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.block import fit
from injectors.options import HandoffForm
from injectors.text import Abridged, abridge, as_text, counted, excerpt, kept_answer, safe_name

MAX_ANCESTORS = 32
_RESULT_CHARS = {"summary": 160, "structured": 500}
_SUMMARY_GOAL_CHARS = 200
_GOAL_CHARS = 600
_ERROR = re.compile(r"  step \d+ error: \S+")


class Ancestor(Struct, omit_defaults=True):
    """One step of a chain, in the admin API's shapes, and already cleared of secrets."""

    id: str
    goal: str | None = None
    slots: dict[str, dict[str, Any]] = {}
    todos: list[dict[str, Any]] = []
    errors: list[dict[str, Any]] = []
    answer: str | None = None


class Ancestors(Struct, omit_defaults=True):
    chain: list[Ancestor] = []


class Handoff(Injector[Ancestors]):
    name = "handoff"
    slice_type = Ancestors
    observed_events = ()

    def render(self, mine: Ancestors, view: View) -> list[Line]:
        texts = handoff_lines(mine.chain, self.options.handoff, self.options.max_handoff_chars)
        return [Line(text, quotes=True, plain=_without_message(text)) for text in texts]


def _without_message(text: str) -> str | None:
    """An error's line without the tool's words. None for any other line."""
    error = _ERROR.match(text)
    return error and f"{error[0]} failed"


def handoff_result(step: Ancestor, form: HandoffForm, limit: int) -> str | None:
    return step.answer and _abridged(step.answer, form, limit).text


def handoff_lines(chain: Sequence[Ancestor], form: HandoffForm, budget: int) -> list[str]:
    if not chain:
        return []
    lines = [Line(f"handoff: from {counted(len(chain), 'earlier step')}", Urgency.CONSTRAINT)]
    if chain[0].goal:
        goal = _quote(chain[0].goal, min(budget // 3, _SUMMARY_GOAL_CHARS if form == "summary" else _GOAL_CHARS))
        lines.append(Line(f"  original_input: {goal}", Urgency.ALERT))
    if slots := {name: slot for step in chain for name, slot in step.slots.items()}:
        lines.append(Line(f"  slots: {_slots(slots, budget // 3)}", Urgency.ALERT))
    answers = {number: step.answer for number, step in enumerate(chain, 1) if step.answer}
    lengths = {number: len(_result(answer, form, budget)) for number, answer in answers.items()}
    taken = sum(len(line.text) + 1 for line in lines) + len(answers) * len("  step 10 result: \n")
    shares = _shares(lengths, budget - taken - budget // 5)
    for number, step in enumerate(chain, 1):
        lines += _step_lines(number, step, form)
        if number in answers:
            lines.append(
                Line(f"  step {number} result: {_result(answers[number], form, shares[number])}", Urgency.IMPORTANT)
            )
    return fit(lines, budget, cuts=False)


def _step_lines(number: int, step: Ancestor, form: HandoffForm) -> list[Line]:
    label, lines = f"  step {number}", []
    if number > 1 and step.goal and form != "summary":
        lines.append(Line(f"{label} task: {_quote(step.goal, 120)}", Urgency.DETAIL))
    lines += _plan_lines(label, step, form)
    for error in step.errors:
        cause = " ".join(filter(None, [error["class"], _quote(error["message"], 160)]))
        lines.append(Line(f"{label} error: {error['tool']} -> {cause}", Urgency.IMPORTANT))
    return lines


def _abridged(answer: str, form: HandoffForm, limit: int) -> Abridged:
    """JSON is data that the next step needs, so outside a summary only the budget caps it."""
    whole = abridge(answer, limit)
    return whole if whole.is_json and form != "summary" else abridge(answer, min(limit, _RESULT_CHARS.get(form, limit)))


def _result(answer: str, form: HandoffForm, room: int) -> str:
    """As it is shown, in `room` characters if that can be: escapes and the note of what is left out take some too."""
    limit = room
    while True:
        short = _abridged(answer, form, limit)
        shown = _as_json(short) if short.is_json else as_text([short.text])[1:-1]
        if len(shown) <= room or limit <= 2:
            return shown
        limit = max(2, min(limit - 1, len(short.text) * room // len(shown)))


def _as_json(short: Abridged) -> str:
    return short.text + (f" (left out: {short.left_out})" if short.left_out else "")


def _shares(lengths: dict[int, int], room: int) -> dict[int, int]:
    """Short answers stay whole, and the long ones divide what is left."""
    shares: dict[int, int] = {}
    for number in sorted(lengths, key=lengths.__getitem__):
        shares[number] = max(40, min(lengths[number], room // (len(lengths) - len(shares))))
        room -= shares[number]
    return shares


def _plan_lines(label: str, step: Ancestor, form: HandoffForm) -> list[Line]:
    if form == "summary":
        done = sum(item["status"] == "completed" for item in step.todos)
        return [Line(f"{label} plan: {done} of {len(step.todos)} done")] if step.todos else []
    lines = []
    for item in step.todos:
        note = item.get("result") or item.get("reason")
        outcome = f" -> {_quote(note, 200)}" if note else ""
        lines.append(Line(f"{label} todo: [{item['status']}] {_quote(item['content'], 120)}{outcome}"))
    return lines


def _slots(slots: dict[str, dict[str, Any]], room: int) -> str:
    shown = []
    for name, slot in slots.items():
        if len(text := _slot(name, slot)) <= room:
            shown.append(text)
            room -= len(text) + 2
    return ", ".join([*shown, *([f"{len(slots) - len(shown)} left out"] if len(shown) < len(slots) else [])])


def _slot(name: str, slot: dict[str, Any]) -> str:
    value = "is set" if slot.get("secret") else f"= {_quote(as_text(slot['value']), 120)}"
    return f"{safe_name(name)} {value}" + (" (lookup failed)" if slot.get("lookup_failed") else "")


def _quote(text: str, limit: int) -> str:
    short = abridge(kept_answer(text, len(text) + limit, ()), limit)
    if short.is_json:
        return _as_json(short)
    return '"' + excerpt(short.text, limit).replace('"', '\\"') + '"'
