"""Reads recordings: message lists, trajectories that hold one, and captures of whole exchanges."""

import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from proxy.admission.routes import route_of
from proxy.config.values import text_of
from proxy.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from proxy.dialects.base import Dialect
from proxy.simulator.replies import Call, Say
from proxy.wire.slices import Json, UnreadableError, as_object, as_objects, as_string, decode, decode_object, write

_PATHS = {CHAT: "/v1/chat/completions", MESSAGES: "/v1/messages", RESPONSES: "/v1/responses"}
_TRANSPORT_HEADERS = ("host", "content-length", "content-encoding", "transfer-encoding", "accept-encoding")
_DROPPED_HEADERS = (*_TRANSPORT_HEADERS, "x-agentbar-mode")  # The mode is what a replay varies.
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_EXPECTED = "expected a list of messages, an object with `messages` or `contents`, or a capture with `path` and `body`"


class RecordingError(ValueError):
    pass


class Step(NamedTuple):
    path: str
    headers: dict[str, str]
    body: Json
    say: Say


@dataclass(slots=True)
class Recording:
    name: str
    steps: list[Step]
    source: Json
    """The trajectory that it was made from, if any."""


def read_recordings(file: Path) -> list[Recording]:
    """A file's captured exchanges, or its loose messages, make one recording; each trajectory makes one."""
    recordings, captured, loose = [], [], []
    for place, value in _values(file):
        entry = {"messages": value} if isinstance(value, list) else as_object(value)
        if "contents" in entry and "messages" not in entry:
            entry = entry | {"messages": entry["contents"]}
        if "path" in entry and ("method" in entry or "body" in entry):
            captured += _captured(entry, f"{file}: {place}")
        elif _is_message(entry) and "messages" not in entry:
            _check_role(entry, f"{file}: {place}")
            loose.append(entry)
        elif _is_trajectory(entry):
            for number, message in enumerate(entry["messages"], 1):
                _check_role(message, f"{file}: {place}: message {number}")
            recordings.append(Recording(str(entry.get("id") or f"{file.name} {place}"), _steps(entry), entry))
        else:
            raise RecordingError(f"{file}: {place}: {_EXPECTED}")
    if steps := captured + (_steps({"messages": loose}) if loose else []):
        recordings.append(Recording(file.name, steps, {}))
    if not any(recording.steps for recording in recordings):
        raise RecordingError(f"{file}: holds no request to a model")
    return recordings


def _values(file: Path) -> Iterator[tuple[str, Any]]:
    text = _text(file)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    try:
        whole = decode(text)
    except UnreadableError:
        if _is_one_value([line.strip() for _, line in lines[:2]]):
            raise RecordingError(f"{file}: {_syntax_error(text)}") from None
    else:
        if isinstance(whole, list):
            yield from ((f"entry {number}", value) for number, value in enumerate(whole, 1))
        else:
            yield f"line {lines[0][0]}", whole
        return
    for number, line in lines:
        try:
            yield f"line {number}", decode(line)
        except UnreadableError:
            raise RecordingError(f"{file}: {_syntax_error(line, number)}") from None


def _is_one_value(opening: list[str]) -> bool:
    """Whether a file that is not JSON was meant as one value over many lines, to judge by its first two."""
    if len(opening) < 2:
        return False
    return opening[0] in ("[", "{", "[{") or (
        opening[0].endswith(("[", "{", ",")) and not decode_object(opening[1].encode())
    )


