"""`time`: the clock just after a pause, a change of date or a long stretch, and the deadline."""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from injectors.base import Alert, Injector, Line, Urgency, View, alert_line
from injectors.events import Event, RequestEnded, UserSaid
from injectors.sections.timing import in_opening
from injectors.text import duration, iso_time

_WORTH_SAYING_SECONDS = 60  # A shorter time costs tokens and changes no decision.
_PAUSE_SECONDS = 30 * 60
_LATER_PAUSE_SECONDS = 4 * 60 * 60  # In a long session with a person, a shorter one is the rule.
_LONG_RUN_SECONDS = 60 * 60
_FORMAT = "%Y-%m-%d %H:%M:%S %Z"
_LAST_STRETCH = 0.2  # Of the time that there was when the deadline was set.
_LAST_SECONDS = 120


class Clock(Struct, omit_defaults=True):
    staged_at: int = 0
    """The step at which the run became long."""
    alone_since: float | None = None
    """When the user last spoke, if that was after the opening. An hour with a person at hand is no long run."""
    date: str = ""
    """Empty on the day that the run began."""
    dated_at: int = 0


class Time(Injector[Clock]):
    name = "time"
    slice_type = Clock
    observed_events = (UserSaid, RequestEnded)

    def observe(self, mine: Clock, event: Event, view: View) -> Clock:
        if isinstance(event, UserSaid):
            mine.alone_since = None if in_opening(view.step) else view.seen_at or view.now
            return mine
        if not mine.staged_at and _since(mine.alone_since or view.started_at, view) >= _LONG_RUN_SECONDS:
            mine.staged_at = view.step
        today = str(self._local(view.now).date())
        if today != (mine.date or str(self._local(view.started_at or view.replied_at or view.now).date())):
            mine.date, mine.dated_at = today, view.step
        return mine

    def render(self, mine: Clock, view: View) -> list[Line]:
        age, pause = _since(view.started_at, view), _since(view.replied_at, view)
        news = [mine.date] if mine.dated_at == view.step else []
        if pause >= (_PAUSE_SECONDS if in_opening(view.step) or self.options.whole_bar else _LATER_PAUSE_SECONDS):
            news.append(f"pause before step {view.step}")
        if not (news or mine.staged_at == view.step or view.facts.deadline is not None or self.options.whole_bar):
            return []
        readings = [self._local(view.now).strftime(_FORMAT)]
        if age >= _WORTH_SAYING_SECONDS:
            readings.append(f"{duration(age)} since start")
        if pause >= (_WORTH_SAYING_SECONDS if self.options.whole_bar else _PAUSE_SECONDS):
            readings.append(f"{duration(pause)} since reply")
        is_routine = not news and view.facts.deadline is None
        return [Line(f"time: {', '.join(readings)}", gist=" ".join(news), routine=is_routine), *self._deadline(view)]

    def report(self, mine: Clock, view: View) -> dict[str, Any]:
        return {"started_at": iso_time(view.started_at), "deadline": iso_time(view.facts.deadline)}

    def _deadline(self, view: View) -> list[Line]:
        if (deadline := view.facts.deadline) is None:
            return []
        left, stated = deadline - view.now, f"deadline: {self._local(deadline):{_FORMAT}}"
        allowed = deadline - view.facts.written_at.get("deadline", view.now)
        if left > max(_LAST_STRETCH * allowed, _LAST_SECONDS):
            return [Line(f"{stated}, {duration(left)} left; do the essential work first", Urgency.IMPORTANT, stated)]
        if left > 0:
            reading, advice = f"{duration(left)} left", "the deadline is near; start nothing long, and wrap up"
        else:
            reading, advice = f"passed {duration(-left)} ago", "the deadline has passed; report what you have now"
        return [Line(f"{stated}, {reading}", Urgency.IMPORTANT, stated), alert_line(Alert("deadline"), advice)]

    def _local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, ZoneInfo(self.options.timezone))


def _since(moment: float | None, view: View) -> float:
    return 0 if moment is None else view.now - moment
