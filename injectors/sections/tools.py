"""`tools`: calls and failures per tool, and what is left of each limit."""

from collections import Counter
from functools import partial
from typing import Any

from msgspec import Struct

from injectors.base import Alert, Injector, Line, Urgency, View
from injectors.block import COUNTS
from injectors.calls import Call, rule_key, rule_value
from injectors.events import Event, ModelReplied, UserSaid
from injectors.options import StatusOptions, ToolOptions
from injectors.results import Result
from injectors.sections.done_items import DoneItems, named_in
from injectors.text import Deferred, as_text, counted, duration, remember, safe_name

DIGEST_CHARS = 8
"""Of a call's digest, in the identity of a limited call."""

_MAX_TOOLS = 2000
_MAX_NAME_CHARS = 256
_MAX_VALUES = 200  # Per limited tool. The store has the counts of the rest.
_MAX_LIMITED_CALLS = 200  # How far back a rewind can go and still find what it discarded.
_MAX_SHOWN_VALUES = 8
_GLANCE_CALLS = 6  # A model counts this many by itself, and any idle block costs a small one tasks.
_FEW_LEFT = 5  # With more calls than this left, one fewer is no news.
_LINE_CHARS = 70
_WHOLE_LINE_CHARS = 500
_ARGUMENT_CHARS = 1000
_RATE_WINDOW = 600
_MAX_RECENT = 50
_MAX_UNANSWERED = 3
_MAX_DECLINED = 10
_ID_CHARS = 12
_NO_VALUES: Deferred[list[str]] = Deferred.known([])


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
    named: Deferred[list[str]] = _NO_VALUES
    """The values that have come up again since the model's last turn."""
    declined: int = 0
    """The calls that never ran, and so do not count."""


class Tallies(Struct, omit_defaults=True):
    tools: dict[str, Tally] = {}
    watched: dict[str, WatchedTool] = {}
    """By the key under `tools`."""
    declined: list[tuple[str, int]] = []
    """The latest calls that the client did not run: each one's tool and step."""

    @property
    def may_have_forgotten(self) -> bool:
        return any(len(each.by_value) >= _MAX_VALUES for each in self.watched.values())


