"""`limits`: a tool may be called only so often, in all or for each value of an argument."""

from collections import Counter
from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call, released_values, rule_key
from injectors.guards.rule import UNREADABLE, EarlierCalls, GuardState, Rule
from injectors.options import StatusOptions
from injectors.sections import Tools, limited_value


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
        options, key = self.options, self.options.limit_key(call.name)
        tool = options.tool(key)
        if not isinstance(call.arguments, dict) and (tool.per or call.is_garbled):
            return UNREADABLE
        values = limited_value(call, options), *(released_values(tool.per, call) if tool.per else ())
        counts = self._counts(key, view, earlier if isinstance(earlier, EarlierCalls) else EarlierCalls(earlier))
        used = sum(counts.get(value, 0) for value in set(map(rule_key, values)))
        return limit_reached(key, options) if tool.limit and used >= tool.limit else None

    def _counts(self, key: str, view: View, earlier: EarlierCalls) -> Counter[str]:
        if key not in earlier.counts:
            used = self._section.used(key, view.slices[Tools.name], view)
            earlier.counts[key] = Counter({rule_key(value): number for value, number in used.items()}), 0
        counts, seen = earlier.counts[key]
        for call in earlier[seen:]:
            if self.options.limit_key(call.name) == key:
                counts[rule_key(limited_value(call, self.options))] += 1
        earlier.counts[key] = counts, len(earlier)
        return counts

    def can_tell(self, view: View, *, has_store: bool) -> bool:
        return super().can_tell(view, has_store=has_store) and (not view.partial or view.elsewhere.has_every_call)


def limit_reached(key: str, options: StatusOptions) -> str:
    tool = options.tool(key)
    subject = f" for this {tool.per}" if tool.per else ""
    advice = f"Do not call it again{subject}; go on another way, or tell the user."
    return f"Its limit of {tool.limit}{subject} is used up. {advice}"
