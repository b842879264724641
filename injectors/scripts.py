"""Turns a script's call and result into those of the tools that it called."""

import msgspec

from injectors.clients import CLIENTS
from injectors.events import ToolCalled, ToolReturned
from injectors.readings import ReturnedInPieces
from injectors.values import short_digest

_SCRIPT_TOOLS = {client.script_tool.name: client.script_tool for client in CLIENTS if client.script_tool}


def is_script(call: ToolCalled) -> bool:
    return call.name in _SCRIPT_TOOLS and isinstance(call.arguments, str)


def calls_inside(script: ToolCalled, result: ToolReturned) -> list[tuple[ToolCalled, ToolReturned]]:
    """Each call with its own result; nothing where they cannot be told."""
    pieces = result.pieces if isinstance(result, ReturnedInPieces) else (result.text,)
    pairs = []
    for number, inner in enumerate(_SCRIPT_TOOLS[script.name].calls(script.arguments, pieces) or (), 1):
        call_id = f"{script.id}.{number}"
        digest = short_digest(msgspec.json.encode([inner.name, inner.arguments], order="sorted").decode())
        call = ToolCalled(call_id, inner.name, inner.arguments, digest)
        pairs.append((call, ToolReturned(call_id, inner.result, inner.is_error)))
    return pairs
