"""Anthropic Messages."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec import Raw

from injectors.served import ToolSpec
from proxy.dialects.base import ERROR_TYPES, THREAD_NOT_FOUND, CallAnswer, ContentIndex, Dialect, Fields, ServerHistory
from proxy.dialects.parts import Message, Part, Role, as_parts, markers_in, plain_part, result_part
from proxy.dialects.streams import Withheld
from proxy.dialects.streams.messages import MessagesMerger, MessagesWatcher, name_of_call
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
    slice_array,
    slice_object,
)
from proxy.wire.sse import even_if_escaped, frame

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded", "refusal", "server_timeout", "schema_enforcement_failed")
_ERROR_TYPES = ERROR_TYPES | {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class Messages(Dialect):
    name = "messages"
    paths = {"/messages": "generate", "/messages/count_tokens": "count"}
    system_field = "system"
    thread_field = "thread"
    key_header = "x-api-key"
    no_tools = raw({"type": "none"})
    joins_user_turns = True
    caches_by_markers = True
    takes_cache_key = False
    notable = re.compile(rb'"message_stop"|"error"')
    beyond_words = even_if_escaped(rb'message_|_stop"|_use"|partial_json|"error"')
    keep_alive = frame({"type": "ping"}, "ping")
    watcher = MessagesWatcher
    merger = MessagesMerger

    def parse_item(self, item: Json) -> Message:
        stated = item.get("role")
        role: Role = "model" if stated == "assistant" else "system" if stated == "system" else "user"
        blocks = as_parts(item.get("content"))
        answered = {as_string(as_object(block).get("tool_use_id")) for block in blocks}
        parts = [_part(block, content_index, answered) for content_index, block in enumerate(blocks)]
        markers = [markers_in(*as_objects(as_object(block).get("content")), block) for block in blocks]
        indexes = tuple(content_index for content_index, found in enumerate(markers) if found)
        return Message(role, parts, tuple(marker for found in markers for marker in found), indexes)

    def reply_items(self, body: Json, fields: Fields | None = None) -> list[Json]:
        blocks = as_objects(body.get("content"))
        if fields is not None:  # Replies can hold an empty text block, and requests cannot.
            blocks = [block for block in blocks if not _is_blank(block)]
            blocks = [b | {"input": as_object(b["input"])} if "input" in b else b for b in blocks]
        return [{"role": "assistant", "content": blocks}] if blocks else []

    def merge(self, bodies: list[Json], withheld: Withheld) -> Json:
        rounds = [each.shown(as_objects(body.get("content")), name_of_call) for body, each in withheld.by_round(bodies)]
        blocks = [block for earlier in rounds[:-1] for block in earlier if not _is_blank(block)] + rounds[-1]
        merged = bodies[-1] | {"content": blocks, "usage": with_summed_output(bodies, "output_tokens")}
        if merged.get("stop_reason") == "tool_use" and not any(block.get("type") == "tool_use" for block in blocks):
            merged["stop_reason"] = "end_turn"
        return merged

    def with_words(self, body: Json, words: str) -> Json:
        return body | {"content": [*as_objects(body.get("content")), {"type": "text", "text": words}]}

    def forcing_call(self, fields: Fields, tool: str) -> Fields:
        choice = decode_object(fields.get("tool_choice")) | {"type": "tool", "name": tool}
        return {} if self.wants_reasoning(fields) else {"tool_choice": raw(choice)}

    def was_cut_short(self, body: Json) -> bool:
        return body.get("stop_reason") in _CUT_SHORT

    def tool(self, spec: ToolSpec) -> Json:
        return {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}

    def results(self, answers: Sequence[CallAnswer]) -> list[Json]:
        blocks = [
            {"type": "tool_result", "tool_use_id": answer.call.id, "content": answer.text, "is_error": answer.refused}
            for answer in answers
        ]
        return [{"role": "user", "content": blocks}]

    def stores_reply(self, fields: Fields) -> bool:
        return opens_with(fields.get("thread"), b"{")

    def server_history(self, fields: Fields) -> ServerHistory | None:
        previous = as_string(decode_object(fields.get("thread")).get("previous_message_id"))
        return ServerHistory(previous) if previous else None

    def continuing(self, fields: Fields, reply_id: str) -> Fields:
        return {"thread": raw(slice_object(fields["thread"]) | {"previous_message_id": raw(reply_id)})}

    def resume_token(self, fields: Fields) -> str:
        credit = decode(fields["fallback_credit_token"]) if "fallback_credit_token" in fields else None
        return str(decode_object(fields.get("resumption")).get("token") or credit or "")

    def dropping_unbound_thinking(self, fields: Fields) -> tuple[Fields, dict[str, str]] | None:
        thinking = decode_object(fields.get("thinking")) or {"type": "adaptive"}  # What these models do by default.
        binding = as_object(thinking.get("block_binding"))
        # Other types have no such field, and a client that has set it has made its own choice.
        if thinking.get("type") not in ("adaptive", "enabled") or binding.get("prefix_mismatch_behavior"):
            return None
        binding |= {"prefix_mismatch_behavior": "drop_block"}
        return {"thinking": raw(thinking | {"block_binding": binding})}, {"anthropic-beta": _BINDING_BETA}

    def add_results(self, draft: Draft, turn_end: int, items: list[Raw]) -> None:
        if not draft.has(turn_end + 1) or not draft.content(turn_end + 1).by_index:
            draft.insert_after(turn_end, *items)
            return
        draft.content(turn_end + 1).leading += slice_array(slice_object(items[0])["content"])

    def edit_text(self, draft: Draft, place: ContentIndex, edit: Callable[[Content], None]) -> None:
        content = draft.content(place.item)
        if content.is_string:
            edit(content)
        elif place.content_index < len(content.by_index) and (parts := content.by_index[place.content_index]):
            inner = Content(parts[0], "text" if "text" in slice_object(parts[0]) else "content")
            edit(inner)
            parts[0] = inner.close()

    def error(self, status: int, code: str, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
        details = {"details": {"error_code": code}} if code == THREAD_NOT_FOUND else {}
        return {"type": "error", "error": {"type": kind, "message": message} | details}

    def error_event(self, status: int, code: str, message: str) -> bytes:
        return frame(self.error(status, code, message), "error")


def _is_blank(block: Json) -> bool:
    return block.get("type") == "text" and not as_string(block.get("text")).strip()


def _part(block: Any, content_index: int, answered: Collection[str]) -> Part:
    kind = as_object(block).get("type")
    if kind == "tool_use":
        call = Part("call", content_index, id=as_string(block.get("id")), name=as_string(block.get("name")))
        call.value = block.get("input", {})
        call.holds_turn = as_object(block.get("caller")).get("type") not in (None, "direct")
        return call
    if kind == "tool_result":
        result = result_part(block.get("tool_use_id"), block.get("content"), content_index, block.get("is_error"))
        result.says_failed = block.get("status") == "failed"
        return result
    if kind in ("thinking", "redacted_thinking"):
        signature = as_string(block.get("signature") or block.get("data"))
        return Part("reasoning", content_index, as_string(block.get("thinking")), signature=signature)
    part = plain_part(block, content_index)
    part.holds_turn = kind in ("server_tool_use", "mcp_tool_use") and as_string(block.get("id")) not in answered
    return part