class Tools(Injector[Tallies]):
    name = "tools"
    slice_type = Tallies

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        has_values = any(tool.per for tool in options.tools.values())
        self.observed_events = (Call, Result, ModelReplied, UserSaid) if has_values else (Call, Result)

    @classmethod
    def calls_in(cls, view: View) -> int:
        return sum(tally.calls for tally in (cls.slice_in(view) or Tallies()).tools.values())

    def observe(self, mine: Tallies, event: Event, view: View) -> Tallies:
        if isinstance(event, Call):
            name = event.name[:_MAX_NAME_CHARS]
            tally = mine.tools.get(name) or Tally()
            tally.calls += 1
            remember(mine.tools, name, tally, _MAX_TOOLS)
            for key in self.options.tool_keys(name) if self.options.tools else ():
                if self.options.tools[key].recency:
                    _note_time(mine.watched.setdefault(key, WatchedTool()), view)
            if self.options.tools and (key := self.options.limit_key(name)):
                self._count(key, mine.watched.setdefault(key, WatchedTool()), event, view)
        elif isinstance(event, Result) and event.is_declined:
            mine.declined = [*mine.declined[1 - _MAX_DECLINED :], (event.call.name[:_MAX_NAME_CHARS], view.step - 1)]
            if watched := mine.watched.get(key := self.options.limit_key(event.call.name)):
                self._take_back(key, watched, event.call, view)
        elif isinstance(event, Result) and event.failed:
            mine.tools.get(event.call.name[:_MAX_NAME_CHARS], Tally()).failures += 1
        elif isinstance(event, ModelReplied):
            for watched in mine.watched.values():
                watched.named = _NO_VALUES
        if mine.watched and isinstance(event, Result | UserSaid):
            self._note_named_values(mine, event)
        return mine

    def recover(self, mine: Tallies, abandoned: Tallies, view: View) -> Tallies:
        for name, theirs in abandoned.watched.items():
            watched = mine.watched.setdefault(name, WatchedTool())
            for identity, value in (theirs.discarded | theirs.calls).items():
                if identity not in watched.calls:
                    remember(watched.discarded, identity, value, _MAX_LIMITED_CALLS)
        return mine

    def render(self, mine: Tallies, view: View) -> list[Line]:
        lines = self._counts(mine, view)
        for name, options in self.options.tools.items():
            watched = mine.watched.get(name, WatchedTool())
            if options.limit and (used := self.used(name, mine, view)):
                lines += self._limits_by_value(name, options.limit, used, watched, view) if options.per else []
                if (most := max(used.values())) >= options.limit:
                    lines.append(Line("", alert=Alert("limit", name, most)))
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
        declined = [{"tool": name, "step": step} for name, step in mine.declined]
        return {"tools": tools, "limits": limits, "declined": declined}

    def _count(self, key: str, watched: WatchedTool, call: Call, view: View) -> None:
        value = limited_value(call, self.options.tool(key))
        alike = [each for each in watched.by_value if rule_key(each) == rule_key(value)]
        used = sum(map(watched.by_value.pop, alike)) + 1
        remember(watched.by_value, value, used, _MAX_VALUES)
        identity = f"{_identity_prefix(call)}{used}"
        remember(watched.calls, identity, value, _MAX_LIMITED_CALLS)
        watched.discarded.pop(identity, None)
        view.limited_calls[key, identity] = value

    def _take_back(self, key: str, watched: WatchedTool, call: Call, view: View) -> None:
        """Only during the request that brought the call: after that, it is in the store's count."""
        prefix = _identity_prefix(call)
        latest = (each for tool, each in reversed(view.limited_calls) if tool == key and each.startswith(prefix))
        if identity := next(latest, None):
            value = view.limited_calls.pop((key, identity))
            watched.calls.pop(identity, None)
            watched.declined += 1
            if (left := watched.by_value.pop(value, 0) - 1) > 0:
                watched.by_value[value] = left

    def used(self, name: str, mine: Tallies, view: View) -> Counter[str]:
        """By the value that they count against, the calls that count toward a tool's limit."""
        watched, elsewhere = mine.watched.get(name, WatchedTool()), view.elsewhere.limited.get(name, [])
        if self.options.tool(name).per:
            values = [*elsewhere, *Counter(watched.by_value).elements(), *watched.discarded.values()]
            shown = {rule_key(value): value for value in values}
            return Counter(shown[rule_key(value)] for value in values)
        own = sum(tally.calls for tool, tally in mine.tools.items() if self.options.limit_key(tool) == name)
        return +Counter({"": own - watched.declined + len(watched.discarded) + len(elsewhere)})

    def _note_named_values(self, mine: Tallies, event: Result | UserSaid) -> None:
        for name, watched in mine.watched.items():
            options = self.options.tool(name)
            if not options.per:
                continue
            if isinstance(event, Result) and self.options.limit_key(event.call.name) == name:
                # A first call that went well has dealt with its value. Any other may be tried again.
                value = limited_value(event.call, options)
                if not event.took_effect or watched.by_value.get(value, 0) > 1:
                    watched.named = Deferred.known(list(dict.fromkeys([*watched.named.value, value])))
            else:
                watched.named = watched.named.then(partial(_with_named, event, list(watched.by_value)))

    def _limits_by_value(
        self, name: str, limit: int, used: Counter[str], watched: WatchedTool, view: View
    ) -> list[Line]:
        """A value that is used up is left out until it comes up again: told of it, a small model goes in circles."""
        latest = [value for value in list(watched.by_value)[-1:] if used[value] < limit]
        unseen = [*watched.discarded.values(), *view.elsewhere.limited.get(name, [])]
        told = DoneItems.named_again(name, view) if DoneItems.name in self.options.sections else []
        named = [value for value in watched.named.value if value not in told or used[value] < limit]
        bearing = set(map(rule_key, used if self.options.whole_bar else [*unseen, *latest, *named]))
        lines = []
        for value in [value for value in used if rule_key(value) in bearing][-_MAX_SHOWN_VALUES:]:
            subject = f"limit: {name} for {view.quote(value, 80)}" if value else f"limit: {name}"
            left, discarded = limit - used[value], list(map(rule_key, watched.discarded.values()))
            text = f"{subject}: {_allowance(left, discarded.count(rule_key(value)), view)}"
            lines.append(Line(text, Urgency.IMPORTANT, f"{subject} {min(left, _FEW_LEFT)}", quotes=bool(value)))
        return lines

    def _counts(self, mine: Tallies, view: View) -> list[Line]:
        """The tools under a limit and, once the run is longer than a glance, those that it has used most."""
        limited, gists = {}, []
        for name, options in self.options.tools.items():
            if options.limit and not options.per and (used := self.used(name, mine, view)[""]):
                discarded = len(mine.watched.get(name, WatchedTool()).discarded)
                limited[name] = f"{safe_name(name)} {used} ({_allowance(options.limit - used, discarded, view)})"
                gists.append(f"{name} {min(options.limit - used, _FEW_LEFT)}")
        entries = list(limited.values())
        if self.options.whole_bar or self.calls_in(view) > _GLANCE_CALLS:
            others = [(name, tally) for name, tally in reversed(mine.tools.items()) if name not in limited]
            entries += _most_used(others, _WHOLE_LINE_CHARS if self.options.whole_bar else _LINE_CHARS)
        if not entries:
            return []
        text = f"{COUNTS}{' (earlier calls unseen)' if view.partial else ''}: {', '.join(entries)}"
        return [Line(text, Urgency.IMPORTANT, " ".join(gists)) if limited else Line(text, routine=True)]


