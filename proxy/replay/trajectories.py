"""Lists of messages, which become a request for each turn of the model."""

from itertools import groupby
from typing import Any
from urllib.parse import quote

from proxy.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from proxy.dialects.base import Dialect
from proxy.replay.steps import PATHS, UNNAMED_MODEL, RecordingError, Step, linked, say_of, with_small_images
from proxy.simulator.replies import Say
from proxy.wire.slices import Json, as_objects, as_string

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def is_message(value: Any) -> bool:
    """It has a role, or is one of the items of Responses that have none."""
    if not isinstance(value, dict):
        return False
    kind = as_string(value.get("type"))
    return (
        "role" in value
        or "parts" in value
        or "call_id" in value
        or kind in ("reasoning", "compaction")
        or kind.endswith("_call")
    )


def check_role(message: Json, place: str) -> None:
    """Refuses an unknown role. A misspelt `assistant` would silently merge two requests into one."""
    roles = ("user", "model", "function", "tool") if "parts" in message and "content" not in message else _ROLES
    if "role" in message and message["role"] not in roles:
        raise RecordingError(f"{place}: the role {message['role']!a:.40} is not one of {', '.join(roles)}")


def messages_in(body: Json) -> list[Json]:
    history = body.get("messages", body.get("contents", body.get("input")))
    return [{"role": "user", "content": history}] if isinstance(history, str) else as_objects(history)


def dialect_shown(body: Json) -> Dialect | None:
    """None for plain words, which Chat Completions and Messages write alike."""
    messages = messages_in(body)
    if "messages" not in body:
        return GEMINI if "contents" in body else RESPONSES
    if messages and all("parts" in message and "content" not in message for message in messages):
        return GEMINI
    kinds = {as_string(part.get("type")) for each in messages for part in (each, *as_objects(each.get("content")))}
    if kinds & {"tool_use", "tool_result"} or any("input_schema" in tool for tool in as_objects(body.get("tools"))):
        return MESSAGES
    if kinds & {"function_call", "input_text"}:
        return RESPONSES
    if any(message.get("role") in ("system", "developer", "tool") for message in messages):
        return CHAT
    return MESSAGES if body.get("system") and "max_tokens" in body else None


def path_for(dialect: Dialect, model: str) -> str:
    return f"/v1beta/models/{quote(model or UNNAMED_MODEL)}:generateContent" if dialect is GEMINI else PATHS[dialect]


def steps_of(trajectory: Json) -> list[Step]:
    """One request for each turn of the model, and one more if the history ends with the user's."""
    dialect = dialect_shown(trajectory) or CHAT
    names = ("systemInstruction", "tools") if dialect is GEMINI else ("model", "system", "instructions", "tools")
    fields = {name: trajectory[name] for name in names if trajectory.get(name)}
    fields = fields if dialect is GEMINI else {"model": UNNAMED_MODEL} | fields
    path = path_for(dialect, as_string(trajectory.get("model")))
    unanswered = Step(path, {}, fields, Say(), history_field=dialect.history_field)
    steps, history, by_model = [], None, True
    messages = map(with_small_images, messages_in(trajectory))
    for by_model, run in groupby(messages, lambda message: dialect.parse_item(message).role == "model"):
        items = list(run)
        if by_model and history:
            steps.append(unanswered._replace(history=history, say=say_of(dialect, items)))
        history = linked(items, history)
    return steps if by_model else [*steps, unanswered._replace(history=history)]
