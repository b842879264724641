"""What slots hold, which values a slot accepts, and the values that a call and its result give."""

import math
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct

from injectors.calls import Call
from injectors.options import SlotOptions, StatusOptions
from injectors.results import Result
from injectors.text import answer_in, as_text, parsed, pick

Source = Literal["user", "model", "tool", "app"]

MAX_VALUE_CHARS = 2000
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Slot(Struct, omit_defaults=True):
    value: Any
    source: Source
    lookup_failed: str = ""
    """The tool that failed when given this value."""

    @property
    def is_hearsay(self) -> bool:
        """It came through the model, in a call's arguments or by `set_slots`, so the model may change it."""
        return self.source in ("user", "model")


class SlotValues(Struct, omit_defaults=True):
    slots: dict[str, Slot] = {}
    """The conversation's own. A key slot here says which instance is the current one."""
    written_by_app_at: dict[str, float] = {}
    instances: dict[str, dict[str, Slot]] = {}
    """By `instance_id`, the most recently current last. Each holds its key slot too."""
    stated_early: dict[str, Slot] = {}
    """Said before any key was, and so for every instance that this turn opens."""


def conform(value: Any, options: SlotOptions) -> Any:
    """The value as the slot's type has it. Raises ValueError, whose message never holds the value."""
    value = _as_type(value, options.type)
    if options.type and type(value) not in _TYPES[options.type]:
        raise ValueError(f"must be of type {options.type}")
    if (isinstance(value, float) and not math.isfinite(value)) or len(as_text(value)) > MAX_VALUE_CHARS:
        raise ValueError(f"must be finite and at most {MAX_VALUE_CHARS} characters long")
    if options.enum:
        value = _member(value, options.enum)
    if options.pattern and not options.pattern.fullmatch(as_text(value)):
        raise ValueError(f"must match {options.pattern.pattern}")
    return value


def is_no(value: Any, options: SlotOptions) -> bool:
    """A slot with a pattern holds text, such as Norway's "NO", unless the pattern takes a yes too."""
    is_text = isinstance(value, str) and options.pattern and not any(map(options.pattern.fullmatch, ("yes", "true")))
    return not is_text and answer_in(value) is False


def _as_type(value: Any, kind: str | None) -> Any:
    if kind == "string":
        return str(value) if type(value) is int else value
    if kind == "boolean":
        return as_text(value) == "1" if as_text(value) in ("0", "1") else answer_in(value)
    return parsed(value) if kind and isinstance(value, str) else value


def _member(value: Any, members: tuple[Any, ...]) -> Any:
    text = as_text(value)
    same = [each for each in members if as_text(each) == text]
    alike = [each for each in members if as_text(each).casefold() == text.strip().casefold()]
    if not alike and not same:
        raise ValueError(f"must be one of {', '.join(map(as_text, members))}")
    return (same or alike)[0]


def in_arguments(options: StatusOptions, call: Call) -> dict[str, Any]:
    given = {}
    for name, slot in options.slots.items():
        if slot.from_arguments and slot.from_arguments.tool == options.as_written(call.name):
            given[name] = pick(slot.from_arguments.path, call.arguments)
    return {name: value for name, value in given.items() if value is not None}


def in_result(options: StatusOptions, result: Result) -> dict[str, Any]:
    tool, found = options.as_written(result.call.name), {}
    for name, slot in options.slots.items():
        if slot.from_result and slot.from_result.tool == tool:
            picked = (pick(slot.from_result.path, layer) for layer in result.values)
            value = next((each for each in picked if each is not None), None)
            # `{"approved": false}` reads as a call that did not take effect, and is a no all the same.
            if value is not None and (result.took_effect or _is_refusal(value, slot)):
                found[name] = value
    return found


def conforming(options: StatusOptions, values: dict[str, Any]) -> dict[str, Any]:
    """With None for a value that its slot refuses."""
    accepted = dict.fromkeys(values)
    for name, value in values.items():
        with suppress(ValueError):
            accepted[name] = conform(value, options.slot(name))
    return accepted


def without_refused(options: StatusOptions, values: dict[str, Any]) -> dict[str, Any]:
    """A refused value leaves the old one, except that an unclear answer leaves no earlier yes standing."""
    return {
        name: value
        for name, value in values.items()
        if value is not None or options.slot(name).type == "boolean" or options.slot(name).enum
    }


def _is_refusal(value: Any, options: SlotOptions) -> bool:
    return is_no(value, options) and (options.type == "boolean" or isinstance(value, bool))
