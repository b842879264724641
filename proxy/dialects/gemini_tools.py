"""Gemini's tools. Functions are declared in lists within the list of tools; `toolConfig` says which to call."""

from typing import Any

from msgspec import Raw

from proxy.dialects.base import Fields
from proxy.dialects.gemini_parts import listed, member, spelled
from proxy.dialects.parts import without
from proxy.wire.slices import (
    Json,
    as_object,
    as_objects,
    decode_object,
    opens_with,
    raw,
    slice_array,
    slice_object,
)


def setting(fields: Fields, name: str) -> Json:
    return decode_object(fields.get(spelled(fields, name)))


def calling(fields: Fields) -> Json:
    return as_object(member(setting(fields, "toolConfig"), "functionCallingConfig"))


def each_tool(tools: Any) -> list[Json]:
    """Each function, and each of the provider's own tools under its key as a name."""
    found = []
    for tool in as_objects(listed(tools)):
        own = without(tool, spelled(tool, "functionDeclarations"))
        found += as_objects(listed(member(tool, "functionDeclarations")))
        found += ({"name": name, "settings": value} for name, value in own.items() if value is not None)
    return found


def may_add_functions(fields: Fields) -> bool:
    """Older models refuse functions beside their own tools or a JSON reply, so there the client must have some."""
    if (
        member(setting(fields, "generationConfig"), "responseMimeType") in (None, "text/plain")
        and "tools" not in fields
    ):
        return True
    return _first_with_functions(_tools(fields)) is not None


def with_functions(fields: Fields, declarations: list[Json]) -> Fields:
    """They join the client's first list of functions, since Vertex refuses a second one for some models."""
    tools = _tools(fields)
    if (at := _first_with_functions(tools)) is None:
        return {"tools": raw([{"functionDeclarations": declarations}, *tools])}
    tool = slice_object(tools[at])
    key = spelled(tool, "functionDeclarations")
    tools[at] = raw(tool | {key: [*declarations, *sliced(tool[key])]})
    return {"tools": raw(tools)}


def forbidding_calls(fields: Fields) -> Fields:
    config = setting(fields, "toolConfig")
    return {spelled(fields, "toolConfig"): raw(config | {spelled(config, "functionCallingConfig"): {"mode": "NONE"}})}


def sliced(value: Raw | None) -> list[Raw]:
    """The API takes a lone object for a list of one."""
    if value and opens_with(value, b"["):
        return slice_array(value)
    return [value] if value and opens_with(value, b"{") else []


def _tools(fields: Fields) -> list[Raw]:
    return sliced(fields.get("tools"))


def _first_with_functions(tools: list[Raw]) -> int | None:
    opened = (slice_object(tool) if opens_with(tool, b"{") else {} for tool in tools)
    return next((at for at, tool in enumerate(opened) if sliced(member(tool, "functionDeclarations"))), None)
