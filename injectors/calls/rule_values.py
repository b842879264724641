"""The form in which rules compare and store an argument's value."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from injectors.calls.call import Call
from injectors.options import StatusOptions, names_tool
from injectors.text import REDACTED, SHORT_ID, as_text, defuse, excerpt, pick, short_digest

_MAX_CHARS = 80
_BEFORE_DIGEST_CHARS = 66
_DIGEST = re.compile(rf"(?:…|{re.escape(REDACTED)}.*) #([0-9a-f]{{12}})$")


def rule_value(path: str, call: Call) -> str | None:
    """None where the call has no such argument."""
    if path in call.rule_values:
        return call.rule_values[path]
    if (value := pick(path, call.arguments)) is None:
        return None
    return value if type(value) is str and SHORT_ID.fullmatch(value) else _comparable(value)


@lru_cache(maxsize=4096)
def rule_key(value: str) -> str:
    """What rule values are compared by: a digest of the argument, and so the same whatever is redacted of it."""
    return found[1] if (found := _DIGEST.search(value)) else short_digest(value)


def released_values(path: str, call: Call) -> tuple[str, str]:
    """What 0.1.0 stored for the argument: the first where it saw no secret in a short one, and else the second."""
    text = as_text(pick(path, call.arguments))
    return _on_one_line(text), _with_digest(text, text)


def with_rule_values(call: Call, options: StatusOptions) -> Call:
    """The call, made to count the same once its arguments have been cut for the store."""
    values = {}
    for tool, path in options.argument_paths:
        if names_tool(tool, call.name) and (value := rule_value(path, call)) is not None:
            values[path] = value
    return replace(call, rule_values=values) if values else call


def _comparable(value: Any) -> str:
    """Short and without secrets. Where that loses something, a digest keeps two values apart."""
    text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)  # Gemini writes 7 as 7.0.
    shown = excerpt(text, _MAX_CHARS)
    if shown.endswith("…") or REDACTED in shown:
        line = _on_one_line(text)
        return _with_digest(text, line if len(line) <= _MAX_CHARS else text)
    return shown


def _with_digest(text: str, digested: str) -> str:
    return f"{excerpt(text, _BEFORE_DIGEST_CHARS)} #{short_digest(digested)}"


def _on_one_line(text: str) -> str:
    return defuse(" ".join(text.split()))
