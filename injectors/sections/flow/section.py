"""`flow`: where a configured procedure stands.

Invariant: a step's call that has succeeded is never shown as still to make.
"""

from typing import Any

from injectors.base import Injector, Line, View
from injectors.calls import Call
from injectors.events import Event, RequestEnded, UserSaid
from injectors.options import StatusOptions
from injectors.results import Result
from injectors.sections.flow.lines import flow_lines, instance_report, summary
from injectors.sections.flow.progress import MAX_RUNS, FlowRun, FlowRuns, FlowStatus
from injectors.sections.slots.instances import key_digest, keys_named_by
from injectors.text import answer_in

_ENDINGS = {
    "ok": "succeeded",
    "failed": "failed",
    "empty": "found nothing",
    "running": "was still running",
    "declined": "was not run",
    "unknown": "timed out, and may have taken effect",
}


class Flow(Injector[FlowRuns]):
    name = "flow"
    slice_type = FlowRuns

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self.observed_events = (UserSaid, Result, RequestEnded) if options.flows else ()

    def observe(self, mine: FlowRuns, event: Event, view: View) -> FlowRuns:
        if isinstance(event, UserSaid):
            mine.user_spoke_at = view.step
            return mine
        mine.runs = [run for run in mine.runs if run.flow in self.options.flows]
        for name, flow in self.options.flows.items():
            if flow.always and not any(run.flow == name for run in mine.runs):
                self._activate(mine, name, view)
        for run in list(mine.runs):
            if not run.set_aside and self._key(run.flow, view) not in ("", run.key):
                self._activate(mine, run.flow, view)
        if isinstance(event, Result):
            self._read_call(mine, event, view)
        elif (written_at := view.facts.written_at.get("flow")) not in (None, mine.written_by_app_at):
            mine.written_by_app_at = written_at
            if view.facts.flow in self.options.flows:
                self._activate(mine, view.facts.flow, view).cancelled = False
            else:
                for run in mine.runs:
                    run.set_aside = run.dropped = True
        for run in mine.runs:
            if not run.finished and not run.dropped:
                self._note_its_end(FlowStatus(run, self.options, view))
        return mine

    def recover(self, mine: FlowRuns, abandoned: FlowRuns, view: View) -> FlowRuns:
        for theirs in abandoned.runs:
            if theirs.flow not in self.options.flows or not theirs.succeeded:
                continue
            run = mine.find(theirs.flow, theirs.key)
            if run is None:
                busy = any(run.flow == theirs.flow and not run.set_aside for run in mine.runs)
                run = FlowRun(theirs.flow, theirs.key, set_aside=busy or theirs.set_aside, dropped=theirs.dropped)
                mine.runs = [run, *mine.runs[1 - MAX_RUNS :]]
            undone = [step for step in theirs.succeeded if step not in run.succeeded]
            run.succeeded += undone
            run.discarded += undone
            run.unconfirmed += [step for step in undone if step in theirs.unconfirmed]
        return mine

    def render(self, mine: FlowRuns, view: View) -> list[Line]:
        if not mine.runs:
            return []
        current = [FlowStatus(run, self.options, view) for run in self._current(mine)]
        others = [each for each in self._others(mine, view) if each.run.succeeded and each.step]
        return flow_lines(current, others, view)

    def report(self, mine: FlowRuns, view: View) -> dict[str, Any]:
        current = [FlowStatus(run, self.options, view) for run in self._current(mine)]
        shown = [each for each in current if each.step] or current
        report: dict[str, Any] = {"flow": summary(shown[-1]) if shown else None}
        return report | {"flows": [instance_report(each, view) for each in (*self._others(mine, view), *current)]}

    def _current(self, mine: FlowRuns) -> list[FlowRun]:
        return [run for run in mine.runs if not run.set_aside and run.flow in self.options.flows]

    def _others(self, mine: FlowRuns, view: View) -> list[FlowStatus]:
        """The other instances of the flows that have a current one."""
        flows = {run.flow for run in self._current(mine) if self.options.flows[run.flow].key}
        aside = (run for run in mine.runs if run.set_aside and not run.dropped and run.flow in flows)
        return [each for each in (FlowStatus(run, self.options, view) for run in aside) if each.flow.key in each.slots]

    def _key(self, flow: str, view: View) -> str:
        slot = view.slices["slots"].slots.get(self.options.flows[flow].key)
        return key_digest(slot.value) if slot else ""

    def key_for(self, flow: str, call: Call, view: View) -> str:
        """That of the instance which the call names, else of the current one."""
        value = keys_named_by(call, self.options).get(self.options.flows[flow].key or "")
        return self._key(flow, view) if value is None else key_digest(value)

    def run_of(self, mine: FlowRuns, flow: str, call: Call, view: View) -> FlowRun | None:
        """The run that a call belongs to, if there is one yet."""
        current = mine.current(flow)
        if key := self.key_for(flow, call, view):
            run = mine.find(flow, key) or (current if current and not current.key else None)
        else:
            run = current or (None if self.options.flows[flow].key else mine.find(flow, ""))
        return run if run and not run.dropped else None

    def _activate(self, mine: FlowRuns, flow: str, view: View, key: str = "") -> FlowRun:
        active = mine.current(flow)
        key = key or self._key(flow, view) or (active.key if active else "")
        run = mine.find(flow, key)
        if run is None:
            run = active if active and not (active.key or active.finished or active.cancelled) else FlowRun(flow)
        if active:
            active.set_aside = True
        run.key, run.set_aside, run.dropped = key, False, False
        mine.runs = [*(other for other in mine.runs[1 - MAX_RUNS :] if other is not run), run]
        return run

    def _read_call(self, mine: FlowRuns, result: Result, view: View) -> None:
        call, flows = result.call, self.options.flows
        tool = self.options.as_written(call.name)
        begun = {name: self.run_of(mine, name, call, view) for name in flows if tool in flows[name].tools}
        if not (owner := self._owner(mine, begun, tool, view)):
            return
        self._credit(self._run_to_credit(mine, owner, call, view), result, view)
        # The other flows with this tool are credited too, or they could never pass their step for it.
        for name, run in begun.items():
            if name != owner and (run or tool in flows[name].starts_on):
                other = run or mine.add_aside(name, self.key_for(name, call, view))
                self._credit(other, result, view, only_its_next_step=True)

    def _owner(self, mine: FlowRuns, begun: dict[str, FlowRun | None], tool: str, view: View) -> str | None:
        """A tool that several flows share belongs to the one under way; only otherwise does it start one."""
        recent = [run.flow for run in reversed(self._current(mine)) if run.flow in begun]
        candidates = [name for name in recent if not self._is_over(begun[name] or mine.current(name), view)]
        candidates += [name for name in begun if tool in self.options.flows[name].starts_on]
        candidates += [*recent, *(name for name in begun if begun[name])]
        return next(iter(candidates), None)

    def _is_over(self, run: FlowRun | None, view: View) -> bool:
        return run is None or FlowStatus(run, self.options, view).step is None

    def _run_to_credit(self, mine: FlowRuns, name: str, call: Call, view: View) -> FlowRun:
        flow, active = self.options.flows[name], mine.current(name)
        if flow.key:
            named, current = self.key_for(name, call, view), self._key(name, view) or (active.key if active else "")
            if current and named not in ("", current):  # A refund of one order does not settle another.
                return mine.add_aside(name, named)
            return self._activate(mine, name, view, named)
        if self.options.as_written(call.name) not in flow.starts_on or not self._is_over(active, view):
            return self._activate(mine, name, view)
        if active and not mine.find(name, call.digest[:12]):
            self._forget_answers(name, call, view)
        return self._activate(mine, name, view, call.digest[:12])

    def _forget_answers(self, flow: str, call: Call, view: View) -> None:
        """A yes or no that was given for one pass through a flow with no key is none for the next."""
        slots = view.slices["slots"].slots
        for name in self.options.flows[flow].slots & slots.keys():
            options, slot = self.options.slot(name), slots[name]
            is_an_answer = options.set_by or (slot.is_hearsay and answer_in(slot.value) is not None)
            if is_an_answer and not options.shared and self.options.as_written(call.name) not in options.filled_by:
                del slots[name]

    def _credit(self, run: FlowRun, result: Result, view: View, *, only_its_next_step: bool = False) -> None:
        tool, flow = self.options.as_written(result.call.name), self.options.flows[run.flow]
        run.last_action = f"{tool} {self._ending(result)}"
        if tool in flow.starts_on:
            run.cancelled = run.dropped = False
        run.is_waiting = result.outcome in ("declined", "running")
        steps = [*FlowStatus(run, self.options, view).open_steps()[:1], *(() if only_its_next_step else flow.steps)]
        if not (step := next((each for each in steps if each.tool == tool), None)):
            return
        if not result.took_effect:
            run.failures[step.name] = run.failures.get(step.name, 0) + 1
            return
        if step.name not in run.succeeded:
            run.succeeded.append(step.name)
            run.unconfirmed += [step.name] if result.outcome != "ok" else []
        run.discarded = [name for name in run.discarded if name != step.name]

    @staticmethod
    def _note_its_end(status: FlowStatus) -> None:
        """A run that has only skipped its last step is not finished: the step's condition may yet come true."""
        run, last = status.run, status.flow.steps[-1]
        is_barred = run.cancelled and last.name not in run.succeeded
        run.finished = not (is_barred or status.open_steps() or status.skips(last))
        run.cancelled = status.is_cancelled

    def _ending(self, result: Result) -> str:
        if result.outcome != "returned":
            return _ENDINGS[result.outcome]
        if sign := result.doubt:
            return f"returned {sign}" if sign.startswith("status ") else f'returned "{sign}"'
        return "returned without confirming success" if result.tool_options.success_when else "returned"
