"""Judges a call against a thread's state, before that call is folded into it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from injectors.arguments import identity
from injectors.base import View
from injectors.call_kinds import edits
from injectors.events import ToolCalled
from injectors.options import GuardKind, StatusOptions
from injectors.requirements import Findings, unmet
from injectors.sections.flow import Flow
from injectors.sections.loops import Lap
from injectors.sections.tools import Tools, limited_value

_UNREADABLE = "Its arguments are not a JSON object, so they cannot be checked. Write them again."
_HOW_IT_LOOPS = {
    "failing": "This very call has failed {} times.",
    "repeat": "This very call has given the same result {} times running.",
    "cycle": "It is part of a cycle of calls that has gone round {} times with the same results.",
}


class Objection(NamedTuple):
    rule: str
    reason: str
    """For the model: why, and what it can do."""


def cannot_tell(rule: str) -> Objection:
    return Objection(rule, "Its rules cannot be checked just now. Tell the user, who may try again later.")


def limit_reached(call: ToolCalled, options: StatusOptions) -> Objection:
    tool = options.tool(call.name)
    subject = f" for this {tool.per}" if tool.per else ""
    advice = f"Do not call it again{subject}; go on another way, or tell the user."
    return Objection("limits", f"Its limit of {tool.limit}{subject} is used up. {advice}")


class Rules:
    def __init__(self, options: StatusOptions) -> None:
        self._options = options
        self._tools, self._flow = Tools(options), Flow(options)

    def tools_under(self, kinds: Collection[GuardKind], laps: Sequence[Lap]) -> frozenset[str]:
        """The tools of which a call could be objected to."""
        named = self._options.tools.items()
        by_kind: dict[GuardKind, Collection[str]] = {
            "limits": [name for name, tool in named if tool.limit],
            "requires": [name for name, tool in named if tool.requires],
            "flows": self._options.flow_tools,
            "loops": [tool for lap in laps for tool in lap.tools],
        }
        return frozenset().union(*(by_kind[kind] for kind in kinds))

    def over_limit(self, call: ToolCalled, view: View, siblings: Sequence[ToolCalled] = ()) -> Objection | None:
        """`siblings` are earlier calls of the same reply that the state does not hold."""
        options, tool = self._options, self._options.tool(call.name)
        if not tool.limit:
            return None
        is_broken = isinstance(call.arguments, str) and call.arguments.lstrip().startswith("{")
        if is_broken or (tool.per and not isinstance(call.arguments, dict)):
            return Objection("limits", _UNREADABLE)
        value = limited_value(call, options)
        used = self._tools.used(call.name, view.slices["tools"], view)[value]
        used += sum(each.name == call.name and limited_value(each, options) == value for each in siblings)
        return limit_reached(call, options) if used >= tool.limit else None

    def lacks_requirement(self, call: ToolCalled, findings: Findings) -> Objection | None:
        reasons = (unmet(findings, requirement, call) for requirement in self._options.tool(call.name).requires)
        return next((Objection("requires", reason) for reason in reasons if reason), None)

    def out_of_flow(self, call: ToolCalled, view: View) -> Objection | None:
        if call.name not in self._options.flow_tools:
            return None
        is_keyed = any(flow.key and call.name in flow.tools for flow in self._options.flows.values())
        if is_keyed and not isinstance(call.arguments, dict):
            return Objection("flows", _UNREADABLE)
        reason = self._flow.why_wait(view.slices["flow"], view, call)
        return Objection("flows", reason) if reason else None

    def one_more_lap(
        self, call: ToolCalled, laps: Sequence[Lap], siblings: Sequence[ToolCalled] = ()
    ) -> Objection | None:
        if not (lap := _lap_of(call, laps)) or any(is_a_change(each, laps) for each in siblings):
            return None
        how = _HOW_IT_LOOPS[lap.alert.kind].format(lap.alert.count)
        return Objection("loops", f"{how} Do something different, or tell the user what stops you.")


def is_a_change(call: ToolCalled, laps: Sequence[Lap]) -> bool:
    """The call is a new edit, after which a call that looped may turn out otherwise."""
    return not _lap_of(call, laps) and bool(edits(call))


def _lap_of(call: ToolCalled, laps: Sequence[Lap]) -> Lap | None:
    asked = identity(call) if laps else ""
    return next((lap for lap in laps if asked in lap.calls), None)
