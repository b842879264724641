"""Adds to a text that is JSON so that it stays JSON. Kept blocks go back this way, so the output must never change."""

import msgspec
from msgspec import Raw

from proxy.wire.slices import write

_NAME = "agent_status"
_SPACE = " \t\r\n"
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_any_value = msgspec.json.Decoder(Raw).decode


def with_status(text: str, status: str) -> str | None:
    """An object gets one more member, and any other value is wrapped in one. None where `text` is not JSON."""
    value = text.strip(_SPACE)
    try:
        members = _members(value) if value.startswith("{") else _any_value(value)
    except (ValueError, RecursionError):
        return None
    member = f'"{_NAME}": {write(status).decode()}'
    if isinstance(members, dict) and _NAME not in members:
        return f"{value[:-1]}{', ' if members else ''}{member}}}"
    return f'{{"result": {value}, {member}}}'
