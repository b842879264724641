"""`tools`: calls and failures per tool, and how much of each limit is used."""

from collections import Counter
from typing import Any

from msgspec import Struct

from injectors.base import Alert, Injector, Line, Urgency, View, alert_line
from injectors.calls import Call, rule_key, rule_value
from injectors.events import Event
from injectors.options import StatusOptions
from injectors.results import Result
from injectors.text import counted, duration, remember, safe_name

DIGEST_CHARS = 8
"""Of a call's digest, in the identity of a limited call."""

_MAX_TOOLS = 2000
_MAX_NAME_CHARS = 256
_MAX_VALUES = 200  # Per limited tool.
_MAX_LIMITED_CALLS = 200  # How far back a rewind can go and still find what it discarded.
_MAX_SHOWN_VALUES = 8
_LINE_CHARS = 500
_RATE_WINDOW = 600
_MAX_RECENT = 50
_MAX_UNANSWERED = 3
_ID_CHARS = 12


class Tally(Struct, array_like=True):
    calls: int = 0
    failures: int = 0


class WatchedTool(Struct, omit_defaults=True):
    """Kept for a tool that has a limit, or whose recency is shown."""

    by_value: dict[str, int] = {}
    calls: dict[str, str] = {}
    """From each call's identity to the value that it counts against."""
    discarded: dict[str, str] = {}
    last_step: int = 0
    times: list[float] = []


class Tallies(Struct, omit_defaults=True):
    tools: dict[str, Tally] = {}
    watched: dict[str, WatchedTool] = {}


