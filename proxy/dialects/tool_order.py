"""Gives a list of tools one order and one spelling, in any dialect. Every value stays what it was."""

import json
from functools import lru_cache
from typing import Any

from msgspec import Raw

from proxy.dialects.base import Fields
from proxy.dialects.parts import unmarked
from proxy.wire.slices import Json, as_object, as_string, opens_with, raw, slice_object

_TOOL_FIELDS = ("tools", "functions")
_MAX_REMEMBERED_BYTES = 256 << 10
_INNER_LISTS = ("tools", "functionDeclarations", "function_declarations")


def ordered_tools(fields: Fields) -> Fields:
    """The changes that put a request's tools in order."""
    return {name: _ordered_field(fields[name]) for name in _TOOL_FIELDS if name in fields}


def with_ordered_tools(item: Raw) -> Raw:
    """An item of history that may define tools."""
    fields = slice_object(item) if opens_with(item, b"{") else {}
    return raw(fields | changes) if (changes := ordered_tools(fields)) else item


def _ordered_field(listed: Raw) -> Raw:
    return Raw((_remembered if len(listed) <= _MAX_REMEMBERED_BYTES else _ordered_text)(bytes(listed)))


def _ordered_text(listed: bytes) -> bytes:
    try:  # The standard library keeps a lone surrogate, which our own decoder mends.
        return _spelled(_ordered(json.loads(listed))).encode()
    except ValueError:
        return listed


_remembered = lru_cache(maxsize=32)(_ordered_text)


def _ordered(listed: Any) -> Any:
    if isinstance(listed, dict):  # Gemini takes a lone object for a list of one.
        return _tool(listed)
    if not isinstance(listed, list) or not all(isinstance(tool, dict) for tool in listed):
        return listed
    # A deferred tool is no part of the prompt, and may not carry a marker. Markers keep their places among the rest.
    given = sorted(listed, key=_is_deferred)
    tools = sorted((_tool(unmarked(tool)) for tool in given), key=_rank)
    return [tool | _markers_of(was) for tool, was in zip(tools, given, strict=True)]


def _tool(tool: Json) -> Json:
    return {key: _ordered(tool[key]) if key in _INNER_LISTS else _with_sorted_keys(tool[key]) for key in sorted(tool)}


def _with_sorted_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_sorted_keys(each) for each in value]
    if not isinstance(value, dict):
        return value
    result = {key: _with_sorted_keys(value[key]) for key in sorted(value)}
    properties, required = result.get("properties"), result.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        # A model writes arguments in the schema's order, and `required` still has the one that its author chose.
        result["properties"] = {name: None for name in map(as_string, required) if name in properties} | properties
    return result


def _rank(tool: Json) -> tuple[bool, str, str]:
    name = as_object(tool.get("function") or tool.get("custom")).get("name") or tool.get("name")
    return _is_deferred(tool), as_string(name), _spelled(tool)


def _is_deferred(tool: Json) -> bool:
    return tool.get("defer_loading") is True


def _markers_of(tool: Json) -> Json:
    return {key: tool[key] for key in sorted(tool.keys() - unmarked(tool).keys())}


def _spelled(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)
