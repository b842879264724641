"""Takes tools away from the model for one round. Each function gives the request's changes; none if it cannot."""

from collections.abc import Collection

from msgspec import Raw

from proxy.dialects.gemini_parts import spelled
from proxy.dialects.gemini_tools import sliced
from proxy.wire.slices import Json, as_object, as_string, decode_object, raw, slice_object

_NAMED_KINDS = ("function", "custom")


def without_listed(fields: dict[str, Raw], names: Collection[str]) -> dict[str, Raw]:
    """For the formats in which `tools` is a plain list."""
    tools = sliced(fields.get("tools"))
    left = [tool for tool in tools if _name(decode_object(tool)) not in names]
    is_possible = 0 < len(left) < len(tools) and not _mentions(fields.get("tool_choice"), names)
    return {"tools": raw(left)} if is_possible else {}


def without_declared(fields: dict[str, Raw], names: Collection[str]) -> dict[str, Raw]:
    """For Gemini's lists of functions within the list of tools."""
    tools, functions_left = [], 0
    for tool in map(slice_object, sliced(fields.get("tools"))):
        key = spelled(tool, "functionDeclarations")
        left = [each for each in sliced(tool.pop(key, None)) if _name(decode_object(each)) not in names]
        functions_left += len(left)
        tools.append(tool | ({key: raw(left)} if left else {}))
    is_possible = functions_left and not _mentions(fields.get(spelled(fields, "toolConfig")), names)
    return {"tools": raw(list(filter(None, tools)))} if is_possible else {}


def allowed_tools(fields: dict[str, Raw], names: Collection[str], *, must_call: bool) -> Json:
    """OpenAI's list of the tools that may be called, which leaves the prompt as it was."""
    left = without_listed(fields, names)
    if not left or decode_object(fields.get("tool_choice")):  # The client has a list of its own, or names one tool.
        return {}
    return {"mode": "required" if must_call else "auto", "tools": [_mention(each) for each in sliced(left["tools"])]}


def _name(tool: Json) -> str:
    kind = as_string(tool.get("type"))
    return as_string(as_object(tool.get(kind)).get("name") or tool.get("name")) or kind


def _mention(listed: Raw) -> Json:
    tool = decode_object(listed)
    if (kind := tool.get("type")) in _NAMED_KINDS and kind in tool:
        return {"type": kind, kind: {"name": _name(tool)}}
    return {key: tool[key] for key in ("type", "name", "server_label") if key in tool}


def _mentions(choice: Raw | None, names: Collection[str]) -> bool:
    return choice is not None and any(bytes(raw(name)) in bytes(choice) for name in names)
