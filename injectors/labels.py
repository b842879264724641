"""The form in which rules compare and store an argument's value."""

from typing import Any

from msgspec.structs import replace

from injectors.events import ToolCalled
from injectors.options import StatusOptions
from injectors.quoting import excerpt
from injectors.redaction import REDACTED
from injectors.values import as_text, pick, short_digest

_LABEL_CHARS = 80
_BEFORE_DIGEST_CHARS = 66


def label_at(path: str, call: ToolCalled) -> str | None:
    """None where the call has no such argument."""
    if path in call.labels:
        return call.labels[path]
    value = pick(path, call.arguments)
    return None if value is None else _label(value)


def labelled(call: ToolCalled, options: StatusOptions) -> ToolCalled:
    """The call, made to count the same once its arguments have been cut for the store."""
    labels = {path: label_at(path, call) for tool, path in options.argument_paths if tool == call.name}
    return replace(call, labels={path: label for path, label in labels.items() if label is not None})


def _label(value: Any) -> str:
    """Short and without secrets. Where that loses something, a digest keeps two values apart."""
    text = as_text(value)
    shown = excerpt(text, _LABEL_CHARS)
    if shown.endswith("…") or REDACTED in shown:
        return f"{excerpt(text, _BEFORE_DIGEST_CHARS)} #{short_digest(text)}"
    return shown
