"""`time`: the clock after a pause, a change of date or a long run, and the deadline."""

from datetime import datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from injectors.base import Alert, Injector, Line, Nothing, Urgency, View, alert_line
from injectors.text import duration, iso_time

_WORTH_SAYING_SECONDS = 60  # A shorter time costs tokens and changes no decision.
_PAUSE_SECONDS = 10 * 60
_LONG_RUN_SECONDS = 30 * 60
_DATE_CHARS = len("2027-01-15")
_LAST_STRETCH = 0.2  # Of the time that there was when the deadline was set.
_LAST_SECONDS = 120


class Time(Injector[Nothing]):
    name = "time"
    slice_type = Nothing
    observed_events = ()

    def render(self, mine: Nothing, view: View) -> list[Line]:
        age = 0 if view.started_at is None else view.now - view.started_at
        pause = 0 if view.replied_at is None else view.now - view.replied_at
        now, began = self._local(view.now), view.started_at or view.replied_at or view.now
        today = now[:_DATE_CHARS]
        news = [today] if today != self._local(began)[:_DATE_CHARS] else []
        if pause >= _PAUSE_SECONDS:
            news.append(f"pause before step {view.step}")
        if not (news or age >= _LONG_RUN_SECONDS or view.facts.deadline is not None or self.options.whole_bar):
            return []
        readings = [now]
        if age >= _WORTH_SAYING_SECONDS:
            readings.append(f"{duration(age)} since start")
        if pause >= (_WORTH_SAYING_SECONDS if self.options.whole_bar else _PAUSE_SECONDS):
            readings.append(f"{duration(pause)} since reply")
        is_routine = not news and view.facts.deadline is None
        return [Line(f"time: {', '.join(readings)}", gist=" ".join(news), routine=is_routine), *self._deadline(view)]

    def report(self, mine: Nothing, view: View) -> dict[str, Any]:
        return {"started_at": iso_time(view.started_at), "deadline": iso_time(view.facts.deadline)}

    def _deadline(self, view: View) -> list[Line]:
        if (deadline := view.facts.deadline) is None:
            return []
        left, stated = deadline - view.now, f"deadline: {self._local(deadline)}"
        allowed = deadline - view.facts.written_at.get("deadline", view.now)
        if left > max(_LAST_STRETCH * allowed, _LAST_SECONDS):
            return [Line(f"{stated}, {duration(left)} left; do the essential work first", Urgency.IMPORTANT, stated)]
        if left > 0:
            reading, advice = f"{duration(left)} left", "the deadline is near; start nothing long, and wrap up"
        else:
            reading, advice = f"passed {duration(-left)} ago", "the deadline has passed; report what you have now"
        return [Line(f"{stated}, {reading}", Urgency.IMPORTANT, stated), alert_line(Alert("deadline"), advice)]

    def _local(self, moment: float) -> str:
        return _reading(int(moment), self.options.timezone)


@lru_cache(maxsize=16)
def _reading(second: int, zone: str) -> str:
    return datetime.fromtimestamp(second, ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S %Z")
