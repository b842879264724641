"""Turns a script's call and result into those of the tools that it called."""

import msgspec

from injectors.calls import Call
from injectors.clients import script_tool_of
from injectors.events import ReturnedInPieces, ToolReturned
from injectors.text import short_digest


def calls_inside(script: Call, result: ToolReturned) -> list[tuple[Call, ToolReturned]]:
    """Each call with its own result; nothing where they cannot be told."""
    pieces = result.pieces if isinstance(result, ReturnedInPieces) else (result.text,)
    pairs, tool = [], script_tool_of(script)
    for number, inner in enumerate((tool and tool.calls(script.arguments, pieces)) or (), 1):
        call_id = f"{script.id}.{number}"
        digest = short_digest(msgspec.json.encode([inner.name, inner.arguments], order="sorted").decode())
        call = Call(call_id, inner.name, inner.arguments, digest)
        pairs.append((call, ToolReturned(call_id, inner.result, inner.is_error)))
    return pairs
