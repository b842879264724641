"""`limits`: a tool may be called only so often, in all or for each value of an argument."""

from collections.abc import Collection, Sequence
from functools import partial

from msgspec import Struct

from injectors.base import View
from injectors.calls import Call, released_values, rule_key
from injectors.guards.reservations import Subject
from injectors.guards.rule import UNREADABLE, GuardState, Rule, folded
from injectors.options import StatusOptions, ToolOptions
from injectors.sections import Tools, limited_value

_Counts = tuple[dict[Subject, int], dict[Subject, int]]
"""The calls in the history, and those in the reply."""


class Place(Struct, gc=False):
    """What a call takes up under its tool's limit."""

    subject: Subject
    value: str
    tool: ToolOptions


class LimitRule(Rule):
    kind = "limits"
    needs_slices = frozenset([Tools.name])
    needs_store = counts_calls = True

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self._section = Tools(options)

    def tools(self, state: GuardState) -> Collection[str]:
        return self.options.limited_tools

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        if (place := place_taken_by(call, self.options)) is None:
            return None
        (key, value_key), tool = place.subject, place.tool
        if not isinstance(call.arguments, dict) and (tool.per or call.is_garbled):
            return UNREADABLE
        past, in_reply = folded(earlier, "limits", partial(self._counts, view), self._counting)
        used = in_reply.get(place.subject, 0)
        if past:
            keys = {value_key, *map(rule_key, released_values(tool.per, call) if tool.per else ())}
            used += sum(past.get((key, each), 0) for each in keys)
        return limit_reached(key, self.options) if used >= (tool.limit or 0) else None

    def _counts(self, view: View) -> _Counts:
        used = {key: self._section.used(key, view.slices[Tools.name], view) for key in self.options.limited_tools}
        return {(key, rule_key(value)): number for key in used for value, number in used[key].items()}, {}

    def _counting(self, counts: _Counts, call: Call) -> _Counts:
        if place := place_taken_by(call, self.options):
            counts[1][place.subject] = counts[1].get(place.subject, 0) + 1
        return counts

    def can_tell(self, view: View, *, has_store: bool) -> bool:
        return super().can_tell(view, has_store=has_store) and (not view.partial or view.elsewhere.has_every_call)


def place_taken_by(call: Call, options: StatusOptions) -> Place | None:
    """None where its tool has no limit."""
    known: dict[str, Place] = vars(call)
    if "place" not in known and (key := options.limit_key(call.name)):
        tool = options.options_of_limits[key]
        value = limited_value(call, tool)
        known["place"] = Place((key, rule_key(value)), value, tool)
    return known.get("place")


def limit_reached(key: str, options: StatusOptions) -> str:
    tool = options.tool(key)
    subject = f" for this {tool.per}" if tool.per else ""
    advice = f"Do not call it again{subject}; go on another way, or tell the user."
    return f"Its limit of {tool.limit}{subject} is used up. {advice}"
