"""`time`: now, how long the run has taken, and the deadline."""

import re
from datetime import datetime
from functools import lru_cache
from statistics import median
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from injectors.base import Alert, Injector, Line, Urgency, View, alert_line
from injectors.call_kinds import is_lookup
from injectors.events import Event, ModelReplied, ToolAnswered
from injectors.quoting import safe_name
from injectors.values import duration, iso_time, remember

_WORTH_SAYING_SECONDS = 60  # Every character is paid for, and no decision turns on a run being 20s old.
_SAMPLES = 7
_MAX_TOOLS = 32
# We see only the gap between two requests, which includes any wait for the user's approval. So only a lookup can be
# slow, and only when it takes several times its median, more than ever before, and less than a person's absence.
_SLOW_FACTOR = 5
_SLOW_SECONDS = 30
_ABSENCE_SECONDS = 300
_SLOW_MIN_SAMPLES = 3
_TAKES_ITS_TIME = re.compile(
    r"wait|poll|sleep|output|read|view", re.I
)  # It waits, or the user is asked about the file.
_LAST_STRETCH = 0.2  # Of the time that there was when the deadline was set.
_LAST_SECONDS = 120


class Timing(Struct, array_like=True):
    tool: str
    seconds: float
    usual: float | None
    """Set where this call was slow."""


class Timings(Struct, omit_defaults=True):
    last: Timing | None = None
    record: dict[str, list[float]] = {}


class Clock(Injector[Timings]):
    name = "time"
    slice_type = Timings
    observed_events = (ModelReplied, ToolAnswered)

    def observe(self, mine: Timings, event: Event, view: View) -> Timings:
        if isinstance(event, ModelReplied):
            mine.last = None
        elif isinstance(event, ToolAnswered) and event.seconds is not None and _can_be_slow(event):
            tool, seconds = safe_name(event.call.name), round(event.seconds, 1)
            record = mine.record.get(tool, [])
            slow = (
                len(record) >= _SLOW_MIN_SAMPLES
                and _SLOW_SECONDS <= seconds < _ABSENCE_SECONDS
                and seconds > max(_SLOW_FACTOR * median(record), *record)
            )
            mine.last = Timing(tool, seconds, median(record) if slow else None)
            remember(mine.record, tool, [*record[1 - _SAMPLES :], seconds], _MAX_TOOLS)
        return mine

    def render(self, mine: Timings, view: View) -> list[Line]:
        readings = [self._local(view.now)]
        if view.started_at is not None and view.now - view.started_at >= _WORTH_SAYING_SECONDS:
            readings.append(f"{duration(view.now - view.started_at)} since start")
        if view.replied_at is not None and view.now - view.replied_at >= _WORTH_SAYING_SECONDS:
            readings.append(f"{duration(view.now - view.replied_at)} since reply")
        lines = [Line(f"time: {', '.join(readings)}", gist="")]
        if mine.last and mine.last.usual is not None:
            usual = duration(mine.last.usual) if mine.last.usual >= 1 else "under 1s"
            advice = f"{mine.last.tool} came back after {duration(mine.last.seconds)}, and usually takes {usual}"
            lines.append(alert_line(Alert("slow", mine.last.tool), advice))
        return lines + self._deadline(view)

    def report(self, mine: Timings, view: View) -> dict[str, Any]:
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


def _can_be_slow(event: ToolAnswered) -> bool:
    name = event.call.name[:128]
    return event.outcome not in ("running", "declined") and is_lookup(name) and not _TAKES_ITS_TIME.search(name)
