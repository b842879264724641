"""The form in which rules compare and store an argument's value."""

from typing import Any

from injectors.quoting import excerpt
from injectors.redaction import REDACTED
from injectors.values import as_text, short_digest

_LABEL_CHARS = 80
_BEFORE_DIGEST_CHARS = 66


def label(value: Any) -> str:
    """Short and without secrets. Where that loses something, a digest keeps two values apart."""
    text = as_text(value)
    shown = excerpt(text, _LABEL_CHARS)
    if shown.endswith("…") or REDACTED in shown:
        return f"{excerpt(text, _BEFORE_DIGEST_CHARS)} #{short_digest(text)}"
    return shown
