"""What guards need of a thread, the calls that they have refused, and those that broke a rule that is not enforced.

It observes before every other section, so that it sees each call against the state in which the call was made.
"""

from collections import Counter
from functools import lru_cache
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from injectors.base import Alert, Injector, Line, Spending, Urgency, View, alert_line, budget_of
from injectors.calls import Call, rule_value
from injectors.events import Event, UserSaid
from injectors.guards.clues import Clues
from injectors.guards.flows import FlowRule
from injectors.guards.limits import LimitRule
from injectors.guards.loops import LoopRule
from injectors.guards.requires import RequiresRule
from injectors.guards.rule import FINISH, GUARDS, GuardState, Rule
from injectors.guards.scripts import calls_within
from injectors.guards.written import WrittenRule
from injectors.options import StatusOptions, names_tool
from injectors.text import conceal, short_digest

RULES: tuple[type[Rule], ...] = (
    WrittenRule,
    LimitRule,
    RequiresRule,
    FlowRule,
    LoopRule,
)
"""Every kind of guard, in the order in which they judge a call."""


class Guards(Injector[GuardState]):
    name = GUARDS
    slice_type = GuardState

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        kinds = [*(kind.kind for kind in RULES), FINISH]
        if unknown := [kind for kind in options.enforce if kind not in kinds]:
            raise ValueError(f"`enforce` has {unknown[0]!r}, which is no kind of guard; there are {', '.join(kinds)}")
        self.rules = [rule for kind in RULES for rule in kind.configured(options) if not rule.is_idle]
        self.enforced = [rule for rule in self.rules if rule.is_enforced]
        self.unenforced = [rule for rule in self.rules if not rule.is_enforced]
        self.written = [rule for rule in self.rules if isinstance(rule, WrittenRule)]
        self._written_for = lru_cache(maxsize=256)(self._enforced_and_written_for)
        self._built_in = [rule for rule in self.enforced if not isinstance(rule, WrittenRule)]
        self.clues = Clues(self.written) if any(rule.clue.pattern for rule in self.enforced) else None
        self._has_globs = any(rule.has_globs for rule in self.written)
        has_stop_rule = any(rule.is_on_stop for rule in self.written)
        self.watches_stops = FINISH in options.enforced or (has_stop_rule and options.may_refuse)
        self._has_only_loops = not options.argument_paths and all(isinstance(rule, LoopRule) for rule in self.rules)
        self._observers = [rule for rule in self.rules if rule.observed_events]
        self.observed_events = (Call, UserSaid, *{kind for rule in self.rules for kind in rule.observed_events})
        # When the requirements change, so does the key, and the findings are rebuilt from the history.
        asked: list[object] = [(each.tool, each.same, each.result) for each in options.requirements]
        asked += sorted({rule.stored for rule in self.rules if rule.stored})
        self.stored_as = f"{GUARDS} {short_digest(repr(asked))}" if asked else ""
        self.unseen_tools = {name for rule in self.rules for name in (*rule.tools(GuardState()), *rule.tools_read)}
        """The names in rules that have matched no tool of any request so far."""

    def enforced_for(self, tool: str, state: GuardState) -> list[Rule]:
        """The rules that could refuse a call of this tool just now."""
        return [*self._written_for(tool), *(rule for rule in self._built_in if rule.applies_to(tool, state))]

    def _enforced_and_written_for(self, tool: str) -> list[Rule]:
        return [rule for rule in self.written if rule.is_enforced and rule.applies_to(tool, GuardState())]

    def observe(self, mine: GuardState, event: Event, view: View) -> GuardState:
        if isinstance(event, Call):
            if mine.loops or not self._has_only_loops:
                self._note_call(mine, event, view)
        elif isinstance(event, UserSaid):
            mine.sent_back = {}
        for rule in self._observers:
            if isinstance(event, rule.observed_events):
                rule.observe(mine, event, view)
        return mine

    def render(self, mine: GuardState, view: View) -> list[Line]:
        if not (mine.violations or view.spending):
            return []
        # A loop is over once the model leaves it. A broken rule of the app's stays broken.
        current = (each for each in mine.violations if each.rule != "loops" or each.step == view.step - 1)
        counts = Counter((each.tool, each.rule) for each in current)
        lines = [Line("", alert=Alert("violation", tool, count, rule)) for (tool, rule), count in counts.items()]
        return lines + (_budget_lines(view.spending) if view.spending else [])

    def report(self, mine: GuardState, view: View) -> dict[str, Any]:
        budget = budget_of(view.facts, self.options)
        # A value may have become known for a secret since.
        refused = [replace(each, arguments=conceal(each.arguments, view.secrets)) for each in mine.refused]
        breaches: dict[str, Any] = msgspec.to_builtins({"refused": refused, "violations": mine.violations})
        return breaches | {"budget": budget and budget.model_dump()}

    def _note_call(self, mine: GuardState, call: Call, view: View) -> None:
        if rules := [rule for rule in self.unenforced if rule.tools(mine)]:
            # A script's limited calls come as events of their own.
            within = (each for each in calls_within(call) if not self.options.limit_key(each[0].name))
            for (each, may_repeat), rule in product(((call, False), *within), rules):
                applies = rule.applies_to(each.name, mine) and view.slices.keys() >= rule.needs_slices
                if applies and rule.judges_the_past(view) and rule.judge(each, mine, view, may_repeat=may_repeat)[0]:
                    mine.violate(each.name or call.name, rule.name, view.step - 1)
        if self._has_globs:
            mine.first_directory = mine.first_directory or view.cwd
        for tool, path in self.options.argument_paths:
            if names_tool(tool, call.name) and not mine.has_matched.get(key := f"{tool}: {path}"):
                mine.has_matched[key] = rule_value(path, call) is not None


def _budget_lines(spending: Spending) -> list[Line]:
    if spending.is_used_up:
        advice = "this is your last reply and tools are off: sum up what is done and what is left"
        return [alert_line(Alert("budget"), f"the budget is used up ({spending.used(1)}); {advice}")]
    if used := spending.nearly_used:
        return [Line(f"budget: {used} used", Urgency.IMPORTANT, gist="budget nearly used")]
    return []
