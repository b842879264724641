"""`requires`: what earlier results have shown, and whether that lets a call go."""

import re
from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call, released_values, rule_key, rule_value
from injectors.events import Event
from injectors.guards.rule import GUARDS, MAX_FINDINGS, Finding, GuardState, Rule
from injectors.options import Requirement, StatusOptions, names_tool
from injectors.results import Result
from injectors.text import answer_in, as_text, excerpt, holds, is_true, names_in, pick, remember, short_digest

_FOUND = re.compile(r"^(?:is_?)?(?:found|exists)$", re.I)
_VERDICT = re.compile(
    r"(?:^|(?<!not)_|(?<=[a-z])(?=[A-Z]))(?i:found|exists|ok|valid|verified|authenticated|authori[sz]ed|correct"
    r"|match(?:e[sd])?|pass(?:ed)?|allowed|approved|eligible|confirmed|granted|available|success)$|^result$"
)


class RequiresRule(Rule):
    kind = "requires"
    needs_slices = frozenset([GUARDS])
    observed_events = (Result,)

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self.tools_read = [each.tool for each in options.requirements]
        self._tools = frozenset(name for name, tool in options.tools.items() if tool.requires)

    def tools(self, state: GuardState) -> Collection[str]:
        return self._tools

    def observe(self, state: GuardState, event: Event, view: View) -> None:
        if isinstance(event, Result):
            for requirement in self.options.requirements:
                if names_tool(requirement.tool, event.call.name):
                    _note_result(state.findings, requirement, event)

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        reasons = (_unmet(state.findings, each, call) for each in self.options.tool(call.name).requires)
        return next(filter(None, reasons), None)

    def judges_the_past(self, view: View) -> bool:
        return not view.partial  # A hidden turn may hold what was required.


def _note_result(findings: dict[str, Finding], requirement: Requirement, result: Result) -> None:
    if result.is_declined or result.is_running or not (keys := _keys(requirement, result.call)):
        return
    if result.took_effect:
        is_met = _satisfies(requirement.result, result) if requirement.result else not _says_no(result)
        remember(findings, keys[0], is_met, MAX_FINDINGS)
    else:  # What an older result said may no longer hold.
        for key in keys:
            findings.pop(key, None)


def _unmet(findings: dict[str, Finding], requirement: Requirement, call: Call) -> str | None:
    """Why the call may not go, and what the model can do about it; None if it may."""
    rule = f"The rule: {requirement.otherwise.rstrip('.')}. " if requirement.otherwise else ""
    if not (keys := _keys(requirement, call)):
        return f"{rule}Its arguments must give {requirement.same}. Call it again with that."
    if found := next((findings[key] for key in keys if key in findings), None):
        return None
    earlier = requirement.tool
    if requirement.same:
        earlier += f" for {requirement.same} {excerpt(as_text(pick(requirement.same, call.arguments)), 80)}"
    if found is False:
        verdict = f"does not satisfy `{requirement.result}`" if requirement.result else "was a no"
        finding = f"The latest result of {earlier} {verdict}."
        return f"{rule}{finding} Do not try it again; go on without it, and tell the user why."
    return f"{rule}It needs a successful call of {earlier} first. Make that call, and wait for its result."


def _keys(requirement: Requirement, call: Call) -> list[str]:
    """The key of its finding, and then those that 0.1.0 may have used. None if the call lacks the argument."""
    values = [""]
    if requirement.same:
        if (value := rule_value(requirement.same, call)) is None:
            return []
        values = [f"\n{rule_key(value)}", *released_values(requirement.same, call)]  # No value has a line break.
    return [short_digest(as_text([requirement.tool, requirement.same, requirement.result, each])) for each in values]


def _satisfies(condition: str, result: Result) -> bool:
    """A condition such as `status != 'closed'` holds of any wrapping too, so it is put to the data alone."""
    data = result.data(names := names_in(condition))
    return (isinstance(data, dict) or not names) and bool(holds(condition, data))


def _says_no(result: Result) -> bool:
    """For a requirement with no condition. An action may well return None, and a record may hold a false."""
    if result.tool_options.success_when or result.call.script:
        return False
    tool, data = result.call.tool, result.data(())
    if isinstance(data, dict) and data:
        answers = _VERDICT if tool.verifies or len(data) <= 2 else _FOUND
        denied = [name for name, value in data.items() if not is_true(value) and answers.search(name)]
        return any(
            name not in result.call.named_arguments for name in denied if tool.verifies or data[name] is not None
        )
    is_nothing = data == {} or result.output.strip() in ("null", "None")
    is_empty = data in (0, [])
    return (
        answer_in(data) is False or (is_nothing and (tool.is_lookup or tool.verifies)) or (is_empty and tool.verifies)
    )
