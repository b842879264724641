"""OpenAI Responses."""

import re
from collections.abc import Collection, Sequence

from msgspec import Raw

from injectors.served import ToolSpec
from proxy.dialects.base import CallAnswer, ContentIndex, Dialect, Fields, ServerHistory
from proxy.dialects.parts import (
    Kind,
    Message,
    Part,
    as_parts,
    fingerprint,
    parse_arguments,
    plain_part,
    result_part,
    with_readable_arguments,
    without,
)
from proxy.dialects.streams import Withheld
from proxy.dialects.streams.responses import (
    CALLS,
    ResponsesMerger,
    ResponsesWatcher,
    bare_name,
    name_of_call,
    typed,
    without_tools,
)
from proxy.dialects.usage import with_summed_output
from proxy.wire.content import Content
from proxy.wire.draft import Draft
from proxy.wire.slices import (
    Json,
    as_object,
    as_objects,
    as_string,
    decode,
    decode_object,
    opens_with,
    raw,
    slice_object,
    write,
)
from proxy.wire.sse import even_if_escaped, frame

_TEXT_RESULTS = ("function_call_output", "custom_tool_call_output")
_MARKER_ITEMS: dict[str, Kind] = {
    "compaction": "summary",
    "compaction_trigger": "summarise",
    "item_reference": "reference",
    "current_time_reminder": "reminder",
}
_SERVER_SIDE_ITEMS = ("mcp_list_tools", "mcp_approval_request", "program")
_NEED_THEIR_ID = (
    *_SERVER_SIDE_ITEMS,
    "reasoning",
    "program_output",
    "mcp_call",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
)


class Responses(Dialect):
    name = "responses"
    paths = {"/responses": "generate", "/responses/input_tokens": "count", "/responses/compact": "compact"}
    history_field = "input"
    system_field = "instructions"
    takes_markers = False
    notable = re.compile(rb'"response\.(?:completed|incomplete|failed)"|"error"')
    beyond_words = even_if_escaped(rb'_call"|"response(?:"|\.completed|\.incomplete|\.failed)|"error"')
    keep_alive = frame({"type": "keepalive"}, "keepalive")  # As OpenAI's own. Codex's idle timer ignores comments.
    watcher = ResponsesWatcher
    merger = ResponsesMerger

    def items(self, fields: Fields) -> list[Raw]:
        if opens_with(fields.get("input"), b'"'):
            return [raw({"role": "user", "content": fields["input"]})]
        return super().items(fields) if "input" in fields else []

    def parse_item(self, item: Json) -> Message:
        kind, role = as_string(item.get("type")), item.get("role")
        if kind in ("message", "") and role:
            parts = [
                plain_part(part, content_index) for content_index, part in enumerate(as_parts(item.get("content")))
            ]
            return Message("model" if role == "assistant" else "user" if role == "user" else "system", parts)
        if kind in CALLS:
            return Message("model", [_call(item, kind)])
        if kind.endswith("_call_output"):
            return Message("user", [_result(item, kind)])
        if kind == "reasoning":
            text = "".join(as_string(part.get("text")) for part in as_objects(item.get("content")))
            return Message("model", [Part("reasoning", text=text, signature=as_string(item.get("encrypted_content")))])
        return _other_item(item, kind)

    def reply_items(self, body: Json, fields: Fields | None = None) -> list[Json]:
        items = as_objects(body.get("output"))
        items = items if fields is None else list(map(with_readable_arguments, items))
        if fields is None or not opens_with(fields.get("store"), b"f"):
            return items
        # The server kept nothing, so it would fail to look up an id, and reasoning that is only an id.
        whole = (i for i in items if i.get("type") != "reasoning" or i.get("encrypted_content") or i.get("content"))
        return [item if item.get("type") in _NEED_THEIR_ID else without(item, "id") for item in whole]

    def merge(self, bodies: list[Json], withheld: Withheld) -> Json:
        rounds = (each.shown(as_objects(body.get("output")), name_of_call) for body, each in withheld.by_round(bodies))
        output = [item for items in rounds for item in items]
        merged = bodies[-1] | {"output": output, "usage": with_summed_output(bodies, "output_tokens")}
        return without_tools(merged, withheld.served)

    def with_words(self, body: Json, words: str) -> Json:
        message = {"type": "message", "id": f"msg_{fingerprint(body)}", "role": "assistant", "status": "completed"}
        content = [{"type": "output_text", "text": words, "annotations": []}]
        return body | {"output": [*as_objects(body.get("output")), message | {"content": content}]}

    def forbidding_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        allowed = self._allowed_tools(fields, names)
        return {"tool_choice": raw({"type": "allowed_tools", **allowed})} if allowed else {}

    def forcing_call(self, fields: Fields, tool: str) -> Fields:
        return {"tool_choice": raw({"type": "function", "name": tool})}

    def asking_arguments(self, tool: str, schema: Json) -> Fields:
        return {"text": raw({"format": {"type": "json_schema", "name": tool, "schema": schema}})}

    def with_call(self, body: Json, call: Part) -> Json:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "status": "completed"}
        others = [each for each in as_objects(body.get("output")) if each.get("type") != "message"]
        return body | {"output": [*others, item | {"name": call.name, "arguments": write(call.value).decode()}]}

    def as_stream(self, body: Json) -> bytes:
        events: list[tuple[str, Json]] = [("created", {"response": body | {"output": [], "status": "in_progress"}})]
        for index, item in enumerate(body["output"]):
            place, text = {"output_index": index, "item_id": item.get("id")}, item.get("arguments")
            events.append(("output_item.added", place | {"item": item | ({"arguments": ""} if text else {})}))
            if text:
                events.append(("function_call_arguments.delta", place | {"delta": text}))
                events.append(("function_call_arguments.done", place | {"name": item["name"], "arguments": text}))
            events.append(("output_item.done", place | {"item": item}))
        events.append(("completed", {"response": body}))
        return b"".join(frame(event, event["type"]) for event in typed(events))

    def was_cut_short(self, body: Json) -> bool:
        return body.get("status") in ("incomplete", "failed", "cancelled")

    def has_failed(self, body: Json) -> bool:
        return super().has_failed(body) or body.get("status") == "failed"

    def shows_tools(self, body: Json, ours: Collection[str]) -> bool:
        return without_tools(body, ours) is not body

    def tool(self, spec: ToolSpec) -> Json:
        # Strict mode, the default here, would make every optional field required.
        return {"type": "function", **spec._asdict(), "strict": False}

    def results(self, answers: Sequence[CallAnswer]) -> list[Json]:
        return [_answer(answer) for answer in answers]

    def wants_reasoning(self, fields: Fields) -> bool:
        reasoning = decode_object(fields.get("reasoning"))
        return bool(reasoning) and reasoning.get("effort") != "none"

    def stores_reply(self, fields: Fields) -> bool:
        return True

    def server_history(self, fields: Fields) -> ServerHistory | None:
        if "previous_response_id" in fields and (previous := as_string(decode(fields["previous_response_id"]))):
            return ServerHistory(previous)
        conversation = decode(fields["conversation"]) if "conversation" in fields else None
        name = as_string(conversation) or as_string(as_object(conversation).get("id"))
        return ServerHistory(name, grows=True) if name else None

    def continuing(self, fields: Fields, reply_id: str) -> Fields:
        return {"previous_response_id": raw(reply_id)}

    def takes_served_tools(self, fields: Fields) -> bool:
        return not opens_with(fields.get("background"), b"t")

    def open_content(self, item: Raw) -> Content:
        return Content(item, "output" if "output" in slice_object(item) else "content", "input_text")

    def add_user_text(self, draft: Draft, place: ContentIndex, text: str) -> None:
        draft.insert_after(place.item, _message("user", text))

    def add_system_text(self, draft: Draft, place: ContentIndex, text: str) -> None:
        draft.insert_after(place.item, _message("developer", text))

    def error_event(self, status: int, code: str, message: str) -> bytes:
        return frame({"type": "error", "code": code, "message": message, "param": None}, "error")


