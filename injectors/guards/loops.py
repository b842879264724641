"""`loops`: a call that a loop's alert is about may not be made once more, unless an edit comes first."""

from collections.abc import Collection, Sequence

from injectors.base import View
from injectors.calls import Call
from injectors.events import Event, ModelReplied, RequestEnded
from injectors.guards.rule import GuardState, Rule
from injectors.options import StatusOptions
from injectors.sections import Loop, Loops

_HOW_IT_LOOPS = {
    "failing": "This very call has failed {} times.",
    "repeat": "This very call has given the same result {} times running.",
    "cycle": "It is part of a cycle of calls that has gone round {} times with the same results.",
}


class LoopRule(Rule):
    kind = "loops"
    observed_events = (ModelReplied, Call, RequestEnded)

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self._section = Loops(options)
        self._is_wanted = self.kind in options.enforced or Loops.name in options.sections

    @property
    def is_idle(self) -> bool:
        return False

    def tools(self, state: GuardState) -> Collection[str]:
        return [tool for loop in state.loops for tool in loop.tools] if state.loops else ()

    def observe(self, state: GuardState, event: Event, view: View) -> None:
        if not isinstance(event, Call):
            turns = Loops.slice_in(view) if self._is_wanted else None
            step = view.step - 1 if isinstance(event, ModelReplied) else view.step
            state.loops = self._section.under_way(turns, step) if turns else []
        elif state.loops and _is_a_new_edit(event, state.loops):
            state.loops = []

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        if not (loop := _loop_of(call, state.loops)) or any(_is_a_new_edit(each, state.loops) for each in earlier):
            return None
        how = _HOW_IT_LOOPS[loop.alert.kind].format(loop.alert.count)
        return f"{how} Do something different, or tell the user what stops you."


def _is_a_new_edit(call: Call, loops: Sequence[Loop]) -> bool:
    """After one, a call that looped may turn out otherwise."""
    return call.edits and not _loop_of(call, loops)


def _loop_of(call: Call, loops: Sequence[Loop]) -> Loop | None:
    return next((loop for loop in loops if call.identity in loop.calls), None)
