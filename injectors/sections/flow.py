"""`flow`: where a configured procedure stands.

Invariant: a step whose tool succeeded is never shown as still to do, nor is any step before it.
"""

from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, RequestEnded, ToolAnswered
from injectors.options import FlowOptions, FlowStep
from injectors.refusals import doubt, took_effect
from injectors.values import as_text, pick, short_digest

MAX_RUNS = 32
_ENDINGS = {
    "ok": "succeeded",
    "failed": "failed",
    "empty": "found nothing",
    "running": "was still running",
    "declined": "was not run",
    "unknown": "timed out, and may have taken effect",
}


class Run(Struct, omit_defaults=True):
    """One pass through a flow."""

    flow: str
    key: str = ""
    """A digest of its key slot's value, or, for a flow with no key, of the call that started it."""
    succeeded: list[str] = []
    """Steps whose tool succeeded, or returned with no sign of a refusal."""
    discarded: list[str] = []
    """Steps whose tool succeeded in a branch that the client then left."""
    last_action: str = ""
    finished: bool = False
    set_aside: bool = False
    unconfirmed: list[str] = []
    """Those of `succeeded` whose tool only returned."""


class Runs(Struct, omit_defaults=True):
    runs: list[Run] = []
    """The most recently active last."""
    written_by_app_at: float | None = None


