"""The data in a tool result, however the client wrapped it."""

import re
from collections.abc import Iterator
from typing import Any

from injectors.signs.json_wrappings import inner_object, value_of, wrapped_text
from injectors.values import parsed

_MAX_WRAPPINGS = 4
_PRINTED_CONTENT = re.compile(
    r"""(?:CallToolResult\()?(?:_?meta=None,? )?(?:content=)?\[TextContent\(type='text', text="""
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
)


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
