"""What slots hold, and which values a slot accepts."""

import math
from typing import Any, Literal

from msgspec import Struct

from injectors.answers import answer_in
from injectors.options import SlotOptions
from injectors.values import as_text, parsed

Source = Literal["user", "tool", "app"]

MAX_VALUE_CHARS = 2000
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Slot(Struct, omit_defaults=True):
    value: Any
    source: Source
    lookup_failed: str = ""
    """The tool that failed when given this value."""


class Values(Struct, omit_defaults=True):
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
