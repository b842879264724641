"""Why a call must wait for its flow, in words for the model."""

from injectors.base import View
from injectors.call_kinds import is_lookup
from injectors.options import FlowStep
from injectors.sections.flow_runs import Standing


def objection(standing: Standing, tool: str, has_begun: bool, view: View) -> str | None:
    """None if the flow lets the tool be called now. Where several steps have the tool, one is enough."""
    flow = standing.flow
    steps = [step for step in flow.steps if step.tool == tool]
    only_looks_again = tool in flow.starts_on and (is_lookup(tool) or not flow.key or not steps)
    if has_begun and standing.is_cancelled and not only_looks_again:
        return _cancellation(standing, tool, view)
    steps.sort(key=lambda step: step.name in standing.run.succeeded or standing.skips(step))
    reasons = [_against(standing, step, has_begun, view) for step in steps]
    return reasons[0] if reasons and all(reasons) else None


def _cancellation(standing: Standing, tool: str, view: View) -> str:
    flow = standing.flow
    reason = f"{tool} is not to be called: the flow {standing.title(view)} is cancelled."
    if flow.starts_on and flow.cancel_when and not standing.holds(flow.cancel_when):
        return f"{reason} If the user wants it after all, call {flow.starts_on[0]} to start it again."
    return f"{reason} Tell the user."


def _against(standing: Standing, step: FlowStep, has_begun: bool, view: View) -> str | None:
    flow, title, tool = standing.flow, standing.title(view), step.tool or ""
    index = flow.steps.index(step)
    if not has_begun and tool not in flow.starts_on and not all(map(standing.skips, flow.steps[:index])):
        start = f"Call {' or '.join(flow.starts_on)} first" if flow.starts_on else "Only the app can start it"
        return f"{tool} must wait: the flow {title} has not begun. {start}."
    if earlier := standing.open_among(index):
        remedy = _remedy(standing, earlier[0].tool, earlier[0].name, standing.missing(earlier[0]))
        return f"{tool} must wait: the step {earlier[0].name} of the flow {title} is open. To close it, {remedy}."
    if standing.skips(step):
        reason = f"{tool} is not to be called: the flow {title} has the step {step.name} only when {step.when}."
        return None if is_lookup(tool) else reason
    # Any other step's needs may follow its call, as a code follows its sending, and still hold up what comes next.
    needs = standing.missing(step) if step is flow.steps[-1] and step.name not in standing.run.succeeded else []
    if needs := [name for name in needs if tool not in standing.options.slot(name).filled_by]:
        remedy = _remedy(standing, None, step.name, needs)
        return f"{tool} must wait: the step {step.name} of the flow {title} is not ready. First {remedy}."
    return None


def _remedy(standing: Standing, tool: str | None, step: str, needs: list[str]) -> str:
    to_call = tool if step not in standing.run.succeeded else None
    ways = [f"call {to_call} successfully"] if to_call else []
    ways += [_way_to_fill(name, standing) for name in needs if to_call not in standing.options.slot(name).filled_by]
    return " and ".join(ways)


def _way_to_fill(name: str, standing: Standing) -> str:
    slot, is_refused = standing.options.slot(name), standing.says_no(name)
    if slot.set_by or (name in standing.slots and standing.slots[name].source == "app"):
        so_far = "its answer was no" if is_refused else "you cannot"
        return f"wait for the app to set {name} ({so_far}; tell the user)"
    if slot.from_result:
        return f"get {name} from {slot.from_result.tool}" + (" (its answer was no)" if is_refused else "")
    means = f" with {slot.from_arguments.tool}" if slot.from_arguments else ""
    if is_refused:
        return f"record {name}{means} as yes, but only if the user, who said no, now says so"
    return f"ask the user for {name}, then record it{means}"
