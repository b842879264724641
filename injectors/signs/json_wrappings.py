"""Finds the value in a result: JSON or a printed Python dict, and what its wrappings hold."""

import ast
import json
import warnings
from typing import Any

from injectors.values import as_text, parsed

_MAX_LITERAL = 4000  # `ast` is slow, and error objects are short.
_MAX_NOTED_CHARS = 200_000


def value_of(text: str) -> Any:
    value = parsed(text)
    if value is None and text.startswith(("{'", "[{'")) and len(text) < _MAX_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                return parsed(as_text(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None
    return value


def before_a_note(text: str) -> str | None:
    """The JSON at the start of a text, where a client has put a note on the lines after it."""
    if not text.startswith(('{"', '[{"', "{\n")) or len(text) > _MAX_NOTED_CHARS:
        return None
    try:
        end = json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None
    rest = text[end:].lstrip(" \r")
    return text[:end] if rest.startswith("\n") and not rest.lstrip().startswith(("{", "[{")) else None


def wrapped_text(value: Any) -> str | None:
    """The text of a value that only wraps it: MCP's content, `{"output": ...}`, or a JSON string."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict) and len(value) == 1:
        [(key, member)] = value.items()
        if key in ("output", "result") and isinstance(member, str):
            return member
        value = member if key == "content" else None
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    is_text = isinstance(value, dict) and value.get("type") == "text" and isinstance(value.get("text"), str)
    is_flagged = is_text and any(value.get(key) for key in ("error", "isError", "is_error"))
    return value["text"] if is_text and not is_flagged else None


def inner_object(value: Any) -> dict[str, Any] | None:
    """The object in `{"result": {...}}` and its like, JSON-RPC's included."""
    if isinstance(value, dict) and len(value) == (3 if "jsonrpc" in value else 2 if "sign" in value else 1):
        for key, member in value.items():
            wraps = key.lower() in ("result", "output", "response") or key.endswith("_response")
            if wraps and isinstance(member, dict):
                return member
    return None
