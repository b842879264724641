"""What real providers refuse with a 400."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

from proxy.simulator.prompt import Segment
from proxy.wire.slices import Json, as_objects

_MAX_MARKERS = 4


def complaints(dialect: str, body: Json, items: list[Json], blocks: list[Segment]) -> Iterator[str]:
    if not any(block.message >= 0 for block in blocks):
        yield "messages: at least one message is required"
    if body.get("stream_options") and not body.get("stream"):
        yield "stream_options is only allowed when stream is true"
    if sum(bool(block.marker) for block in blocks) > _MAX_MARKERS:
        yield f"A maximum of {_MAX_MARKERS} blocks with cache_control may be provided"
    if any(item.get("type") == "compaction_trigger" for item in items[:-1]):
        yield "compaction_trigger must be the last item"
    yield from _unanswered_calls(blocks, adjacent=dialect != "responses")
    if dialect == "messages":
        yield from _messages_order(items)


def user_after_tool(blocks: list[Segment]) -> Iterator[str]:
    for before, after in pairwise(blocks):
        if before.role == "tool" and after.role in ("user", "system"):
            yield f"Unexpected role '{after.role}' after role 'tool'"


def signature_after(blocks: list[Segment]) -> str:
    """Covers the system prompt, the tools and every earlier message, and no marker."""
    said = [(block.role, block.id, block.text) for block in blocks if block.kind != "thinking"]
    return "simsig" + hashlib.sha256(ascii(said).encode()).hexdigest()[:32]


def unbound_thinking(blocks: list[Segment]) -> Iterator[str]:
    for index, block in enumerate(blocks):
        if block.kind == "thinking" and block.id:
            earlier = [each for each in blocks[:index] if each.message != block.message]
            if not block.id.startswith(signature_after(earlier)):
                yield f"messages.{block.message}: this thinking block is bound to a different conversation"


def _unanswered_calls(blocks: list[Segment], adjacent: bool) -> Iterator[str]:
    waiting: list[str] = []
    for block in blocks:
        if block.kind == "call":
            waiting.append(block.id)
        elif block.kind == "result" and block.id in waiting:
            waiting.remove(block.id)
        elif block.kind == "result":
            yield f"messages.{block.message}: a tool result answers no call"
        elif waiting and adjacent and block.role != "assistant":
            yield f"messages.{block.message}: tool calls must be followed by their results"
    if waiting:
        yield f"no result was given for the tool call {waiting[0]}"


def _messages_order(items: list[Json]) -> Iterator[str]:
    roles = [item.get("role") for item in items]
    for index, item in enumerate(items):
        if roles[index] == "system" and roles[index + 1 : index + 2] == ["user"]:
            yield f"messages.{index}: a system message must be last, or be followed by an assistant turn"
        if roles[index] != "system" and not item.get("content"):
            yield f"messages.{index}: content must not be empty"
        if any(part.get("text") == "" for part in as_objects(item.get("content"))):
            yield f"messages.{index}: text content blocks must be non-empty"
