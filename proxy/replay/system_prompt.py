"""The way of an app without the proxy, which ends its system prompt with the status."""

from typing import Any

from proxy.replay.steps import Step
from proxy.wire.slices import Json, as_object, as_objects


def in_system_prompt(step: Step, block: str) -> Json:
    body, key = step.body, "instructions" if step.path.endswith("/responses") else "system"
    if not block:
        return body
    if "contents" in body:
        parts = as_objects(as_object(body.get("systemInstruction")).get("parts"))
        return body | {"systemInstruction": {"parts": [*parts, {"text": block}]}}
    if not step.path.endswith("/completions"):
        return body | {key: _extended(body.get(key), block)}
    messages = as_objects(body.get("messages"))
    if messages and messages[0].get("role") in ("system", "developer"):
        return body | {
            "messages": [messages[0] | {"content": _extended(messages[0].get("content"), block)}, *messages[1:]]
        }
    return body | {"messages": [{"role": "system", "content": block}, *messages]}


def _extended(content: Any, block: str) -> Any:
    return [*content, {"type": "text", "text": block}] if isinstance(content, list) else f"{content or ''}\n\n{block}"
