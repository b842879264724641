"""Gemini's generateContent, simulated: how a request reads, and what a reply looks like."""

import json
import secrets
from base64 import b64encode
from typing import Any

from proxy.simulator.caches import Tokens
from proxy.simulator.prompt import Segment, tokens_in
from proxy.simulator.replies import Say, pieces
from proxy.wire.slices import Json, as_object, as_objects, as_string, write

VERBS = (":generateContent", ":streamGenerateContent", ":countTokens")


def model_in(path: str) -> str:
    return path.rpartition("/models/")[2].rpartition(":")[0] if "/models/" in path else ""


def blocks(body: Json) -> list[Segment]:
    declared = (each for tool in as_objects(body.get("tools")) for each in _declarations(tool))
    found = [Segment("tools", "other", json.dumps(each)) for each in declared]
    found += (
        Segment("system", "text", as_string(part.get("text"))) for part in parts_of(body.get("systemInstruction"))
    )
    for index, content in enumerate(as_objects(body.get("contents"))):
        role = "assistant" if content.get("role") == "model" else "user"
        found += (_block(part, role, index) for part in parts_of(content))
    return found


def forbids_calls(body: Json) -> bool:
    return as_object(as_object(body.get("toolConfig")).get("functionCallingConfig")).get("mode") == "NONE"


def whole(say: Say, tokens: Tokens) -> Json:
    parts: list[Json] = [{"text": say.thinking, "thought": True}] if say.thinking else []
    if say.text or not say.calls:
        parts.append({"text": say.text})
    signed = len(parts) - (0 if say.calls else 1)  # The first call, or else the last part.
    for call in say.calls:
        made: Json = {"name": call.name, "args": call.arguments}
        parts.append({"functionCall": made | {"id": call.id} if call.id else made})
    if say.signature or say.calls:
        parts[signed] |= {"thoughtSignature": b64encode(say.signature.encode() or secrets.token_bytes(32)).decode()}
    thoughts = tokens_in(len(say.thinking))
    counts = {"promptTokenCount": tokens.input, "cachedContentTokenCount": tokens.read, "thoughtsTokenCount": thoughts}
    counts |= {"candidatesTokenCount": say.tokens - thoughts, "totalTokenCount": tokens.input + say.tokens}
    token = {"finishReason": "CONTINUATION", "continuationToken": say.resume_token} if say.resume_token else {}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"} | token],
        "usageMetadata": {name: count for name, count in counts.items() if count},
        "modelVersion": say.model,
        "responseId": say.id,
    }


def stream(reply: Json, as_events: bool) -> list[bytes]:
    """As server-sent events, or else as one JSON array."""
    cut: list[Json] = []
    for part in reply["candidates"][0]["content"]["parts"]:
        is_text = part.get("text") and "thoughtSignature" not in part
        cut += [part | {"text": piece} for piece in pieces(part["text"])] if is_text else [part]
    events: list[Json] = [reply | {"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in cut]
    events[-1]["candidates"][0] = reply["candidates"][0] | events[-1]["candidates"][0]
    if as_events:
        return [b"data: %b\r\n\r\n" % write(event) for event in events]
    return [*((b",\r\n" if number else b"[") + write(event) for number, event in enumerate(events)), b"]"]


def _declarations(tool: Json) -> list[Json]:
    return as_objects(tool.get("functionDeclarations")) or [tool]


def parts_of(content: Any) -> list[Json]:
    return as_objects(as_object(content).get("parts"))


def _block(part: Json, role: str, index: int) -> Segment:
    """A call and its result have the function's name for an id."""
    if call := as_object(part.get("functionCall")):
        return Segment(role, "call", f"{call.get('name')} {json.dumps(call.get('args'))}", index, str(call.get("name")))
    if given := as_object(part.get("functionResponse")):
        values = as_object(given.get("response")).values()
        text = "\n".join(value if isinstance(value, str) else json.dumps(value) for value in values)
        return Segment("tool", "result", text, index, str(given.get("name")))
    if "text" in part:
        return Segment(role, "thinking" if part.get("thought") else "text", as_string(part["text"]), index)
    return Segment(role, "other", json.dumps(part), index)
