"""`flows`: a call waits until its flow has come to its step."""

from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call, read_name
from injectors.guards.rule import UNREADABLE, GuardState, Rule
from injectors.options import FlowStep, StatusOptions
from injectors.sections import Flow, FlowRun, FlowRuns, FlowStatus, Slot, Slots, conforming, in_arguments, keys_named_by


class FlowRule(Rule):
    kind = "flows"
    needs_slices = frozenset([Slots.name, Flow.name])
    needs_store = True

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self._section = Flow(options)

    def tools(self, state: GuardState) -> Collection[str]:
        return self.options.flow_tools

    def judges_the_past(self, view: View) -> bool:
        """A call from before we came in may have had the app's approval, and a hidden turn may hold a step."""
        return view.seen_at is not None and not view.partial

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        """The instance is the one that the call's arguments name, else the current one.

        The call waits while its flow has not begun, an earlier step is open, its own step is skipped or is the last and
        lacks a need, or the flow is cancelled. Slots that its own arguments fill count as filled. A tool that several
        flows have may go if one of those that have begun allows it.
        """
        tool = self.options.as_written(call.name)
        flows = [name for name, flow in self.options.flows.items() if tool in flow.tools]
        if not isinstance(call.arguments, dict) and any(self.options.flows[name].key for name in flows):
            return UNREADABLE
        mine: FlowRuns = view.slices[Flow.name]
        runs = {name: self._section.run_of(mine, name, call, view) for name in flows}
        flows = [name for name in flows if runs[name] or tool in self.options.flows[name].starts_on] or flows
        flows.sort(key=lambda name: mine.current(name) is None)
        reasons = []
        for name in flows:
            status = self._supposing(call, runs[name] or FlowRun(name, self._section.key_for(name, call, view)), view)
            reasons.append(_objection(status, tool, runs[name] is not None, view))
        return reasons[0] if reasons and all(reasons) else None

    def _supposing(self, call: Call, run: FlowRun, view: View) -> FlowStatus:
        """Where a run would stand with the values in a call's arguments."""
        status = FlowStatus(run, self.options, view)
        stated = keys_named_by(call, self.options) | conforming(self.options, in_arguments(self.options, call))
        for name, value in stated.items():
            if name in status.slots and not status.slots[name].is_hearsay:
                continue
            if value is not None:
                status.slots[name] = Slot(value, "user")
            elif name != status.flow.key:
                status.slots.pop(name, None)
        return status


def _objection(status: FlowStatus, tool: str, has_begun: bool, view: View) -> str | None:
    """None if the flow lets the tool be called now. Where several steps have the tool, one is enough."""
    flow = status.flow
    steps = [step for step in flow.steps if step.tool == tool]
    only_looks_again = tool in flow.starts_on and (read_name(tool).is_lookup or not flow.key or not steps)
    if has_begun and status.is_cancelled and not only_looks_again:
        return _cancellation(status, tool, view)
    steps.sort(key=lambda step: step.name in status.run.succeeded or status.skips(step))
    reasons = [_against(status, step, has_begun, view) for step in steps]
    return reasons[0] if reasons and all(reasons) else None


def _cancellation(status: FlowStatus, tool: str, view: View) -> str:
    flow = status.flow
    reason = f"{tool} is not to be called: the flow {status.title(view)} is cancelled."
    if flow.starts_on and flow.cancel_when and not status.holds(flow.cancel_when):
        return f"{reason} If the user wants it after all, call {flow.starts_on[0]} to start it again."
    return f"{reason} Tell the user."


def _against(status: FlowStatus, step: FlowStep, has_begun: bool, view: View) -> str | None:
    flow, title, tool = status.flow, status.title(view), step.tool or ""
    index = flow.steps.index(step)
    if not has_begun and tool not in flow.starts_on and not all(map(status.skips, flow.steps[:index])):
        start = f"Call {' or '.join(flow.starts_on)} first" if flow.starts_on else "Only the app can start it"
        return f"{tool} must wait: the flow {title} has not begun. {start}."
    if earlier := status.open_among(index):
        remedy = _remedy(status, earlier[0].tool, earlier[0].name, status.missing(earlier[0]))
        return f"{tool} must wait: the step {earlier[0].name} of the flow {title} is open. To close it, {remedy}."
    if status.skips(step):
        reason = f"{tool} is not to be called: the flow {title} has the step {step.name} only when {step.when}."
        return None if read_name(tool).is_lookup else reason
    # Any other step's needs may follow its call, as a code follows its sending, and still hold up what comes next.
    needs = status.missing(step) if step is flow.steps[-1] and step.name not in status.run.succeeded else []
    if needs := [name for name in needs if tool not in status.options.slot(name).filled_by]:
        remedy = _remedy(status, None, step.name, needs)
        return f"{tool} must wait: the step {step.name} of the flow {title} is not ready. First {remedy}."
    return None


def _remedy(status: FlowStatus, tool: str | None, step: str, needs: list[str]) -> str:
    to_call = tool if step not in status.run.succeeded else None
    ways = [f"call {to_call} successfully"] if to_call else []
    ways += [_way_to_fill(name, status) for name in needs if to_call not in status.options.slot(name).filled_by]
    return " and ".join(ways)


def _way_to_fill(name: str, status: FlowStatus) -> str:
    slot, is_refused = status.options.slot(name), status.says_no(name)
    if slot.set_by or (name in status.slots and status.slots[name].source == "app"):
        so_far = "its answer was no" if is_refused else "you cannot"
        return f"wait for the app to set {name} ({so_far}; tell the user)"
    if slot.from_result:
        return f"get {name} from {slot.from_result.tool}" + (" (its answer was no)" if is_refused else "")
    means = f" with {slot.from_arguments.tool}" if slot.from_arguments else ""
    if is_refused:
        return f"record {name}{means} as yes, but only if the user, who said no, now says so"
    if status.options.serves_slots and not means:
        return f"call set_slots with {name} if the user has already answered, or else ask the user for {name}"
    return f"ask the user for {name}, then record it{means}"
