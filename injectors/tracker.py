"""Folds events into a thread's state, and renders it.

Invariant: the state after a history is the same whether it was folded at once or a request at a time.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from injectors.base import Alert, Line, View
from injectors.block import Block, lay_out
from injectors.calls import MAX_CHANGES, Call
from injectors.clients import script_tool_of
from injectors.events import (
    Assigned,
    Event,
    HistoryCompacted,
    HistoryHidden,
    InnerEvent,
    Interjected,
    ModelReplied,
    ToolReturned,
    UserSaid,
)
from injectors.facts import Facts
from injectors.guards import GUARDS, as_far_as_known, calls_within, inner_call, may_change
from injectors.options import StatusOptions
from injectors.registry import build_injectors
from injectors.results import Result
from injectors.sections import Todos, Tools
from injectors.shell import resolved
from injectors.text import clip, decode_deferred, encode_deferred, short_digest

_WAITING_STEPS = 3  # A call that later turns have passed over is rarely answered, and would be stored with every step.
_STORED_ARGUMENT_CHARS = 1000
_MAX_HEARD = 16
_INHERITED = ("environment", "handoff", "slots", "flow")  # The slices that a sub-agent keeps from its parent.

FaultHandler = Callable[[str, Exception], None]
Quoting = Literal["all", "no_results", "none"]
"""Whose words a block may hold, given its place in the prompt."""


class OpenCall(Struct, array_like=True):
    """A call that has no result yet."""

    step: int
    call: Call
    number: int
    """Which call of its tool this is."""
    is_deferred: bool = False
    """It is a script, which injectors observe only once its result shows what it called."""


class _Checkpoint(Struct, omit_defaults=True):
    step: int = 1
    started_at: float | None = None
    replied_at: float | None = None
    partial: bool = False
    waiting: list[OpenCall] = []
    secrets: list[str] = []
    slices: dict[str, Raw] = {}
    heard: list[str] = []
    agent: str = ""


_step = attrgetter("step")
_encode = msgspec.json.Encoder(enc_hook=encode_deferred).encode
_decode = msgspec.json.Decoder(_Checkpoint).decode


def storable(call: Call) -> Call:
    """A call that must outlast its request keeps only as much of its arguments as a block could quote."""
    return msgspec.structs.replace(call, arguments=clip(call.arguments, _STORED_ARGUMENT_CHARS))


class Tracker:
    """A tenant's injectors. All of them observe, so that a section switched on later is right at once."""

    def __init__(self, options: StatusOptions, on_fault: FaultHandler) -> None:
        self.options = options
        self.on_fault = on_fault
        self.injectors = build_injectors(options)
        shown = (GUARDS, "constraints", *options.sections)
        self.shown = [injector for key, injector in self.injectors.items() if key in shown]
        self.decoders = {
            each.name: msgspec.json.Decoder(each.slice_type, dec_hook=decode_deferred)
            for each in self.injectors.values()
        }
        self.stored_keys = {each.name: each.stored_as or each.name for each in self.injectors.values()}
        self.observers = cache(self._observers)

    def _observers(self, kind: type) -> list[tuple[str, Callable[[Any, Event, View], Any]]]:
        return [(each.name, each.observe) for each in self.injectors.values() if issubclass(kind, each.observed_events)]

    def start(self, facts: Facts, now: float) -> "State":
        slices = {injector.name: injector.slice_type() for injector in self.injectors.values()}
        return State(self, View(now, facts, slices=slices, configured_environment=self.options.environment), [])

    def resume(self, checkpoint: bytes | Raw, facts: Facts, now: float) -> "State":
        saved = _decode(checkpoint)
        view = View(
            now,
            facts,
            step=saved.step,
            started_at=saved.started_at,
            replied_at=saved.replied_at,
            partial=saved.partial,
            secrets=saved.secrets,
            configured_environment=self.options.environment,
        )
        for name, key in self.stored_keys.items():
            if key in saved.slices:
                try:
                    view.slices[name] = self.decoders[name].decode(saved.slices[key])
                except Exception as error:
                    self.on_fault(name, error)
        state = State(self, view, saved.waiting)
        state.heard, state.agent = saved.heard, saved.agent
        return state