def _with_named(event: Result | UserSaid, values: list[str], before: Deferred[list[str]]) -> list[str]:
    """Adds those of the values that the event names."""
    arguments = event.call.arguments if isinstance(event, Result) else ""
    named = named_in(f"{as_text(arguments)[:_ARGUMENT_CHARS]}\n{event.text}", values)
    return list(dict.fromkeys([*before.value, *named]))


def _most_used(tools: list[tuple[str, Tally]], room: int) -> list[str]:
    entries: list[str] = []
    for name, tally in sorted(tools, key=lambda each: -each[1].calls):
        entry = f"{safe_name(name)} {tally.calls}" + (f" ({tally.failures} failed)" if tally.failures else "")
        room -= len(entry) + 2
        if room < 0 and entries:
            return [*entries, f"and {counted(len(tools) - len(entries), 'other')}"]
        entries.append(entry)
    return entries


def _allowance(left: int, discarded: int, view: View) -> str:
    """What is left, and never what is used: "2 of 3 used" makes a small model give up a call early."""
    allowed = f"{'at most ' if view.partial else ''}{left} more allowed" if left > 0 else "no more allowed"
    return f"{allowed}; {discarded} in a discarded branch" if discarded else allowed


def limited_value(call: Call, tool: ToolOptions) -> str:
    """What a call counts against: the value of its tool's `per`, or nothing."""
    return (rule_value(tool.per, call) or "") if tool.per else ""


def _identity_prefix(call: Call) -> str:
    return f"{call.id[-_ID_CHARS:]}:{call.digest[:DIGEST_CHARS]}:"


def digest_in(identity: str) -> str:
    """The start of the call's digest."""
    return identity.rsplit(":", 2)[1]


def is_unique(identity: str) -> bool:
    """The call's id is too long to be a counter, so no other run has a call of this identity."""
    return identity.find(":") == _ID_CHARS


def _note_time(watched: WatchedTool, view: View) -> None:
    watched.last_step = view.step - 1
    watched.times = [] if view.seen_at is None else [*watched.times[1 - _MAX_RECENT :], round(view.seen_at, 1)]


def _recency(watched: WatchedTool, view: View) -> str:
    text = f"{counted(view.step - watched.last_step, 'step')} ago"
    if watched.times:
        lately = sum(moment > view.now - _RATE_WINDOW for moment in watched.times)
        rate = f"{lately}{'+' if lately == _MAX_RECENT else ''} seen in the last {duration(_RATE_WINDOW)}"
        text += f" ({duration(max(0, view.now - watched.times[-1]))}), {rate}"
    return text
