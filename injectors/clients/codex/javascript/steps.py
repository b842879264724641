"""What a script does: the calls that it makes, and what it prints of their results."""

from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class ScriptCall:
    name: str
    arguments: Any
    is_awaited: bool = False
    is_parallel: bool = False
    is_settled: bool = False
    """Its failure does not end the script."""


@dataclass(frozen=True)
class Returned:
    """What a call gave, or the member of it that `path` leads to."""

    call: ScriptCall
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Printed:
    value: Any
    """Plain data, a `Returned`, a `Text`, or a list or an object that holds them."""


@dataclass(frozen=True)
class Text:
    """Strings and results, joined."""

    pieces: tuple[Any, ...]


@dataclass(frozen=True)
class Script:
    steps: list[ScriptCall | Printed]
    prints_more: bool
    """It ends in code that calls no tool, and of whose output nothing is known."""


def is_data(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_data, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Returned | Text)
