"""The data in a result, as JSON or a printed Python dict, however the client wrapped it."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from injectors.text import as_text, parsed

_MAX_WRAPPINGS = 4
_PRINTED_CONTENT = re.compile(
    r"""(?:CallToolResult\()?(?:_?meta=None,? )?(?:content=)?\[TextContent\(type='text', text="""
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
)
_MAX_LITERAL = 4000  # `ast` is slow, and error objects are short.
_MAX_NOTED_CHARS = 200_000
Fields = dict[str, Any]
"""An object's members, with their keys in lower case and without separators."""

MAX_KEYS = 40
EXIT_KEYS = ("exitcode", "returncode", "exitstatus")

_NUMBER = re.compile(r"-?[0-9]{1,10}")


def layers(text: str) -> Iterator[Any]:
    """The result's value, then whatever each wrapping holds."""
    value: Any = text
    if printed := _PRINTED_CONTENT.match(text):
        yield text
        value = (value_of(f"{{'text': {printed[1]}}}") or {}).get("text")
    for _ in range(_MAX_WRAPPINGS):
        if isinstance(value, str) and (read := value_of(value.strip())) is not None:
            value = read
        if value is None:
            return
        yield value
        value = _inside(value)


def layers_of_result(text: str, output: str) -> Iterator[Any]:
    """The layers of a result as it came, then those of what was left without the client's frame."""
    yield from layers(text)
    if output and output != text.strip():
        yield from layers(output)


def _inside(value: Any) -> Any:
    if isinstance(value, str):  # JSON that was encoded twice.
        return parsed(value)
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return value.get("structuredContent") or wrapped_text(value["content"][:1])
    return wrapped_text(value) or inner_object(value)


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


def normalised(value: dict[str, Any]) -> Fields:
    return {key.lower().replace("_", "").replace("-", "").replace(" ", ""): member for key, member in value.items()}


def number(value: Any) -> int | None:
    return int(value) if type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value)) else None


def first_text(fields: Fields, keys: tuple[str, ...]) -> str:
    return next((member for key in keys if isinstance(member := fields.get(key), str) and member), "")
