"""`goal`: the app's goal, or else the user's newest request once it has scrolled far back."""

import re
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, UserSaid
from injectors.plan import Plan
from injectors.quoting import conceal, excerpt
from injectors.values import short_digest

_STEPS_BACK = 5
_STORED_CHARS = 600
_APP_GOAL_CHARS = 600
_OPENING_CHARS = 90
_ENDING_CHARS = 70
_SCRUBBED_CHARS = 2000  # Before the ending too, so that a secret which reaches into it is still recognised.
_SENTENCE_START = re.compile(r"(?<=[.!?] )|(?<=[\u3002\uff01\uff1f])")
# Words that only tell the model to go on, and the letter or number of a choice that it offered.
_ASSENT = re.compile(
    r"(?:\W*+(?:(?:y|yes|yep|yeah|yup|ok|okay|k|sure|please|pls|plz|thanks|thank you|continue|proceed|resume|next"
    r"|go (?:on|ahead|for it)|go|carry on|keep going|do (?:it|that|so)|(?:looks|sounds) good|lgtm|good|great|fine"
    r"|right|correct|agreed|approved|confirm(?:ed)?|and|then|now|s[i\u00ed]|oui|ja|sim|weiter|contin[u\u00fa][ae]r?z?"
    r"|да|продолжай(?:те)?|хорошо|네|계속(?:해\w{0,3})?|[a-d]|\d)\b"
    r"|请?继续吧?|好的?|是的?|可以|行|对|嗯|确认|谢谢|はい|続けて(?:ください)?|お願いします))++\W*",
    re.I,
)
_ASSENT_CHARS = 60
_QUESTION = re.compile(
    r"(?:\w+,? )?(?:wh(?:at|ich|y|ere|en|o)|how|is|are|was|were|do|does|did|has|have)\b[^.!]*\?", re.I
)


class Request(Struct, array_like=True):
    text: str
    step: int
    ending: str = ""
    """Of a request that is too long to be quoted whole."""


class Requests(Struct, omit_defaults=True):
    first: Request | None = None
    latest: Request | None = None
    first_is_done: bool = False
    newest_is_spent: bool = False
    """It said nothing, or was a question after which the user has agreed to something else."""
    began_plan: Request | None = None
    """The request that was the newest when the open plan was written."""
    plan: str = ""
    """A digest of that plan's first item."""


class Goal(Injector[Requests]):
    name = "goal"
    slice_type = Requests

    def observe(self, mine: Requests, event: Event, view: View) -> Requests:
        if (plan := view.slices.get("todos")) and plan.items:
            _follow(mine, plan)
        if isinstance(event, UserSaid):
            _hear(mine, event.text, view)
        return mine

    def render(self, mine: Requests, view: View) -> list[Line]:
        if view.facts.goal:
            return [Line(f"goal: {view.excerpt(view.facts.goal, _APP_GOAL_CHARS)}", Urgency.IMPORTANT)]
        newest = mine.latest or (None if mine.first_is_done else mine.first)
        if not newest or mine.newest_is_spent or view.step - newest.step <= _STEPS_BACK:
            return []
        if not mine.latest:
            return [Line(f"first_request: {_quoted(newest, view)}", quotes=True)]
        lines = [Line(f"latest_request: {_quoted(newest, view)}", quotes=True)]
        plan = view.slices.get("todos")
        if mine.began_plan and mine.began_plan != newest and plan and plan.is_under_way(view.step):
            # Less urgent, so that it is never left standing without the newest.
            lines.insert(0, Line(f"plan_began_with: {_quoted(mine.began_plan, view)}", Urgency.DETAIL, quotes=True))
        return lines

    def report(self, mine: Requests, view: View) -> dict[str, Any]:
        stated = view.facts.goal and conceal(view.facts.goal, view.secrets)
        return {"goal": stated or (mine.first and view.excerpt(mine.first.text, _STORED_CHARS))}


def says_something(text: str) -> bool:
    """The words are more than "yes" or "continue"."""
    return len(text) > _ASSENT_CHARS or not _ASSENT.fullmatch(text)


def _hear(mine: Requests, text: str, view: View) -> None:
    newest, is_a_request = mine.latest or mine.first, says_something(text)
    if not newest and not view.partial:
        mine.first, mine.newest_is_spent = _request(text, view.step), not is_a_request
    elif is_a_request:
        mine.latest, mine.newest_is_spent = _request(text, view.step), False
    elif newest and _is_a_question(newest):
        mine.newest_is_spent = True


def _is_a_question(request: Request) -> bool:
    """It asks for an answer, and not, as "can you …?" does, for work."""
    return not request.ending and bool(_QUESTION.fullmatch(request.text))


def _follow(mine: Requests, plan: Plan) -> None:
    if plan.finished:
        mine.first_is_done, mine.began_plan, mine.plan = mine.first_is_done or mine.latest is None, None, ""
    elif (opening := short_digest(plan.items[0].content)) != mine.plan:
        mine.began_plan, mine.plan = mine.latest or mine.first, opening


def _request(text: str, step: int) -> Request:
    opening = excerpt(text, _STORED_CHARS)
    if len(opening) <= _OPENING_CHARS + _ENDING_CHARS:
        return Request(opening, step)
    ending = excerpt(text[-_SCRUBBED_CHARS:], 2 * _SCRUBBED_CHARS)[-_ENDING_CHARS:]
    sentence = _SENTENCE_START.search(ending, 0, len(ending) - 1)
    return Request(opening, step, ending[sentence.end() :] if sentence else ending.partition(" ")[2] or ending)


def _quoted(request: Request, view: View) -> str:
    if not request.ending:
        return view.quote(request.text, _OPENING_CHARS + _ENDING_CHARS)
    opening = view.excerpt(request.text, _OPENING_CHARS + _ENDING_CHARS - len(request.ending))
    return view.quote(f"{opening} {request.ending}", 2 * _STORED_CHARS)