def _text(file: Path) -> str:
    try:
        data = file.read_bytes()
        return text_of(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RecordingError(f"{file}: line {line}: not UTF-8 text") from None
    except (OSError, EOFError, zlib.error) as error:
        raise RecordingError(f"{file}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _syntax_error(text: str, first_line: int = 1) -> str:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"line {first_line + error.lineno - 1}: not JSON: {error.msg.lower()}, column {error.colno}"
    except (RecursionError, ValueError):
        pass
    return f"line {first_line}: nested too deeply, or holds too long a number"


def _is_trajectory(entry: Json) -> bool:
    return isinstance(listed := entry.get("messages"), list) and bool(listed) and all(map(_is_message, listed))


def _is_message(value: Any) -> bool:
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


def _check_role(message: Json, place: str) -> None:
    """Refuses an unknown role. A misspelt `assistant` would silently merge two requests into one."""
    roles = ("user", "model", "function", "tool") if "parts" in message and "content" not in message else _ROLES
    if "role" in message and message["role"] not in roles:
        raise RecordingError(f"{place}: the role {message['role']!a:.40} is not one of {', '.join(roles)}")


def _steps(trajectory: Json) -> list[Step]:
    """One request for each turn of the model, and one more if the history ends with the user's."""
    messages: list[Json] = trajectory["messages"]
    dialect = _dialect_of(messages)
    names = ("systemInstruction", "tools") if dialect is GEMINI else ("model", "system", "tools")
    fields = {name: trajectory[name] for name in names if trajectory.get(name)}
    if dialect is GEMINI:
        path = f"/v1beta/models/{quote(as_string(trajectory.get('model')) or 'simulated')}:generateContent"
    else:
        path, fields = _PATHS[dialect], {"model": "simulated"} | fields
    roles = [dialect.parse_item(message).role for message in messages] + ["model"]
    steps = []
    for index in range(1, len(roles)):
        if roles[index] == "model" and roles[index - 1] != "model":
            end = next((at for at in range(index, len(messages)) if roles[at] != "model"), len(messages))
            body = fields | {dialect.history_field: messages[:index]}
            steps.append(Step(path, {}, body, _say(dialect, messages[index:end])))
    return steps


def _dialect_of(messages: list[Json]) -> Dialect:
    if all("parts" in message and "content" not in message for message in messages):
        return GEMINI
    kinds = {as_string(part.get("type")) for each in messages for part in (each, *as_objects(each.get("content")))}
    if kinds & {"tool_use", "tool_result"}:
        return MESSAGES
    return RESPONSES if kinds & {"function_call", "input_text"} else CHAT


def _captured(exchange: Json, place: str) -> list[Step]:
    path, body, response = as_string(exchange["path"]).partition("?")[0], exchange.get("body"), exchange.get("response")
    route = route_of(as_string(exchange.get("method")) or "POST", path, False)
    if route.purpose != "generate":
        return []
    if not (body := decode_object(body.encode()) if isinstance(body, str) else as_object(body)):
        raise RecordingError(f"{place}: `body` is not a JSON object")
    given = as_object(exchange.get("headers")).items()
    headers = {name.lower(): str(value) for name, value in given if name.lower() not in _DROPPED_HEADERS}
    reply = _assembled(route.dialect, response.encode() if isinstance(response, str) else write(response))
    say = _say(route.dialect, route.dialect.reply_items(reply))
    say.id, say.status = (
        route.dialect.reply_id(reply),
        status if isinstance(status := exchange.get("status"), int) else 200,
    )
    # Google's paths name the model, and say whether to stream.
    path = route.written + ("?alt=sse" if route.streams else "") if route.is_googles else _PATHS[route.dialect]
    return [Step(path, headers, body, say)]


def _assembled(dialect: Dialect, data: bytes) -> Json:
    return dialect.read_reply(data) or dialect.reply_in_stream(data + b"\n\n")


def _say(dialect: Dialect, items: list[Json]) -> Say:
    parts = [part for item in items for part in dialect.parse_item(item).parts]
    reasoning = [part for part in parts if part.kind == "reasoning"]
    return Say(
        "".join(part.text for part in parts if part.kind == "text"),
        [Call(part.name, part.value, "" if dialect is GEMINI else part.id) for part in parts if part.kind == "call"],
        "".join(part.text or "." for part in reasoning),
        reasoning[-1].signature if reasoning else "",
    )
