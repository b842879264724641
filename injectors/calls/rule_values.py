"""The form in which rules compare and store an argument's value."""

from typing import Any

from msgspec.structs import replace

from injectors.calls.call import Call
from injectors.options import StatusOptions
from injectors.text import REDACTED, as_text, excerpt, pick, short_digest

_MAX_CHARS = 80
_BEFORE_DIGEST_CHARS = 66


def rule_value(path: str, call: Call) -> str | None:
    """None where the call has no such argument."""
    if path in call.rule_values:
        return call.rule_values[path]
    value = pick(path, call.arguments)
    return None if value is None else _comparable(value)


def with_rule_values(call: Call, options: StatusOptions) -> Call:
    """The call, made to count the same once its arguments have been cut for the store."""
    values = {path: rule_value(path, call) for tool, path in options.argument_paths if tool == call.name}
    return replace(call, rule_values={path: value for path, value in values.items() if value is not None})


def _comparable(value: Any) -> str:
    """Short and without secrets. Where that loses something, a digest keeps two values apart."""
    text = as_text(value)
    shown = excerpt(text, _MAX_CHARS)
    if shown.endswith("…") or REDACTED in shown:
        return f"{excerpt(text, _BEFORE_DIGEST_CHARS)} #{short_digest(text)}"
    return shown
