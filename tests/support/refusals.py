"""What real providers refuse with a 400."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

from proxy.simulator.gemini import parts_of
from proxy.simulator.prompt import Segment
from proxy.wire.slices import Json, as_object, as_objects

_MAX_MARKERS = 4
_GEMINI_FIELDS = (
    "contents",
    "systemInstruction",
    "tools",
    "toolConfig",
    "generationConfig",
    "safetySettings",
    "cachedContent",
    "continuationToken",
    "labels",
)
_GEMINI_PARTS = {
    "text",
    "functionCall",
    "functionResponse",
    "inlineData",
    "fileData",
    "executableCode",
    "codeExecutionResult",
}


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


def gemini_complaints(body: Json, model: str) -> Iterator[str]:
    yield from (f'Unknown name "{name}": Cannot find field.' for name in body if name not in _GEMINI_FIELDS)
    contents = as_objects(body.get("contents"))
    for index, content in enumerate(contents):
        if content.get("role") not in (None, "user", "model"):
            yield f"contents[{index}]: Please use a valid role: user, model."
        if not parts_of(content) or not all(len(_GEMINI_PARTS & part.keys()) == 1 for part in parts_of(content)):
            yield f"contents[{index}].parts: each must have one initialized field"
        yield from _unanswered_in_gemini(_each(contents[index - 1], "functionCall") if index else [], content, index)
    if model.startswith("gemini-3"):
        yield from _unsigned(contents)


def _each(content: Json, kind: str) -> list[Json]:
    return [as_object(part[kind]) for part in parts_of(content) if kind in part]


def _unanswered_in_gemini(calls: list[Json], content: Json, index: int) -> Iterator[str]:
    responses = _each(content, "functionResponse")
    if content.get("role") == "model" and not responses:
        return  # The SDK keeps each event of a stream as a content of its own.
    if responses and len(responses) < len(calls):
        yield f"contents[{index}]: the number of function response parts must equal that of function call parts"
    given = [response.get("id") for response in responses]
    if responses and any(call["id"] not in given for call in calls if "id" in call):
        yield f"contents[{index}]: a function call's id is in no function response"


def _unsigned(contents: list[Json]) -> Iterator[str]:
    """The first call of each step needs a signature, back to the user's last words."""
    for index in reversed(range(len(contents))):
        content = contents[index]
        if content.get("role") != "model" and not _each(content, "functionResponse"):
            return
        calls = [part for part in parts_of(content) if "functionCall" in part]
        opens_step = not (index and _each(contents[index - 1], "functionCall"))
        if calls and opens_step and not calls[0].get("thoughtSignature"):
            yield f"contents[{index}]: Function call is missing a thought_signature in functionCall parts."
