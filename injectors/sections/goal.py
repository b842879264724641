"""`goal`: the app's goal, or else the user's newest request once it has scrolled far back."""

import re
from typing import Any

from msgspec import Struct, field

from injectors.base import Injector, Line, Urgency, View
from injectors.calls import Call
from injectors.events import Event, HistoryCompacted, ModelReplied, RequestEnded, UserSaid
from injectors.sections.todos.plan import Plan
from injectors.sections.todos.section import Todos
from injectors.text import Deferred, conceal, excerpt, says_something, short_digest

_STEPS_BACK = 5
_STORED_CHARS = 600
_APP_GOAL_CHARS = 600
_OPENING_CHARS = 90
_ENDING_CHARS = 70
_SCRUBBED_CHARS = 2000  # More than the ending, so that a secret which begins before it is still recognised.
_SENTENCE_START = re.compile(r"(?<=[.!?] )|(?<=[\u3002\uff01\uff1f])")
_THANKS = re.compile(r"thank|谢谢", re.I)
_GOES_ON = re.compile(r"continu|proceed|resume|next|go\b|carry|keep|do |yes|please|继续", re.I)
_ASKS_FOR_WORK = re.compile(
    r"\b(?:(?:can|could|would|will|shall|should) (?:you|u|we)|please|pls|let'?s)\b|请|帮|能否|能不能", re.I
)
_SEVERAL_SENTENCES = re.compile(r"[.!] |[\u3002\uff01]")


class UserRequest(Struct, array_like=True):
    text: Deferred[str]
    step: int
    ending: Deferred[str] = field(default_factory=lambda: Deferred(str))
    """Of a request that is too long to be quoted whole."""


class UserRequests(Struct, omit_defaults=True):
    first: UserRequest | None = None
    latest: UserRequest | None = None
    first_is_done: bool = False
    newest_is_spent: bool = False
    """The newest request is not worth quoting: a mere "yes", one already thanked for, or an answered question."""
    began_plan: UserRequest | None = None
    """The request that was the newest when the open plan was written."""
    plan: str = ""
    """A digest of that plan's first item."""
    is_answered: bool = False
    """The model's last turn made no call, and nobody has spoken since."""
    answered_before_compaction: bool = False
    """What the model does now comes from the summary, until the user speaks again."""


class Goal(Injector[UserRequests]):
    name = "goal"
    slice_type = UserRequests
    observed_events = (UserSaid, ModelReplied, Call, HistoryCompacted, RequestEnded)

    def observe(self, mine: UserRequests, event: Event, view: View) -> UserRequests:
        if isinstance(event, Call):
            mine.is_answered = False
            return mine
        if (plan := Todos.slice_in(view)) and plan.items:
            _follow_plan(mine, plan)
        if isinstance(event, UserSaid):
            _note_request(mine, event.text, view)
            mine.is_answered = mine.answered_before_compaction = False
        elif isinstance(event, ModelReplied):
            mine.is_answered = True
        elif isinstance(event, HistoryCompacted) and mine.is_answered:
            mine.answered_before_compaction = True
        return mine

    def render(self, mine: UserRequests, view: View) -> list[Line]:
        if view.facts.goal:
            return [Line(f"goal: {view.excerpt(view.facts.goal, _APP_GOAL_CHARS)}", Urgency.IMPORTANT)]
        newest = mine.latest or (None if mine.first_is_done else mine.first)
        is_over = mine.newest_is_spent or mine.answered_before_compaction
        if not newest or is_over or view.step - newest.step <= _STEPS_BACK:
            return []
        if not mine.latest:
            return [Line(f"first_request: {_quoted(newest, view)}", quotes=True)]
        lines = [Line(f"latest_request: {_quoted(newest, view)}", quotes=True)]
        if mine.began_plan and mine.began_plan != newest and self._plan_is_current(view):
            # Less urgent, so that it is never left standing without the newest.
            lines.insert(0, Line(f"plan_began_with: {_quoted(mine.began_plan, view)}", Urgency.DETAIL, quotes=True))
        return lines

    def _plan_is_current(self, view: View) -> bool:
        plan = Todos.slice_in(view)
        if not plan or not plan.is_under_way(view.step):
            return False
        return not plan.may_lag(view.step, self.options.stale_plan_after)

    def report(self, mine: UserRequests, view: View) -> dict[str, Any]:
        stated = view.facts.goal and conceal(view.facts.goal, view.secrets)
        return {"goal": stated or (mine.first and view.excerpt(mine.first.text.value, _STORED_CHARS))}


def _note_request(mine: UserRequests, text: str, view: View) -> None:
    newest, is_a_request = mine.latest or mine.first, says_something(text)
    if not newest and not view.partial:
        mine.first, mine.newest_is_spent = _request(text, view.step), not is_a_request
    elif is_a_request:
        mine.latest, mine.newest_is_spent = _request(text, view.step), False
    elif newest and (_is_a_question(newest) or (_THANKS.search(text) and not _GOES_ON.search(text))):
        mine.newest_is_spent = True


def _is_a_question(request: UserRequest) -> bool:
    """It asks for an answer, and not, as "can you …?" does, for work."""
    text = request.text.value
    asks = not request.ending.value and text.endswith(("?", "\uff1f"))
    return asks and not _SEVERAL_SENTENCES.search(text) and not _ASKS_FOR_WORK.search(text)


def _follow_plan(mine: UserRequests, plan: Plan) -> None:
    if plan.finished:
        mine.first_is_done, mine.began_plan, mine.plan = mine.first_is_done or mine.latest is None, None, ""
    elif (opening := short_digest(plan.items[0].content)) != mine.plan:
        mine.began_plan, mine.plan = mine.latest or mine.first, opening


def _request(text: str, step: int) -> UserRequest:
    opening = Deferred(lambda: excerpt(text, _STORED_CHARS))
    return UserRequest(opening, step, Deferred(lambda: _ending(text, opening.value)))


def _ending(text: str, opening: str) -> str:
    if len(opening) <= _OPENING_CHARS + _ENDING_CHARS:
        return ""
    ending = excerpt(text[-_SCRUBBED_CHARS:], 2 * _SCRUBBED_CHARS)[-_ENDING_CHARS:]
    sentence = _SENTENCE_START.search(ending, 0, len(ending) - 1)
    return ending[sentence.end() :] if sentence else ending.partition(" ")[2] or ending


def _quoted(request: UserRequest, view: View) -> str:
    if not request.ending.value:
        return view.quote(request.text.value, _OPENING_CHARS + _ENDING_CHARS)
    opening = view.excerpt(request.text.value, _OPENING_CHARS + _ENDING_CHARS - len(request.ending.value))
    return view.quote(f"{opening} {request.ending.value}", 2 * _STORED_CHARS)
