"""`goal`: the app's goal, and the user's open request and prohibitions where the model may have lost sight of them."""

import re
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.calls import Call
from injectors.events import Event, HistoryCompacted, ModelReplied, UserSaid
from injectors.results import Result
from injectors.sections.prohibitions import RULE_CHARS, STEPS_BACK, Prohibition, after_words
from injectors.sections.todos.section import Todos
from injectors.text import Deferred, conceal, excerpt, says_something

_REQUEST_STEPS = 10  # After a compaction a request is quoted once, and for this long no later block withdraws it.
_NAMED_RULE_STEPS = 3
_STORED_CHARS = 600
_QUOTED_CHARS = 240
_MAX_OPEN = 3
_MAX_SHOWN_RULES = 5
_SUBMITS_A_PLAN = re.compile(r"exit_?plan_?mode", re.I)
_GOES_ON = re.compile(
    r"(?:please,? )?(?:continue|keep (?:going|working)|carry on|go on|proceed|resume)"
    r"(?: (?:working|on|with|the|your|task|work))*(?:[.!\n]|$| (?:until|(?:from )?where|whatever|if)\b)",
    re.I,
)


class UserRequest(Struct, array_like=True):
    text: Deferred[str]
    step: int


class UserRequests(Struct, omit_defaults=True):
    first: UserRequest | None = None
    open: list[UserRequest] = []
    """Since the model last answered. A later one may be an aside or a change of course, so all are quoted or none."""
    prohibitions: list[Prohibition] = []
    is_answered: bool = False
    """The model's last turn made no call, and nobody has spoken since."""
    makes_calls: bool = False
    """A model that writes its calls as text seems to answer on every turn."""
    compacted_at: int = 0


class Goal(Injector[UserRequests]):
    name = "goal"
    slice_type = UserRequests
    observed_events = (UserSaid, ModelReplied, Call, Result, HistoryCompacted)

    def observe(self, mine: UserRequests, event: Event, view: View) -> UserRequests:
        if isinstance(event, Call):
            mine.is_answered, mine.makes_calls = False, True
        elif isinstance(event, Result):
            if mine.open and _SUBMITS_A_PLAN.fullmatch(event.call.name) and not (event.failed or event.is_declined):
                mine.open = []  # The approved plan is the task now.
            if mine.prohibitions:
                mine.prohibitions = [rule for rule in mine.prohibitions if rule.stands_after(event, view.step)]
        else:
            if mine.is_answered and (mine.makes_calls or not isinstance(event, ModelReplied)):
                mine.open, mine.prohibitions = [], [rule for rule in mine.prohibitions if rule.outlasts_request]
            mine.is_answered = isinstance(event, ModelReplied)
            if isinstance(event, UserSaid):
                _note_words(mine, event.text, view)
            elif isinstance(event, HistoryCompacted):
                mine.compacted_at = view.step
        return mine

    def render(self, mine: UserRequests, view: View) -> list[Line]:
        rules = self._rules(mine, view)
        if view.facts.goal:
            return [Line(f"goal: {view.excerpt(view.facts.goal, _STORED_CHARS)}", Urgency.IMPORTANT), *rules]
        if not self._request_is_due(mine, view):
            return rules
        labels = ["earlier"] * (len(mine.open) - 1) + ["latest"]
        if mine.open[0] == mine.first:
            labels[0] = "first"
        quotes = [view.quote(request.text.value, _QUOTED_CHARS) for request in mine.open]
        # One line, so that the size cap never leaves an aside standing without its task.
        requests = "; ".join(f"{label}_request: {quote}" for label, quote in zip(labels, quotes, strict=True))
        return [Line(requests, quotes=True), *rules]

    def _request_is_due(self, mine: UserRequests, view: View) -> bool:
        if not 0 < len(mine.open) <= _MAX_OPEN:
            return False
        said_at, plan = mine.open[-1].step, Todos.slice_in(view)
        if plan and plan.finished and plan.updated_step > said_at:
            return False
        if self.options.whole_bar:
            return said_at < mine.compacted_at or view.step - said_at > STEPS_BACK
        if said_at >= mine.compacted_at or view.step - mine.compacted_at >= (_REQUEST_STEPS if view.replaces else 1):
            return False
        # Some clients keep the user's messages through a compaction.
        kept = {excerpt(event.text, _STORED_CHARS) for event in view.recent_events() if isinstance(event, UserSaid)}
        return not kept.issuperset(request.text.value for request in mine.open)

    def _rules(self, mine: UserRequests, view: View) -> list[Line]:
        lines = []
        for rule in mine.prohibitions:
            is_hidden = rule.step < mine.compacted_at
            is_touched = rule.touched_at == view.step and (is_hidden or view.step - rule.step > STEPS_BACK)
            # A name tells when its rule applies. Nothing foretells a push, so once hidden such a rule stays in view.
            is_pinned = is_hidden and (not rule.names or view.step - mine.compacted_at < _NAMED_RULE_STEPS)
            if is_touched or is_pinned or self.options.whole_bar:
                lines.append(Line(f"user_rule: {view.quote(rule.text, RULE_CHARS)}", quotes=True, pointed=is_touched))
        return lines if self.options.whole_bar else sorted(lines, key=lambda line: line.pointed)[-_MAX_SHOWN_RULES:]

    def report(self, mine: UserRequests, view: View) -> dict[str, Any]:
        stated = view.facts.goal and conceal(view.facts.goal, view.secrets)
        return {"goal": stated or (mine.first and view.excerpt(mine.first.text.value, _STORED_CHARS))}


def _note_words(mine: UserRequests, text: str, view: View) -> None:
    request = UserRequest(Deferred(lambda: excerpt(text, _STORED_CHARS)), view.step)
    if not mine.first and not view.partial:
        mine.first = request
    if says_something(text) and not (view.step > 1 and _GOES_ON.match(text)):
        mine.open = [*mine.open[-_MAX_OPEN:], request]
    mine.prohibitions = after_words(mine.prohibitions, text, view.step)
