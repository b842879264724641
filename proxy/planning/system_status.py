"""0.1.0 took an `<agent_status>` out of the system's text too. A thread that it began keeps its prefix only so."""

from typing import Any

from proxy.conversations.request import ModelRequest
from proxy.dialects.base import Fields
from proxy.history.frozen_text import is_block
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Attempt
from proxy.wire.slices import decode, raw


def statuses_to_strip(history: History, attempt: Attempt) -> list[PartIndex]:
    """Those among the history's items."""
    if attempt.keeps_system_status or not attempt.strips:
        return []
    items = (index for index, outline in enumerate(history.outlines) if outline.role == "system")
    parts = ((index, number, part) for index in items for number, part in enumerate(history.message(index).parts))
    return [PartIndex(index, number) for index, number, part in parts if is_block(part.text)]


def stripped_field(request: ModelRequest, attempt: Attempt) -> tuple[Fields, tuple[str, ...]]:
    """The system prompt's own field, to change or to remove."""
    if attempt.keeps_system_status or not attempt.strips:
        return {}, ()
    name = request.dialect.system_key(request.fields)
    system = decode(request.fields.get(name, b"null"))
    if (left := _without_statuses(system)) == system:
        return {}, ()
    return ({name: raw(left)}, ()) if left else ({}, (name,))


def _without_statuses(value: Any) -> Any:
    if isinstance(value, list):
        return list(filter(_without_statuses, value))
    if isinstance(value, dict) and value.get("parts"):
        return (parts := _without_statuses(value["parts"])) and value | {"parts": parts}
    text = value.get("text") if isinstance(value, dict) else value
    return None if isinstance(text, str) and is_block(text) else value
