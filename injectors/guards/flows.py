"""`flows`: a call waits until its flow has come to its step."""

from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call, read_name
from injectors.guards.rule import UNREADABLE, Guarded, Rule
from injectors.options import FlowStep, StatusOptions
from injectors.sections import Flow, Run, Runs, Slot, Slots, Standing, conforming, in_arguments, keys_named_by


class FlowRule(Rule):
    kind = "flows"
    needs_slices = frozenset([Slots.name, Flow.name])
    needs_store = True

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self._section = Flow(options)

    def tools(self, state: Guarded) -> Collection[str]:
        return self.options.flow_tools

    def judges_the_past(self, view: View) -> bool:
        """A call from before we came in may have had the app's approval, and a hidden turn may hold a step."""
        return view.seen_at is not None and not view.partial

    def objection(self, call: Call, state: Guarded, view: View, earlier: Sequence[Call] = ()) -> str | None:
        """The instance is the one that the call's arguments name, else the current one.

        The call waits while its flow has not begun, an earlier step is open, its own step is skipped or is the last and
        lacks a need, or the flow is cancelled. Slots that its own arguments fill count as filled. A tool that several
        flows have may go if one of those that have begun allows it.
        """
        flows = [name for name, flow in self.options.flows.items() if call.name in flow.tools]
        if not isinstance(call.arguments, dict) and any(self.options.flows[name].key for name in flows):
            return UNREADABLE
        mine: Runs = view.slices[Flow.name]
        runs = {name: self._section.run_of(mine, name, call, view) for name in flows}
        flows = [name for name in flows if runs[name] or call.name in self.options.flows[name].starts_on] or flows
        flows.sort(key=lambda name: mine.current(name) is None)
        reasons = []
        for name in flows:
            standing = self._supposing(call, runs[name] or Run(name, self._section.key_for(name, call, view)), view)
            reasons.append(_objection(standing, call.name, runs[name] is not None, view))
        return reasons[0] if reasons and all(reasons) else None

    def _supposing(self, call: Call, run: Run, view: View) -> Standing:
        """Where a run would stand with the values in a call's arguments."""
        standing = Standing(run, self.options, view)
        stated = keys_named_by(call, self.options) | conforming(self.options, in_arguments(self.options, call))
        for name, value in stated.items():
            if name in standing.slots and standing.slots[name].source != "user":
                continue
            if value is not None:
                standing.slots[name] = Slot(value, "user")
            elif name != standing.flow.key:
                standing.slots.pop(name, None)
        return standing


def _objection(standing: Standing, tool: str, has_begun: bool, view: View) -> str | None:
    """None if the flow lets the tool be called now. Where several steps have the tool, one is enough."""
    flow = standing.flow
    steps = [step for step in flow.steps if step.tool == tool]
    only_looks_again = tool in flow.starts_on and (read_name(tool).is_lookup or not flow.key or not steps)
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
        return None if read_name(tool).is_lookup else reason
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
