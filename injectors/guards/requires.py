"""`requires`: what earlier results have shown, and whether that lets a call go."""

from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call, released_values, rule_key, rule_value
from injectors.events import Event
from injectors.guards.rule import GUARDS, GuardState, Rule
from injectors.options import Requirement, StatusOptions
from injectors.results import Result
from injectors.text import as_text, excerpt, holds, names_in, pick, remember, short_digest

_MAX_FINDINGS = 500  # Past this the oldest is forgotten, and the model is told to make that call again.


class RequiresRule(Rule):
    kind = "requires"
    needs_slices = frozenset([GUARDS])
    observed_events = (Result,)

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self._tools = frozenset(name for name, tool in options.tools.items() if tool.requires)

    def tools(self, state: GuardState) -> Collection[str]:
        return self._tools

    def observe(self, state: GuardState, event: Event, view: View) -> None:
        if isinstance(event, Result):
            for requirement in self.options.requirements:
                if requirement.tool == event.call.name:
                    _note_result(state.findings, requirement, event)

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        reasons = (_unmet(state.findings, each, call) for each in self.options.tool(call.name).requires)
        return next(filter(None, reasons), None)

    def judges_the_past(self, view: View) -> bool:
        return not view.partial  # A hidden turn may hold what was required.


def _note_result(findings: dict[str, bool], requirement: Requirement, result: Result) -> None:
    if result.is_declined or result.is_running or not (keys := _keys(requirement, result.call)):
        return
    if result.took_effect:
        remember(findings, keys[0], not requirement.result or _satisfies(requirement.result, result), _MAX_FINDINGS)
    elif requirement.result:  # What an older result said may no longer hold.
        for key in keys:
            findings.pop(key, None)


def _unmet(findings: dict[str, bool], requirement: Requirement, call: Call) -> str | None:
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
        finding = f"The latest result of {earlier} does not satisfy `{requirement.result}`."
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
    layers = result.values
    if not (names := names_in(condition)):
        return bool(layers and holds(condition, layers[-1]))
    objects = [layer for layer in layers if isinstance(layer, dict)]
    with_names = [each for each in objects if any(name in each for name in names)]
    return any(holds(condition, each) for each in with_names[:1] or objects[-1:])
