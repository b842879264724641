"""`handoff`: what the earlier steps of a chain were asked, found and answered."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.block import fit
from injectors.options import HandoffForm
from injectors.quoting import excerpt, safe_name
from injectors.values import as_text, counted

MAX_ANCESTORS = 32
_RESULT_CHARS = {"summary": 160, "structured": 500}
_SUMMARY_GOAL_CHARS = 200
_GOAL_CHARS = 600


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

    def render(self, mine: Ancestors, view: View) -> list[Line]:
        texts = handoff_lines(mine.chain, self.options.handoff, self.options.max_handoff_chars)
        return [Line(text, quotes=True) for text in texts]


def result_of(step: Ancestor, form: HandoffForm, limit: int) -> str | None:
    limit = min(limit, _RESULT_CHARS.get(form, limit))
    return step.answer and (step.answer if len(step.answer) <= limit else step.answer[: limit - 1] + "…")


def handoff_lines(chain: Sequence[Ancestor], form: HandoffForm, budget: int) -> list[str]:
    if not chain:
        return []
    lines = [Line(f"handoff: from {counted(len(chain), 'earlier step')}", Urgency.CONSTRAINT)]
    if chain[0].goal:
        goal = _quote(chain[0].goal, _SUMMARY_GOAL_CHARS if form == "summary" else _GOAL_CHARS)
        lines.append(Line(f"  original_input: {goal}", Urgency.ALERT))
    slots = {name: slot for step in chain for name, slot in step.slots.items()}
    if slots:
        values = ", ".join(_slot(name, slot) for name, slot in slots.items())
        lines.append(Line(f"  slots: {values}", Urgency.ALERT))
    answers = {number: len(step.answer) for number, step in enumerate(chain, 1) if step.answer}
    shares = _shares(answers, budget - sum(len(line.text) + 1 for line in lines) - budget // 5)
    for number, step in enumerate(chain, 1):
        label = f"  step {number}"
        if number > 1 and step.goal and form != "summary":
            lines.append(Line(f"{label} task: {_quote(step.goal, 120)}", Urgency.DETAIL))
        lines += _plan_lines(label, step, form)
        for error in step.errors:
            cause = " ".join(filter(None, [error["class"], _quote(error["message"], 160)]))
            lines.append(Line(f"{label} error: {error['tool']} -> {cause}", Urgency.IMPORTANT))
        if number in shares and (result := result_of(step, form, shares[number])):
            lines.append(Line(f"{label} result: {as_text([result])[1:-1]}", Urgency.IMPORTANT))
    return fit(lines, budget)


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


def _slot(name: str, slot: dict[str, Any]) -> str:
    value = "is set" if slot.get("secret") else f"= {_quote(as_text(slot['value']), 120)}"
    return f"{safe_name(name)} {value}" + (" (lookup failed)" if slot.get("lookup_failed") else "")


def _quote(text: str, limit: int) -> str:
    return '"' + excerpt(text, limit).replace('"', '\\"') + '"'