def _message(role: str, text: str) -> Raw:
    return raw({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})


def _call(item: Json, kind: str) -> Part:
    if kind == "function_call":
        arguments = parse_arguments(item.get("arguments"))
    else:
        arguments = item.get("input") or item.get("action") or item.get("actions") or item.get("operation") or {}
    call = Part("call", id=as_string(item.get("call_id")), name=bare_name(item, kind), value=arguments, item_type=kind)
    call.namespace, call.holds_turn = as_string(item.get("namespace")), _is_programs(item)
    return call


def _answer(answer: CallAnswer) -> Json:
    """Each type of call has a type of result."""
    kind = answer.call.item_type
    item: Json = {"type": f"{kind}_output", "call_id": answer.call.id, "output": answer.text}
    if kind == "shell_call":
        return item | {"output": [{"stdout": "", "stderr": answer.text, "outcome": {"type": "exit", "exit_code": 1}}]}
    return item | ({"status": "failed"} if kind == "apply_patch_call" else {})


def _is_programs(item: Json) -> bool:
    """The call or result is that of a program, which is still running, and not the model's."""
    return as_object(item.get("caller")).get("type") == "program"


def _result(item: Json, kind: str) -> Part:
    output, failed = item.get("output"), item.get("status") == "failed"
    if kind == "shell_call_output":
        outcomes = [as_object(run.get("outcome")) for run in as_objects(output)]
        failed = any(outcome.get("type") == "timeout" or outcome.get("exit_code") for outcome in outcomes)
        output = "\n".join(as_string(run.get(key)) for run in as_objects(output) for key in ("stdout", "stderr"))
    part = result_part(item.get("call_id") or item.get("id"), output, 0, failed or None)
    part.takes_text = part.takes_text and kind in _TEXT_RESULTS and "output" in item
    part.holds_turn = _is_programs(item)
    return part


def _other_item(item: Json, kind: str) -> Message:
    """An item that is no message, call, result or reasoning."""
    if kind == "additional_tools":
        return Message("system", [Part("tools", value=item.get("tools"))])
    if kind == "item_reference" and as_string(item.get("id")).startswith(("rs_", "msg_")):
        # Clients that store replies send the model's reasoning and text so, and its calls in full.
        return Message("model", [Part("reasoning") if item["id"][0] == "r" else Part("other", value=item["id"])])
    if kind in _MARKER_ITEMS or (not kind and "id" in item):
        value = item.get("encrypted_content") or item.get("id")
        return Message("user", [Part(_MARKER_ITEMS.get(kind, "reference"), value=value)])
    by_model = kind.endswith("_call") or kind in _SERVER_SIDE_ITEMS
    value = without(item, "id", "status", "internal_chat_message_metadata_passthrough")
    is_clients_search = kind == "tool_search_call" and item.get("execution") == "client"
    part = Part("other", value=value, awaits_client=is_clients_search or kind == "mcp_approval_request")
    if kind == "agent_message":
        part.recipient = as_string(item.get("recipient"))
        part.agent_words = "".join(plain_part(each, 0).text for each in as_parts(item.get("content")))
    return Message("model" if by_model else "user", [part])
