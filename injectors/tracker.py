"""Folds events into a thread's state, and renders it.

Invariant: the state after a history is the same whether it was folded at once or a request at a time.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from injectors.base import Alert, Injector, Line, View
from injectors.block import Block, lay_out
from injectors.events import Event, HistoryHidden, ModelReplied, ToolAnswered, ToolCalled, ToolReturned
from injectors.facts import Facts
from injectors.failure import describe
from injectors.options import StatusOptions
from injectors.quoting import clip
from injectors.registry import build_injectors
from injectors.verdict import judge

_MAX_WAITING = 256
_WAITING_STEPS = 3  # A call that later turns have passed over is rarely answered, and would be stored with every step.
_STORED_ARGUMENT_CHARS = 1000

FaultHandler = Callable[[str, Exception], None]


class Waiting(Struct, array_like=True):
    """A call that has no result yet."""

    step: int
    call: ToolCalled
    number: int
    """Which call of its tool this is."""


class _Checkpoint(Struct, omit_defaults=True):
    step: int = 1
    started_at: float | None = None
    replied_at: float | None = None
    partial: bool = False
    waiting: list[Waiting] = []
    secrets: list[str] = []
    slices: dict[str, Raw] = {}


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Checkpoint).decode


def storable(call: ToolCalled) -> ToolCalled:
    """A call that must outlast its request keeps only as much of its arguments as a block could quote."""
    return msgspec.structs.replace(call, arguments=clip(call.arguments, _STORED_ARGUMENT_CHARS))


class Tracker:
    """A tenant's injectors. All of them observe, so that a section switched on later is right at once."""

    def __init__(self, options: StatusOptions, on_fault: FaultHandler) -> None:
        self.options = options
        self.on_fault = on_fault
        self.injectors = build_injectors(options)
        self.shown = [injector for key, injector in self.injectors.items() if key in ("constraints", *options.sections)]
        self.decoders = {each.name: msgspec.json.Decoder(each.slice_type) for each in self.injectors.values()}

    def start(self, facts: Facts, now: float) -> "State":
        slices = {injector.name: injector.slice_type() for injector in self.injectors.values()}
        return State(self, View(now, facts, slices=slices), [])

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
        )
        for name, decoder in self.decoders.items():
            if name in saved.slices:
                try:
                    view.slices[name] = decoder.decode(saved.slices[name])
                except msgspec.ValidationError as error:
                    self.on_fault(name, error)
        return State(self, view, saved.waiting)


class State:
    """One request's own copy of a thread's state."""

    def __init__(self, tracker: Tracker, view: View, waiting: list[Waiting]) -> None:
        self.tracker = tracker
        self.view = view
        self.faults: list[str] = []
        """The injectors that raised during this request."""
        self.last_answered: Waiting | None = None
        """The call that the latest result was paired with."""
        self._waiting = waiting

    @property
    def lacks_slices(self) -> bool:
        """An injector is new since the checkpoint, or raised before it, and needs the whole history."""
        return len(self.view.slices) < len(self.tracker.injectors)

    def fold(self, events: Iterable[Event], seen_at: float | None = None, seconds: float | None = None) -> None:
        view, slices = self.view, self.view.slices
        view.seen_at = seen_at
        for event in events:
            if isinstance(event, ModelReplied):
                view.step += 1
                self._waiting = [each for each in self._waiting if each.step >= view.step - _WAITING_STEPS]
            elif isinstance(event, ToolCalled):
                tally = slices["tools"].tools.get(event.name) if "tools" in slices else None
                waiting = Waiting(view.step, event, tally.calls + 1 if tally else 1)
                self._waiting = [*self._waiting[-_MAX_WAITING:], waiting]
            elif isinstance(event, HistoryHidden):
                view.partial = True
            elif isinstance(event, ToolReturned):
                if not (answered := self._answer(event, seconds)):
                    continue
                event = answered
            for injector in self.tracker.injectors.values():
                if injector.name in slices:
                    try:
                        slices[injector.name] = injector.observe(slices[injector.name], event, view)
                    except Exception as error:
                        self._lose(injector, error)

    def recover(self, abandoned: "State") -> None:
        theirs = abandoned.view.slices
        for injector in self.tracker.injectors.values():
            if injector.name in theirs:
                changed = self._ask(injector, injector.recover, theirs[injector.name])
                if changed is not None:
                    self.view.slices[injector.name] = changed

    def block(self, *, quoting: bool = True) -> Block:
        lines: list[Line] = []
        handoff: list[Line] = []
        for injector in self.tracker.shown:
            rendered = self._ask(injector, lambda mine, view, source=injector: _checked(source.render(mine, view)))
            section = handoff if injector.name == "handoff" else lines
            section += (line for line in rendered or () if quoting or not line.quotes)
        return lay_out(lines, handoff, self.view, self.tracker.options.max_block_chars)

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"step": self.view.step}
        for injector in self.tracker.injectors.values():
            report |= self._ask(injector, injector.report) or {}
        return report | {"alerts": msgspec.to_builtins(self.block().alerts)}

    def checkpoint(self) -> Raw:
        view, slices = self.view, {}
        for injector in self.tracker.injectors.values():
            if (encoded := self._ask(injector, lambda mine, _: _encode(mine))) is not None:
                slices[injector.name] = Raw(encoded)
        waiting = [Waiting(w.step, storable(w.call), w.number) for w in self._waiting]
        saved = _Checkpoint(
            step=view.step,
            started_at=view.started_at,
            replied_at=view.replied_at,
            partial=view.partial,
            waiting=waiting,
            secrets=view.secrets,
            slices=slices,
        )
        return Raw(_encode(saved))

    def _answer(self, result: ToolReturned, seconds: float | None) -> ToolAnswered | None:
        """Ids repeat and can be empty: take the nearest turn's first open call of that id, else go by position."""
        waiting = list(enumerate(self._waiting))
        same_id = [(-each.step, index) for index, each in waiting if each.call.id == result.call_id]
        candidates = same_id or [(-each.step, index) for index, each in waiting if each.step == self.view.step]
        self.last_answered = self._waiting.pop(min(candidates)[1]) if candidates else None
        if not self.last_answered:
            return None
        call, phrases = self.last_answered.call, self.view.phrases
        verdict = judge(result.text, result.is_error, self.tracker.options.tool(call.name), call, phrases)
        failure = describe(verdict, phrases) if verdict.failed else None
        return ToolAnswered(
            call,
            result.text,
            failure,
            seconds,
            outcome=verdict.outcome,
            output=verdict.output,
            exit_code=verdict.exit_code,
            job=verdict.job,
            is_error=result.is_error,
        )

    def _ask(self, injector: Injector[Any], method: Callable[..., Any], *arguments: Any) -> Any:
        if injector.name not in self.view.slices:
            return None
        try:
            return method(self.view.slices[injector.name], *arguments, self.view)
        except Exception as error:
            self._lose(injector, error)
            return None

    def _lose(self, injector: Injector[Any], error: Exception) -> None:
        del self.view.slices[injector.name]
        self.faults.append(injector.name)
        self.tracker.on_fault(injector.name, error)


def _checked(lines: list[Line]) -> list[Line]:
    if not isinstance(lines, list):
        raise TypeError("render must return a list of Line")
    for line in lines:
        if not (isinstance(line, Line) and isinstance(line.text, str) and isinstance(line.urgency, int)):
            raise TypeError("render must return a list of Line")
        if not isinstance(line.gist or "", str) or (line.alert and not isinstance(line.alert, Alert)):
            raise TypeError("a Line's gist must be text, and its alert an Alert")
    return lines
