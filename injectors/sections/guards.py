"""What guards need of a thread, the calls that they have refused, and those that broke a rule that is not enforced.

It observes before every other section, so that it sees each call against the state in which the call was made.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from injectors.base import Alert, Injector, Line, Urgency, View, alert_line
from injectors.budgets import Spending, budget_of
from injectors.events import Event, ModelReplied, ToolAnswered, ToolCalled
from injectors.options import StatusOptions
from injectors.requirements import Findings, note_result
from injectors.rules import Objection, Rules, is_a_change
from injectors.sections.loops import Lap, Loops
from injectors.values import pick, short_digest

GUARDS = "guarded calls"  # No third party's section can have had this name first.
_MAX_BREACHES = 50


class Breach(Struct, frozen=True):
    tool: str
    rule: str
    step: int
    """The step whose reply made the call."""


class ArgumentPath(NamedTuple):
    tool: str
    path: str


class Guarded(Struct, omit_defaults=True):
    findings: Findings = {}
    laps: list[Lap] = []
    """Those that stood when the turn under way began."""
    refused: list[Breach] = []
    violations: list[Breach] = []
    has_matched: dict[str, bool] = {}
    """By `TOOL: PATH`, whether a `per` or `same` has ever found its argument."""

    def refuse(self, tool: str, rule: str, step: int) -> None:
        self.refused = [*self.refused[1 - _MAX_BREACHES :], Breach(tool, rule, step)]

    def latest_violations(self, view: View) -> list[Breach]:
        return [each for each in self.violations if each.step == view.step - 1]


class Guards(Injector[Guarded]):
    name = GUARDS
    slice_type = Guarded

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self.rules, self._loops = Rules(options), Loops(options)
        self._requirements = list(dict.fromkeys(each for tool in options.tools.values() for each in tool.requires))
        self._paths = list(dict.fromkeys(_argument_paths(options)))
        # Other requirements need other findings, which are then read from the history.
        asked = [(each.tool, each.same, each.result) for each in self._requirements]
        self.stored_as = f"{GUARDS} {short_digest(repr(asked))}" if asked else ""

    def observe(self, mine: Guarded, event: Event, view: View) -> Guarded:
        if isinstance(event, ModelReplied):
            mine.laps = self.laps(view, view.step - 1)
        elif isinstance(event, ToolCalled):
            self._note_call(mine, event, view)
        elif isinstance(event, ToolAnswered):
            for requirement in self._requirements:
                if requirement.tool == event.call.name:
                    note_result(mine.findings, requirement, event, self.options)
        return mine

    def laps(self, view: View, step: int) -> list[Lap]:
        is_wanted = "loops" in self.options.enforced or "loops" in self.options.sections
        return self._loops.laps(view.slices["loops"], step) if is_wanted and "loops" in view.slices else []

    def render(self, mine: Guarded, view: View) -> list[Line]:
        # A loop is over once the model leaves it. A broken rule of the app's stays broken.
        standing = (each for each in mine.violations if each.rule != "loops" or each.step == view.step - 1)
        counts = Counter((each.tool, each.rule) for each in standing)
        lines = [Line("", alert=Alert("violation", tool, count, rule)) for (tool, rule), count in counts.items()]
        return lines + (_budget_lines(view.spending) if view.spending else [])

    def report(self, mine: Guarded, view: View) -> dict[str, Any]:
        budget = budget_of(view.facts, self.options)
        breaches: dict[str, Any] = msgspec.to_builtins({"refused": mine.refused, "violations": mine.violations})
        return breaches | {"budget": budget and budget.model_dump()}

    def _note_call(self, mine: Guarded, call: ToolCalled, view: View) -> None:
        for rule in (each.rule for each in self._unenforced_objections(mine, call, view) if each):
            mine.violations = [*mine.violations[1 - _MAX_BREACHES :], Breach(call.name, rule, view.step - 1)]
        if mine.laps and is_a_change(call, mine.laps):
            mine.laps = []
        for tool, path in self._paths:
            if tool == call.name and not mine.has_matched.get(key := f"{tool}: {path}"):
                mine.has_matched[key] = pick(path, call.arguments) is not None

    def _unenforced_objections(self, mine: Guarded, call: ToolCalled, view: View) -> Iterator[Objection | None]:
        """Only what is certain: hidden turns may hold what was required, and an old call may have had approval."""
        enforced = self.options.enforced
        if "limits" not in enforced and "tools" in view.slices:
            yield self.rules.over_limit(call, view)
        if "requires" not in enforced and not view.partial:
            yield self.rules.lacks_requirement(call, mine.findings)
        sees_flows = view.seen_at is not None and not view.partial and view.slices.keys() >= {"slots", "flow"}
        if "flows" not in enforced and sees_flows:
            yield self.rules.out_of_flow(call, view)
        if "loops" not in enforced:
            yield self.rules.one_more_lap(call, mine.laps)


def _argument_paths(options: StatusOptions) -> Iterator[ArgumentPath]:
    for name, tool in options.tools.items():
        if tool.per:
            yield ArgumentPath(name, tool.per)
        for requirement in tool.requires:
            if requirement.same:
                yield from (ArgumentPath(each, requirement.same) for each in (name, requirement.tool))


def _budget_lines(spending: Spending) -> list[Line]:
    if spending.is_used_up:
        advice = "this is your last reply and tools are off: sum up what is done and what is left"
        return [alert_line(Alert("budget"), f"the budget is used up ({spending.used(1)}); {advice}")]
    if used := spending.nearly_used:
        return [Line(f"budget: {used} used", Urgency.IMPORTANT, gist="budget nearly used")]
    return []