class Tools(Injector[Tallies]):
    name = "tools"
    slice_type = Tallies
    observed_events = (Call, Result)

    def observe(self, mine: Tallies, event: Event, view: View) -> Tallies:
        if isinstance(event, Call):
            name = event.name[:_MAX_NAME_CHARS]
            tally = mine.tools.get(name) or Tally()
            tally.calls += 1
            remember(mine.tools, name, tally, _MAX_TOOLS)
            options = self.options.tool(name)
            if options.limit or options.recency:
                self._watch(mine.watched.setdefault(name, WatchedTool()), event, view)
        elif isinstance(event, Result) and event.failed:
            mine.tools.get(event.call.name[:_MAX_NAME_CHARS], Tally()).failures += 1
        return mine

    def recover(self, mine: Tallies, abandoned: Tallies, view: View) -> Tallies:
        for name, theirs in abandoned.watched.items():
            watched = mine.watched.setdefault(name, WatchedTool())
            for identity, value in (theirs.discarded | theirs.calls).items():
                if identity not in watched.calls:
                    remember(watched.discarded, identity, value, _MAX_LIMITED_CALLS)
        return mine

    def render(self, mine: Tallies, view: View) -> list[Line]:
        lines = [Line(self._counts(mine, view), gist="")] if mine.tools else []
        for name, options in self.options.tools.items():
            watched = mine.watched.get(name, WatchedTool())
            if options.limit:
                lines += self._limits(name, options.limit, self.used(name, mine, view), watched, view)
            if options.recency and watched.last_step:
                lines.append(Line(f"last_call: {name} {_recency(watched, view)}", Urgency.DETAIL, gist=""))
        for tool, arguments in view.elsewhere.unanswered[-_MAX_UNANSWERED:]:
            call = f"{safe_name(tool)} {view.excerpt(arguments, 120)}"
            text = f"unknown: {call} was called in another run and no result came; check before you repeat it"
            lines.append(Line(text, Urgency.ALERT, quotes=True))
        return lines

    def report(self, mine: Tallies, view: View) -> dict[str, Any]:
        limits = [
            {"tool": name, "value": view.excerpt(value, 80) or None, "used": used, "allowed": limit}
            for name in self.options.tools
            if (limit := self.options.tool(name).limit)
            for value, used in self.used(name, mine, view).items()
        ]
        tools = {name: {"calls": tally.calls, "failures": tally.failures} for name, tally in mine.tools.items()}
        return {"tools": tools, "limits": limits}

    def _watch(self, watched: WatchedTool, call: Call, view: View) -> None:
        value = limited_value(call, self.options)
        alike = [each for each in watched.by_value if rule_key(each) == rule_key(value)]
        used = sum(map(watched.by_value.pop, alike)) + 1
        remember(watched.by_value, value, used, _MAX_VALUES)
        identity = f"{call.id[-_ID_CHARS:]}:{call.digest[:DIGEST_CHARS]}:{used}"
        remember(watched.calls, identity, value, _MAX_LIMITED_CALLS)
        watched.discarded.pop(identity, None)
        watched.last_step = view.step - 1
        watched.times = [] if view.seen_at is None else [*watched.times[1 - _MAX_RECENT :], round(view.seen_at, 1)]

    def used(self, name: str, mine: Tallies, view: View) -> Counter[str]:
        """By the value that they count against, the calls that count toward a tool's limit."""
        watched, elsewhere = mine.watched.get(name, WatchedTool()), view.elsewhere.limited.get(name, [])
        if self.options.tool(name).per:
            values = [*elsewhere, *Counter(watched.by_value).elements(), *watched.discarded.values()]
            shown = {rule_key(value): value for value in values}
            return Counter(shown[rule_key(value)] for value in values)
        own = mine.tools.get(name, Tally()).calls + len(watched.discarded)
        return +Counter({"": own + len(elsewhere)})

    def _limits(self, name: str, limit: int, used: Counter[str], watched: WatchedTool, view: View) -> list[Line]:
        lines, spent = [], []
        for value, number in list(used.items())[-_MAX_SHOWN_VALUES:]:
            subject = f"{name} for {view.quote(value, 80)}" if value else name
            discarded = list(map(rule_key, watched.discarded.values())).count(rule_key(value))
            note = f" ({discarded} in a discarded branch)" if discarded else ""
            text = f"limit: {subject} {'at least ' if view.partial else ''}{number} of {limit} used{note}"
            lines.append(Line(text, Urgency.IMPORTANT, quotes=bool(value)))
            if number >= limit:
                spent.append((number, value))
        if spent:
            per = self.options.tool(name).per
            advice = f"do not call it again for any {per} that has used {limit}" if per else "do not call it again"
            lines.append(alert_line(Alert("limit", name, max(spent)[0]), f"{name} has reached its limit; {advice}"))
        return lines

    @staticmethod
    def _counts(mine: Tallies, view: View) -> str:
        entries: list[str] = []
        room = _LINE_CHARS
        for name, tally in reversed(mine.tools.items()):
            entry = f"{safe_name(name)} {tally.calls}" + (f" ({tally.failures} failed)" if tally.failures else "")
            room -= len(entry) + 2
            if room < 0:
                entries.append(f"and {counted(len(mine.tools) - len(entries), 'other tool')}")
                break
            entries.append(entry)
        return f"tools{' (earlier calls unseen)' if view.partial else ''}: {', '.join(entries)}"


def limited_value(call: Call, options: StatusOptions) -> str:
    """What a call counts against: the value of its tool's `per`, or nothing."""
    per = options.tool(call.name).per
    return (rule_value(per, call) or "") if per else ""


def digest_in(identity: str) -> str:
    """The start of the call's digest."""
    return identity.rsplit(":", 2)[1]


def is_unique(identity: str) -> bool:
    """The call's id is too long to be a counter, so no other run has a call of this identity."""
    return identity.find(":") == _ID_CHARS


def _recency(watched: WatchedTool, view: View) -> str:
    text = f"{counted(view.step - watched.last_step, 'step')} ago"
    if watched.times:
        lately = sum(moment > view.now - _RATE_WINDOW for moment in watched.times)
        rate = f"{lately}{'+' if lately == _MAX_RECENT else ''} seen in the last {duration(_RATE_WINDOW)}"
        text += f" ({duration(max(0, view.now - watched.times[-1]))}), {rate}"
    return text
