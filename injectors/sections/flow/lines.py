"""What the block and the state API say of flows."""

from typing import Any

from injectors.base import Line, Urgency, View
from injectors.options import FlowStep
from injectors.sections.flow.progress import Standing
from injectors.sections.slots.section import described_slots
from injectors.text import counted

_MAX_OTHERS = 4


def flow_lines(current: list[Standing], others: list[Standing], view: View) -> list[Line]:
    """`current` has each flow's current run, and `others` the other open instances, the most recent last."""
    shown = current[-1:] + [each for each in current[:-1] if each.step][::-1]
    resumed = next((each for each in shown if each.step), None)
    busy = {each.run.flow for each in others}
    lines = [Line(_describe(each, each is resumed, each.run.flow in busy), Urgency.IMPORTANT) for each in shown]
    for each in others[-_MAX_OTHERS:]:
        if step := each.step:
            parts = [f"flow: {each.title(view)} is also open, at {_named(step, each)}", *_details(each, step)]
            lines.append(Line("; ".join(parts), Urgency.IMPORTANT, quotes=True))
    if len(others) > _MAX_OTHERS:
        lines.append(Line(f"flow: and {counted(len(others) - _MAX_OTHERS, 'more open instance')}"))
    return lines


def summary(standing: Standing) -> dict[str, Any]:
    step = standing.step
    said = {"name": standing.run.flow, "step": step and step.name, "missing": standing.missing(step) if step else []}
    return said | ({"cancelled": True} if standing.is_cancelled else {})


def instance_report(standing: Standing, view: View) -> dict[str, Any]:
    key = standing.flow.key or ""
    own = {key, *standing.flow.slots, *standing.options.derived_slots.get(key, ())}
    slots = described_slots(
        {name: slot for name, slot in standing.slots.items() if name in own}, standing.options, view
    )
    return summary(standing) | {"key": slots[key]["value"] if key in slots else None, "slots": slots}


def _describe(standing: Standing, is_active: bool, is_one_of_several: bool) -> str:
    run, steps, step = standing.run, standing.flow.steps, standing.step
    subject = f"flow: {run.flow}" + (f" for the current {standing.flow.key}" if is_one_of_several else "")
    if step is None:
        parts = [f"{subject} {_ending(standing)}", *_details(standing, None)]
    elif is_active:
        parts = [f"{subject}, step {steps.index(step) + 1} of {len(steps)}: {_named(step, standing)}"]
        parts += _details(standing, step)
        parts += [f"next: {_named(each, standing)}" for each in standing.open_steps()[1:2]]
    else:
        parts = [f"{subject} is paused at {step.name}"]
    return "; ".join(parts)


def _ending(standing: Standing) -> str:
    if standing.is_cancelled:
        return "is cancelled"
    if not standing.run.finished and (skipped := [step.name for step in standing.flow.steps if standing.skips(step)]):
        return f"has no step left; skipped: {', '.join(skipped)}"
    return "is complete"


def _details(standing: Standing, step: FlowStep | None) -> list[str]:
    run, parts = standing.run, []
    if step and (missing := standing.missing(step)):
        parts.append(f"missing: {', '.join(_need(name, standing) for name in missing)}")
    if step and step.when and standing.holds(step.when) is None:
        parts.append(f"only if {step.when}")
    if run.last_action:
        parts.append(f"last action: {run.last_action}")
    if undone := [each.tool for each in standing.flow.steps if each.tool and each.name in run.discarded]:
        ending = "succeeded" if set(run.discarded).isdisjoint(run.unconfirmed) else "ran"
        parts.append(f"{', '.join(undone)} already {ending} in a discarded branch")
    return parts


def _need(name: str, standing: Standing) -> str:
    if standing.says_no(name):
        return f"{name} (the answer was no)"
    return f"{name} (only the app sets it)" if standing.options.slot(name).set_by else name


def _named(step: FlowStep, standing: Standing) -> str:
    return f"{step.name} ({step.tool})" if step.tool and step.name not in standing.run.succeeded else step.name
