"""The calls that a script may make, as ordinary calls."""

from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from injectors.calls import Call, read_name
from injectors.clients import UNKNOWN, script_tool_of
from injectors.text import short_digest


class UnknownArgumentError(Exception):
    pass


class PartlyKnown(dict[str, Any]):
    """Arguments that a script computes in part. Reading such a one raises, so only a rule that needs it is stopped."""

    def __init__(self, arguments: Any) -> None:
        self._given = arguments if isinstance(arguments, dict) else None
        super().__init__({key: value for key, value in (self._given or {}).items() if not _has_unknown(value)})

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self and (self._given is None or key in self._given):
            raise UnknownArgumentError
        return super().get(key, default)

    def values(self) -> NoReturn:
        raise UnknownArgumentError


class _OtherCall(Call):
    """Of a tool that is no shell and has no files, so what the script computes for it is no command or path."""

    path = ""

    @property
    def named_arguments(self) -> dict[str, Any]:
        return dict(self.arguments)


def inner_call(script: Call, number: int, name: str, arguments: Any) -> Call:
    kind, tool = Call, read_name(name)
    if _has_unknown(arguments):
        arguments = PartlyKnown(arguments)
        kind = Call if tool.is_shell or tool.polls or tool.edits or tool.reads_files or tool.searches else _OtherCall
    digest = short_digest(msgspec.json.encode([name, arguments], order="sorted").decode())
    return kind(f"{script.id}.{number}", name, arguments, digest)


def calls_within(script: Call) -> Iterator[tuple[Call, bool]]:
    """Each, and whether it may be made any number of times. One that could be of any tool has no name."""
    tool = script_tool_of(script)
    for number, (name, arguments, may_repeat) in enumerate(tool.possible_calls(script.arguments) if tool else (), 1):
        yield inner_call(script, number, name, arguments), may_repeat


def as_far_as_known(call: Call) -> Call:
    """A call that anything may read."""
    is_partial = isinstance(call.arguments, PartlyKnown)
    return Call(call.id, call.name, dict(call.arguments), call.digest) if is_partial else call


def may_change(call: Call) -> list[str]:
    """The files, folders and patterns. `.` where they cannot be told."""
    try:
        return [*call.rewrites, *(path for path, how in call.touches if how != "reads")] if call.name else ["."]
    except UnknownArgumentError:
        return ["."]


def _has_unknown(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value is UNKNOWN