class State:
    """One request's own copy of a thread's state."""

    def __init__(self, tracker: Tracker, view: View, waiting: list[OpenCall]) -> None:
        self.tracker = tracker
        self.view = view
        self.faults: list[str] = []
        """The injectors that raised during this request."""
        self.last_answered: OpenCall | None = None
        """The call that the latest result was paired with."""
        self.user_spoke = False
        """The user's words, or a new task, came during this request."""
        self.heard: list[str] = []
        """Digests of what the user has said since the model's last turn."""
        self.agent = ""
        """A digest of the name of the sub-agent whose state this is, where another agent has given it one."""
        self._waiting = waiting

    @property
    def lacks_slices(self) -> bool:
        """An injector is new since the checkpoint, or raised before it, and needs the whole history."""
        return len(self.view.slices) < len(self.tracker.injectors)

    def fold(
        self, events: Iterable[Event | InnerEvent], seen_at: float | None = None, seconds: float | None = None
    ) -> None:
        self.view.seen_at = seen_at
        for event in events:
            if isinstance(event, Call):
                self._open_call(event)
            elif isinstance(event, ToolReturned):
                self._take_result(event, seconds)
            elif isinstance(event, ModelReplied):
                self._begin_turn(event)
            elif isinstance(event, UserSaid | Interjected):
                self._note_user_message(event)
            elif isinstance(event, Assigned):
                self._switch_agent(short_digest(event.agent))
            elif isinstance(event, HistoryCompacted):
                self._notify(
                    HistoryCompacted(tuple(each.call for each in self._waiting if each.step == self.view.step))
                )
            else:
                self.view.partial = self.view.partial or isinstance(event, HistoryHidden)
                self._notify(event)

    def recover(self, abandoned: "State") -> None:
        slices, theirs = self.view.slices, abandoned.view.slices
        for injector in self.tracker.injectors.values():
            try:
                if (name := injector.name) in slices and name in theirs:
                    recovered = injector.recover(slices[name], theirs[name], self.view)
                    slices[name] = slices[name] if recovered is None else recovered
            except Exception as error:
                self._drop_section(name, error)

    def block(self, *, quoting: Quoting = "all", replaces: bool = False) -> Block:
        lines: list[Line] = []
        handoff: list[Line] = []
        view, slices = self.view, self.view.slices
        view.replaces = replaces
        for injector in self.tracker.shown:
            try:
                if (name := injector.name) in slices and (rendered := injector.render(slices[name], view)) != []:
                    _check_lines(rendered)
                    section = handoff if name == "handoff" else lines
                    section += rendered if quoting == "all" else [_quoting_less(line, quoting) for line in rendered]
            except Exception as error:
                self._drop_section(name, error)
        return lay_out(lines, [line for line in handoff if line.text], view, self.tracker.options, replaces)

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"step": self.view.step}
        for injector in self.tracker.injectors.values():
            try:
                if (name := injector.name) in self.view.slices:
                    report |= injector.report(self.view.slices[name], self.view) or {}
            except Exception as error:
                self._drop_section(name, error)
        return report | {"alerts": msgspec.to_builtins(self.block().alerts)}

    def checkpoint(self) -> Raw:
        view, slices = self.view, {}
        for injector in self.tracker.injectors.values():
            try:
                if (name := injector.name) in view.slices:
                    slices[self.tracker.stored_keys[name]] = Raw(_encode(view.slices[name]))
            except Exception as error:
                self._drop_section(name, error)
        waiting = [OpenCall(w.step, storable(w.call), w.number, w.is_deferred) for w in self._waiting]
        saved = _Checkpoint(
            step=view.step,
            started_at=view.started_at,
            replied_at=view.replied_at,
            partial=view.partial,
            waiting=waiting,
            secrets=view.secrets,
            slices=slices,
            heard=self.heard,
            agent=self.agent,
        )
        return Raw(_encode(saved))

    def _notify(self, event: Event) -> None:
        view, slices = self.view, self.view.slices
        kind: type = event.__class__
        for name, observe in self.tracker.observers(kind):
            if name in slices:
                try:
                    slices[name] = observe(slices[name], event, view)
                except Exception as error:
                    self._drop_section(name, error)

    def _begin_turn(self, event: ModelReplied) -> None:
        for each in self._waiting:
            if each.is_deferred:
                each.is_deferred = False
                self._notify_script(each.call)
        self.view.step += 1
        if self._waiting:
            self._waiting = [each for each in self._waiting if each.step >= self.view.step - _WAITING_STEPS]
        self.heard = []
        self._notify(event)

    def _note_user_message(self, event: UserSaid | Interjected) -> None:
        digest = short_digest(event.text)
        if isinstance(event, UserSaid) or digest not in self.heard:
            self.heard, self.user_spoke = [*self.heard[1 - _MAX_HEARD :], digest], True
            self._notify(UserSaid(event.text))

    def _switch_agent(self, agent: str) -> None:
        """Forgets the work of the agent whose history this one has inherited."""
        if agent == self.agent:
            return
        view, plan = self.view, Todos.slice_in(self.view)
        kept = _INHERITED if plan and plan.kept_by_client else (*_INHERITED, "todos")
        for injector in self.tracker.injectors.values():
            if injector.name not in kept:
                view.slices[injector.name] = injector.slice_type()
        if plan:
            plan.updated_step = 1
        view.step, view.started_at, view.replied_at, view.partial = 1, view.seen_at, None, False
        view.limited_calls.clear()
        self.agent, self._waiting, self.user_spoke = agent, [], True

    def _numbered(self, call: Call) -> OpenCall:
        tally = tallies.tools.get(call.name) if (tallies := Tools.slice_in(self.view)) else None
        return OpenCall(self.view.step, call, tally.calls + 1 if tally else 1)

    def _open_call(self, call: Call) -> None:
        self._waiting.append(waiting := self._numbered(call))
        waiting.is_deferred = script_tool_of(call) is not None
        if not waiting.is_deferred:
            self._notify(call)

    def _take_result(self, result: ToolReturned, seconds: float | None) -> None:
        if not (waiting := self._pair(result)):
            self.last_answered = None
            return
        self.last_answered = waiting
        if not waiting.is_deferred:
            self._notify(self._result(waiting.call, result, seconds))
            return
        if not (pairs := _calls_inside(waiting.call, result)):
            self._take_unread_script(waiting.call, result, seconds)
            return
        for call, _ in pairs:
            self.last_answered = self._numbered(call) if len(pairs) == 1 else None
            self._notify(call)
        for call, returned in pairs:
            self._notify(self._result(call, returned, seconds if len(pairs) == 1 else None))

    def _take_unread_script(self, script: Call, returned: ToolReturned, seconds: float | None) -> None:
        self.last_answered, result = self._numbered(script), self._result(script, returned, seconds)
        within = self._notify_script(script, has_run=not result.is_declined)
        changes = dict.fromkeys(path for call in within for path in may_change(call))
        result.possible_changes = [resolved(path, self.view.cwd) for path in list(changes)[:MAX_CHANGES]]
        self._notify(result)

    def _notify_script(self, script: Call, *, has_run: bool = True) -> list[Call]:
        """For one whose calls cannot be told. Gives those that it may have made, which count toward their limits."""
        self._notify(script)
        within = [call for call, _ in calls_within(script)] if has_run else []
        for call in within:
            if self.tracker.options.limit_key(call.name):
                self._notify(as_far_as_known(call))
        return within

    def _result(self, call: Call, returned: ToolReturned, seconds: float | None) -> Result:
        options, view = self.tracker.options, self.view
        return Result(call, returned.text, returned.is_error, options, view.phrases, cwd=view.cwd, seconds=seconds)

    def _pair(self, result: ToolReturned) -> OpenCall | None:
        """Ids repeat and can be empty: take the nearest turn's first open call of that id, else go by position."""
        waiting, end = self._waiting, len(self._waiting)
        while end:
            start = bisect_left(waiting, waiting[end - 1].step, key=_step)
            for index in range(start, end):
                if waiting[index].call.id == result.call_id:
                    return waiting.pop(index)
            end = start
        first = bisect_left(waiting, self.view.step, key=_step)
        return waiting.pop(first) if first < len(waiting) else None

    def _drop_section(self, name: str, error: Exception) -> None:
        del self.view.slices[name]
        self.faults.append(name)
        self.tracker.on_fault(name, error)


def _calls_inside(script: Call, result: ToolReturned) -> list[tuple[Call, ToolReturned]]:
    """The calls that a script made, each with its own result. Empty where they cannot be told."""
    pieces = result.pieces or (result.text,)
    pairs, tool = [], script_tool_of(script)
    for number, inner in enumerate((tool and tool.calls(script.arguments, pieces)) or (), 1):
        call = inner_call(script, number, inner.name, inner.arguments)
        pairs.append((call, ToolReturned(call.id, inner.result, inner.is_error)))
    return pairs


def _quoting_less(line: Line, quoting: Quoting) -> Line:
    if quoting == "none" and line.quotes:
        return line._replace(text="")
    return line if line.plain is None else line._replace(text=line.plain)


def _check_lines(lines: object) -> None:
    if not isinstance(lines, list):
        raise TypeError("render must return a list of Line")
    for line in lines:
        if not (isinstance(line, Line) and isinstance(line.text, str) and isinstance(line.urgency, int)):
            raise TypeError("render must return a list of Line")
        if not isinstance(line.plain or "", str):
            raise TypeError("a Line's plain form must be text")
        if not isinstance(line.gist or "", str) or (line.alert and not isinstance(line.alert, Alert)):
            raise TypeError("a Line's gist must be text, and its alert an Alert")
