"""`goal`: the app's goal, or else the user's own requests once they have scrolled far back."""

from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, UserSaid
from injectors.quoting import conceal, excerpt

_STEPS_BACK = 5
_STORED_CHARS = 600
_SHOWN_CHARS = 100
_APP_GOAL_CHARS = 600


class Request(Struct, array_like=True):
    text: str
    step: int


class Requests(Struct, omit_defaults=True):
    first: Request | None = None
    latest: Request | None = None
    first_is_done: bool = False


class Goal(Injector[Requests]):
    name = "goal"
    slice_type = Requests

    def observe(self, mine: Requests, event: Event, view: View) -> Requests:
        if isinstance(event, UserSaid):
            request = Request(excerpt(event.text, _STORED_CHARS), view.step)
            if mine.first is None and not view.partial:
                mine.first = request
            else:
                mine.latest = request
        if not mine.first_is_done and (plan := view.slices.get("todos")):
            mine.first_is_done = plan.finished
        return mine

    def render(self, mine: Requests, view: View) -> list[Line]:
        if view.facts.goal:
            return [Line(f"goal: {view.excerpt(view.facts.goal, _APP_GOAL_CHARS)}", Urgency.IMPORTANT)]
        shown = {"first_request": None if mine.first_is_done else mine.first, "latest_request": mine.latest}
        return [
            Line(f"{label}: {view.quote(request.text, _SHOWN_CHARS)}", quotes=True)
            for label, request in shown.items()
            if request and view.step - request.step > _STEPS_BACK
        ]

    def report(self, mine: Requests, view: View) -> dict[str, Any]:
        stated = view.facts.goal and conceal(view.facts.goal, view.secrets)
        return {"goal": stated or (mine.first and view.excerpt(mine.first.text, _STORED_CHARS))}