class Flow(Injector[Runs]):
    name = "flow"
    slice_type = Runs

    def observe(self, mine: Runs, event: Event, view: View) -> Runs:
        if not self.options.flows or not isinstance(event, ToolAnswered | RequestEnded):
            return mine
        mine.runs = [run for run in mine.runs if run.flow in self.options.flows]
        for run in list(mine.runs):
            if not run.set_aside and self._key(run.flow, view) not in ("", run.key):
                self._activate(mine, run.flow, view)
        if isinstance(event, ToolAnswered):
            self._read_call(mine, event, view)
        elif (written_at := view.facts.written_at.get("flow")) not in (None, mine.written_by_app_at):
            mine.written_by_app_at = written_at
            if view.facts.flow in self.options.flows:
                self._activate(mine, view.facts.flow, view)
            else:
                for run in mine.runs:
                    run.set_aside = True
        for run in mine.runs:
            run.finished = run.finished or (not run.set_aside and self._step(run, view) is None)
        return mine

    def recover(self, mine: Runs, abandoned: Runs, view: View) -> Runs:
        for theirs in abandoned.runs:
            if theirs.flow not in self.options.flows or not theirs.succeeded:
                continue
            run = next((run for run in mine.runs if (run.flow, run.key) == (theirs.flow, theirs.key)), None)
            if run is None:
                busy = any(run.flow == theirs.flow and not run.set_aside for run in mine.runs)
                run = Run(theirs.flow, theirs.key, set_aside=busy or theirs.set_aside)
                mine.runs = [run, *mine.runs[1 - MAX_RUNS :]]
            undone = [step for step in theirs.succeeded if step not in run.succeeded]
            run.succeeded += undone
            run.discarded += undone
            run.unconfirmed += [step for step in undone if step in theirs.unconfirmed]
        return mine

    def render(self, mine: Runs, view: View) -> list[Line]:
        current = self._current(mine)
        shown = current[-1:] + [run for run in current[:-1] if self._step(run, view)][::-1]
        resumed = next((run for run in shown if self._step(run, view)), None)
        return [Line(self._describe(run, run is resumed, view), Urgency.IMPORTANT) for run in shown]

    def report(self, mine: Runs, view: View) -> dict[str, Any]:
        current = self._current(mine)
        for run in reversed(current):
            if step := self._step(run, view):
                return {"flow": {"name": run.flow, "step": step.name, "missing": self._missing(run, step, view)}}
        return {"flow": {"name": current[-1].flow, "step": None, "missing": []} if current else None}

    def _current(self, mine: Runs) -> list[Run]:
        return [run for run in mine.runs if not run.set_aside and run.flow in self.options.flows]

    def _key(self, flow: str, view: View) -> str:
        slot = view.slices["slots"].slots.get(self.options.flows[flow].key)
        return short_digest(as_text(slot.value)) if slot else ""

    def _activate(self, mine: Runs, flow: str, view: View, started_by: str = "") -> Run:
        held = next((run for run in self._current(mine) if run.flow == flow), None)
        key = self._key(flow, view) or (held.key if held else "")
        if not self.options.flows[flow].key and started_by and (held is None or held.finished):
            key = started_by
        run = next((run for run in mine.runs if (run.flow, run.key) == (flow, key)), None)
        if run is None:
            run = held if held and not held.key and not held.finished else Run(flow)
        if held:
            held.set_aside = True
        run.key, run.set_aside = key, False
        mine.runs = [*(other for other in mine.runs[1 - MAX_RUNS :] if other is not run), run]
        return run

    def _read_call(self, mine: Runs, event: ToolAnswered, view: View) -> None:
        tool, flows = event.call.name, self.options.flows
        # A tool that several flows share belongs to the one under way; only otherwise does it start one.
        under_way = [run.flow for run in reversed(self._current(mine)) if not run.finished]
        candidates = [name for name in under_way if tool in flows[name].tools]
        candidates += [name for name, flow in flows.items() if tool in flow.starts_on]
        candidates += [run.flow for run in self._current(mine) if tool in flows[run.flow].tools]
        if not candidates:
            return
        flow = flows[candidates[0]]
        key, named = self._key(candidates[0], view), self._key_named_by(event, flow)
        if key and named and named != key:  # A refund of the first order does not settle the second.
            run = _run_aside(mine, candidates[0], named)
        else:
            run = self._activate(mine, candidates[0], view, event.call.digest[:12] if tool in flow.starts_on else "")
        run.last_action = f"{tool} {self._ending(event)}"
        if took_effect(event, self.options.tool(tool)):
            current = self._step(run, view)
            step = (
                current if current and current.tool == tool else next((s for s in flow.steps if s.tool == tool), None)
            )
            if step and step.name not in run.succeeded:
                run.succeeded.append(step.name)
                run.unconfirmed += [step.name] if event.outcome != "ok" else []
            run.discarded = [name for name in run.discarded if not step or name != step.name]

    def _ending(self, event: ToolAnswered) -> str:
        if event.outcome != "returned":
            return _ENDINGS[event.outcome]
        if sign := doubt(event.call, event.text, event.output):
            return f"returned {sign}" if sign.startswith("status ") else f'returned "{sign}"'
        return "returned without confirming success" if self.options.tool(event.call.name).success_when else "returned"

    def _key_named_by(self, event: ToolAnswered, flow: FlowOptions) -> str:
        source = self.options.slot(flow.key or "").from_arguments
        value = pick(source.path, event.call.arguments) if source else None
        return "" if value is None else short_digest(as_text(value))

    def _missing(self, run: Run, step: FlowStep, view: View) -> list[str]:
        """A value that a lookup rejected is as good as none. One that went with a declined payment is still there."""
        flow, slots = self.options.flows[run.flow], view.slices["slots"].slots
        lookups = {
            *flow.starts_on,
            *(slot.from_result.tool for slot in self.options.slots.values() if slot.from_result),
        }
        actions = {each.tool for each in flow.steps} - lookups
        return [name for name in step.needs if name not in slots or slots[name].lookup_failed not in ("", *actions)]

    def _step(self, run: Run, view: View) -> FlowStep | None:
        steps = self.options.flows[run.flow].steps
        reached = max((index for index, step in enumerate(steps) if step.name in run.succeeded), default=0)
        # A discarded branch takes its slots along, but what it did stays done.
        later = (step for step in steps[reached:] if step.name not in run.discarded)
        undone = (s for s in later if (s.tool and s.name not in run.succeeded) or self._missing(run, s, view))
        return None if run.finished else next(undone, None)

    def _describe(self, run: Run, is_active: bool, view: View) -> str:
        steps, step = self.options.flows[run.flow].steps, self._step(run, view)
        if step and not is_active:
            return f"flow: {run.flow} is paused at {step.name}"
        parts = [f"flow: {run.flow} is complete"]
        if step:
            number = steps.index(step) + 1
            parts = [f"flow: {run.flow}, step {number} of {len(steps)}: {_named(step, run)}"]
            if missing := self._missing(run, step, view):
                parts.append(f"missing: {', '.join(missing)}")
        if run.last_action:
            parts.append(f"last action: {run.last_action}")
        if undone := [each.tool for each in steps if each.tool and each.name in run.discarded]:
            ending = "succeeded" if set(run.discarded).isdisjoint(run.unconfirmed) else "ran"
            parts.append(f"{', '.join(undone)} already {ending} in a discarded branch")
        if step and step is not steps[-1]:
            parts.append(f"next: {_named(steps[steps.index(step) + 1], run)}")
        return "; ".join(parts)


def _named(step: FlowStep, run: Run) -> str:
    return f"{step.name} ({step.tool})" if step.tool and step.name not in run.succeeded else step.name


def _run_aside(mine: Runs, flow: str, key: str) -> Run:
    run = next((run for run in mine.runs if (run.flow, run.key) == (flow, key)), None)
    if run is None:
        run = Run(flow, key, set_aside=True)
        mine.runs = [run, *mine.runs[1 - MAX_RUNS :]]
    return run
