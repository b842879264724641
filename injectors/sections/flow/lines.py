"""What the block and the state API say of flows."""

from typing import Any

from injectors.base import Line, Urgency, View
from injectors.options import FlowStep
from injectors.sections.flow.progress import FlowStatus
from injectors.sections.slots.section import described_slots
from injectors.text import counted

_MAX_OTHERS = 4


def flow_lines(current: list[FlowStatus], others: list[FlowStatus], view: View) -> list[Line]:
    """`current` has each flow's current run, and `others` the other open instances, the most recent last."""
    shown = current[-1:] + [each for each in current[:-1] if each.step][::-1]
    resumed = next((each for each in shown if each.step), None)
    busy = {each.run.flow for each in others}
    lines = [Line(_describe(each, each is resumed, each.run.flow in busy, view), Urgency.IMPORTANT) for each in shown]
    for each in others[-_MAX_OTHERS:]:
        if step := each.step:
            parts = [f"flow: {each.title(view)} is also open, at {_named(step, each)}", *_details(each, step)]
            lines.append(Line("; ".join(parts), Urgency.IMPORTANT, quotes=True))
    if len(others) > _MAX_OTHERS:
        lines.append(Line(f"flow: and {counted(len(others) - _MAX_OTHERS, 'more open instance')}"))
    return lines


def summary(status: FlowStatus) -> dict[str, Any]:
    step = status.step
    said = {"name": status.run.flow, "step": step and step.name, "missing": status.missing(step) if step else []}
    return said | ({"cancelled": True} if status.is_cancelled else {})


def instance_report(status: FlowStatus, view: View) -> dict[str, Any]:
    key = status.flow.key or ""
    own = {key, *status.flow.slots, *status.options.derived_slots.get(key, ())}
    slots = described_slots({name: slot for name, slot in status.slots.items() if name in own}, status.options, view)
    return summary(status) | {"key": slots[key]["value"] if key in slots else None, "slots": slots}


def _describe(status: FlowStatus, is_active: bool, is_one_of_several: bool, view: View) -> str:
    run, steps, step = status.run, status.flow.steps, status.step
    subject = f"flow: {run.flow}" + (f" for the current {status.flow.key}" if is_one_of_several else "")
    if step is None:
        parts = [f"{subject} {_ending(status)}", *_details(status, None)]
    elif is_active:
        place = f"{subject}, step {steps.index(step) + 1} of {len(steps)}"
        if instruction := _instruction(status, step, view):
            return f"{place} ({step.name}): {instruction}"
        parts = [f"{place}: {_named(step, status)}", *_details(status, step)]
        parts += [f"next: {_named(each, status)}" for each in status.open_steps()[1:2]]
    else:
        parts = [f"{subject} is paused at {step.name}"]
    return "; ".join(parts)


def _instruction(status: FlowStatus, step: FlowStep, view: View) -> str:
    """Under `finish`, the one thing to do. Told of other steps too, a small model talks or jumps ahead."""
    run = status.run
    if "finish" not in status.options.enforced or run.discarded or run.failures.get(step.name):
        return ""
    if status.ready_step:
        offered = {status.options.as_written(name) for name in view.tool_schemas()}
        return f"call {step.tool}" if step.tool in offered else ""
    if names := ", ".join(status.to_record):
        return f"if the user has answered, call set_slots with {names}"
    names = ", ".join(status.to_ask)
    return names and f"waiting for the user; ask them a question, unless they have given {names}"


def _ending(status: FlowStatus) -> str:
    if status.is_cancelled:
        return "is cancelled"
    if not status.run.finished and (skipped := [step.name for step in status.flow.steps if status.skips(step)]):
        return f"has no step left; skipped: {', '.join(skipped)}"
    return "is complete"


def _details(status: FlowStatus, step: FlowStep | None) -> list[str]:
    run, parts = status.run, []
    if step and (missing := status.missing(step)):
        parts.append(f"missing: {', '.join(_need(name, status) for name in missing)}")
    if step and step.when and status.holds(step.when) is None:
        parts.append(f"only if {step.when}")
    if run.last_action:
        parts.append(f"last action: {run.last_action}")
    if undone := [each.tool for each in status.flow.steps if each.tool and each.name in run.discarded]:
        ending = "succeeded" if set(run.discarded).isdisjoint(run.unconfirmed) else "ran"
        parts.append(f"{', '.join(undone)} already {ending} in a discarded branch")
    return parts


def _need(name: str, status: FlowStatus) -> str:
    if status.says_no(name):
        return f"{name} (the answer was no)"
    return f"{name} (only the app sets it)" if status.options.slot(name).set_by else name


def _named(step: FlowStep, status: FlowStatus) -> str:
    return f"{step.name} ({step.tool})" if step.tool and step.name not in status.run.succeeded else step.name
