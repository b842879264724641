"""`requires`: what earlier results have shown, and whether that lets a call go."""

from typing import Any

from injectors.conditions import holds, names_in
from injectors.events import ToolAnswered, ToolCalled
from injectors.options import Requirement, StatusOptions
from injectors.payload import layers_of_result
from injectors.quoting import excerpt
from injectors.refusals import took_effect
from injectors.values import as_text, pick, remember, short_digest

_MAX_FINDINGS = 500  # Past this the oldest is forgotten, and the model is told to make that call again.

Findings = dict[str, bool]
"""By a digest of a requirement and of its `same` value: whether the latest result met it."""


def note_result(findings: Findings, requirement: Requirement, event: ToolAnswered, options: StatusOptions) -> None:
    if event.outcome in ("declined", "running") or (key := _key(requirement, event.call)) is None:
        return
    if took_effect(event, options.tool(event.call.name)):
        remember(findings, key, not requirement.result or _satisfies(requirement.result, event), _MAX_FINDINGS)
    elif requirement.result:  # What an older result said may no longer hold.
        findings.pop(key, None)


def unmet(findings: Findings, requirement: Requirement, call: ToolCalled) -> str | None:
    """Why the call may not go, and what the model can do about it; None if it may."""
    rule = f"The rule: {requirement.otherwise.rstrip('.')}. " if requirement.otherwise else ""
    if (key := _key(requirement, call)) is None:
        return f"{rule}Its arguments must give {requirement.same}. Call it again with that."
    if findings.get(key):
        return None
    earlier = requirement.tool
    if requirement.same:
        earlier += f" for {requirement.same} {excerpt(as_text(pick(requirement.same, call.arguments)), 80)}"
    if key in findings:
        finding = f"The latest result of {earlier} does not satisfy `{requirement.result}`."
        return f"{rule}{finding} Do not try it again; go on without it, and tell the user why."
    return f"{rule}It needs a successful call of {earlier} first. Make that call, and wait for its result."


def _key(requirement: Requirement, call: ToolCalled) -> str | None:
    value = pick(requirement.same, call.arguments) if requirement.same else ""
    if value is None:
        return None
    return short_digest(as_text([requirement.tool, requirement.same, requirement.result, as_text(value)]))


def _satisfies(condition: str, event: ToolAnswered) -> bool:
    """A condition such as `status != 'closed'` holds of any wrapping too, so it is put to the data alone."""
    layers: list[Any] = list(layers_of_result(event.text, event.output))
    if not (names := names_in(condition)):
        return bool(layers and holds(condition, layers[-1]))
    objects = [layer for layer in layers if isinstance(layer, dict)]
    with_names = [each for each in objects if any(name in each for name in names)]
    return any(holds(condition, each) for each in with_names[:1] or objects[-1:])
