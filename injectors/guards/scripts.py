"""The calls that a script may make, as ordinary calls."""

from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from injectors.calls import Call
from injectors.clients import UNKNOWN, script_tool_of
from injectors.text import short_digest


class UnknownArgumentError(Exception):
    pass


class PartlyKnown(dict[str, Any]):
    """Arguments that a script computes in part. Reading such a one raises, so only a rule that needs it is stopped."""

    def __init__(self, arguments: Any) -> None:
        self._is_object = isinstance(arguments, dict)
        self._unknown = {key for key in arguments if _has_unknown(arguments[key])} if self._is_object else set()
        super().__init__(
            {key: arguments[key] for key in arguments if key not in self._unknown} if self._is_object else {}
        )

    def get(self, key: str, default: Any = None) -> Any:
        if key in self._unknown or not self._is_object:
            raise UnknownArgumentError
        return super().get(key, default)

    def values(self) -> NoReturn:
        raise UnknownArgumentError


def inner_call(script: Call, number: int, name: str, arguments: Any) -> Call:
    digest = short_digest(msgspec.json.encode([name, arguments], order="sorted", enc_hook=dict).decode())
    return Call(f"{script.id}.{number}", name, arguments, digest)


def calls_within(script: Call) -> Iterator[tuple[Call, bool]]:
    """Each, and whether it may be made any number of times. One that could be of any tool has no name."""
    tool = script_tool_of(script)
    for number, (name, arguments, may_repeat) in enumerate(tool.possible_calls(script.arguments) if tool else (), 1):
        yield (
            inner_call(script, number, name, PartlyKnown(arguments) if _has_unknown(arguments) else arguments),
            may_repeat,
        )


def _has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN
