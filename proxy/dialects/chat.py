"""OpenAI Chat Completions."""

import re
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

from injectors.served import ToolSpec
from proxy.dialects.base import CallAnswer, Dialect, Fields
from proxy.dialects.parts import (
    Message,
    Part,
    as_parts,
    markers_in,
    parse_arguments,
    plain_part,
    result_part,
    with_readable_arguments,
    without,
)
from proxy.dialects.streams import Withheld
from proxy.dialects.streams.chat import REASONING_FIELDS, ChatMerger, ChatWatcher, first_choice, separator
from proxy.dialects.usage import with_summed_output
from proxy.wire.slices import Json, as_object, as_objects, as_string, decode, opens_with, raw, slice_object, write
from proxy.wire.sse import even_if_escaped, frame

_REASONING_LISTS = ("reasoning_details", "thinking_blocks", "reasoning_items")  # OpenRouter's, and LiteLLM's two.
_MAY_HOLD_REASONING = frozenset((*REASONING_FIELDS, *_REASONING_LISTS, "extra_content"))
# Of a reply's message, the fields that providers take back.
_SENT_BACK = ("role", "content", "tool_calls", *REASONING_FIELDS, *_REASONING_LISTS, "extra_content")


class Chat(Dialect):
    name = "chat"
    paths = {"/chat/completions": "generate"}
    notable = re.compile(rb'\[DONE]|"usage"\s*:\s*[^n\s]')
    beyond_words = even_if_escaped(rb'\[DONE]|_(?:calls?|reason)"(?!\s*:\s*null)|"(?:usage|error)"(?!\s*:\s*null)')
    keep_alive = b": keep-alive\n\n"
    watcher = ChatWatcher
    merger = ChatMerger

    def parse_item(self, item: Json) -> Message:
        role, content = item.get("role"), item.get("content")
        pieces = as_parts(content)
        markers = markers_in(item, *pieces)
        if role in ("tool", "function"):
            result = result_part(item.get("tool_call_id"), content, 0, item.get("is_error"))
            return Message("user", [result], markers, (0,) if markers else ())
        parts = list(map(_content_part, pieces, count()))
        if role != "assistant":
            last = len(pieces) - 1
            indexes = (
                n for n, piece in enumerate(pieces) if markers and markers_in(piece, item if n == last else None)
            )
            return Message("system" if role in ("system", "developer") else "user", parts, markers, tuple(indexes))
        calls = as_objects(item.get("tool_calls"))
        if "function_call" in item and (legacy := as_object(item["function_call"])):
            calls.append({"function": legacy})
        return Message("model", [*_reasoning(item, calls), *parts, *map(_call, calls)], markers)

    def reply_items(self, body: Json, fields: Fields | None = None) -> list[Json]:
        if not (message := as_object(first_choice(body).get("message"))):
            return []
        if fields is not None:
            message = {key: message[key] for key in _SENT_BACK if message.get(key) not in (None, [])}
            if "tool_calls" in message:
                message["tool_calls"] = list(map(_sent_back, as_objects(message["tool_calls"])))
        return [{"role": "assistant", "content": None} | message | {"role": "assistant"}]

    def merge(self, bodies: list[Json], withheld: Withheld) -> Json:
        messages = [as_object(first_choice(body).get("message")) for body in bodies]
        choice, message = first_choice(bodies[-1]), without(messages[-1], "tool_calls")
        for key in ("content", *REASONING_FIELDS):
            if whole := _of_all_rounds([each.get(key) for each in messages]):
                message[key] = whole
        if calls := withheld.shown(as_objects(messages[-1].get("tool_calls")), lambda call: _call(call).name):
            message["tool_calls"] = calls
            # OpenAI and vLLM end a forced call with "stop", which would end the loop of a client that did not force it.
            if len(bodies) > 1 and choice.get("finish_reason") == "stop":
                choice = choice | {"finish_reason": "tool_calls"}
        elif choice.get("finish_reason") == "tool_calls":
            choice = choice | {"finish_reason": "stop"}
            message["content"] = message.get("content") or ""
        usage = with_summed_output(bodies, "completion_tokens")
        return bodies[-1] | {"choices": [choice | {"message": message}]} | ({"usage": usage} if usage else {})

    def with_words(self, body: Json, words: str) -> Json:
        message = as_object(first_choice(body).get("message"))
        content = _of_all_rounds([message.get("content"), words])
        return body | {"choices": [first_choice(body) | {"message": message | {"content": content}}]}

    def forbidding_tools(self, fields: Fields, names: Collection[str]) -> Fields:
        allowed = self._allowed_tools(fields, names)
        return {"tool_choice": raw({"type": "allowed_tools", "allowed_tools": allowed})} if allowed else {}

    def forcing_call(self, fields: Fields, tool: str) -> Fields:
        return {"tool_choice": raw({"type": "function", "function": {"name": tool}})}

    def asking_arguments(self, tool: str, schema: Json) -> Fields:
        return {"response_format": raw({"type": "json_schema", "json_schema": {"name": tool, "schema": schema}})}

    def with_call(self, body: Json, call: Part) -> Json:
        choice, function = first_choice(body), {"name": call.name, "arguments": write(call.value).decode()}
        made = {"content": None, "tool_calls": [{"id": call.id, "type": "function", "function": function}]}
        message = as_object(choice.get("message")) | made
        return body | {"choices": [choice | {"message": message, "finish_reason": "tool_calls"}]}

    def as_stream(self, body: Json) -> bytes:
        message = first_choice(body)["message"]
        delta = message | {"tool_calls": [message["tool_calls"][0] | {"index": 0}]}
        events: list[Json] = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
            *([{"choices": [], "usage": body["usage"]}] if "usage" in body else []),
        ]
        envelope = without(body, "usage") | {"object": "chat.completion.chunk"}
        return b"".join(frame(envelope | event) for event in events) + b"data: [DONE]\n\n"

    def was_cut_short(self, body: Json) -> bool:
        return first_choice(body).get("finish_reason") in ("length", "content_filter", "error")

    def has_failed(self, body: Json) -> bool:
        return super().has_failed(body) or first_choice(body).get("finish_reason") == "error"

    def tool(self, spec: ToolSpec) -> Json:
        return {"type": "function", "function": spec._asdict()}

    def results(self, answers: Sequence[CallAnswer]) -> list[Json]:
        # Gemini pairs a result with its call by name, and may give the call no id.
        return [
            {"role": "tool", "tool_call_id": answer.call.id, "name": answer.call.name, "content": answer.text}
            for answer in answers
        ]

    def ends_in_prefill(self, fields: Fields) -> bool:
        return opens_with(fields.get("continue_final_message"), b"t")

    def takes_served_tools(self, fields: Fields) -> bool:
        return "functions" not in fields and ("n" not in fields or decode(fields["n"]) in (None, 1))

    def unremovable_calls(self, reply: Json) -> Sequence[str]:
        calls, first = [], first_choice(reply)
        for choice in as_objects(reply.get("choices")):
            message = as_object(choice.get("delta") or choice.get("message"))
            if old := message.get("function_call"):
                calls.append({"function": old})
            if choice is not first:
                calls += as_objects(message.get("tool_calls"))
        return [name for call in calls if (name := _call(call).name)] if calls else ()

    def asking_usage(self, fields: Fields) -> Fields:
        if not self.streams(fields):
            return {}
        options = slice_object(fields["stream_options"]) if opens_with(fields.get("stream_options"), b"{") else {}
        if opens_with(options.get("include_usage"), b"t"):
            return {}
        return {"stream_options": raw(options | {"include_usage": raw(True)})}

    def is_usage_only(self, event: Json) -> bool:
        if not event.get("usage") or "error" in event:
            return False
        choices = as_objects(event.get("choices"))
        return not any(each.get("finish_reason") or any(as_object(each.get("delta")).values()) for each in choices)


def _of_all_rounds(values: list[Any]) -> str | list[Any]:
    """One field of each round's message, as one text or, where any is a list, as one list of parts."""
    if any(isinstance(value, list) for value in values):
        return [part for value in values for part in as_parts(value or None)]
    text = ""
    for piece in map(as_string, values):
        text += separator(text, piece) + piece
    return text


def _content_part(piece: Any, content_index: int) -> Part:
    if as_object(piece).get("type") in ("thinking", "redacted_thinking", "reasoning"):
        return Part(
            "reasoning", content_index, "thinking", signature=as_string(piece.get("signature") or piece.get("data"))
        )
    return plain_part(piece, content_index)


def _sent_back(call: Json) -> Json:
    if function := as_object(call.get("function")):
        call = call | {"function": with_readable_arguments(function)}
    return as_object(without(call, "index"))


def _call(call: Json) -> Part:
    called = as_object(call.get("function") or call.get("custom"))
    arguments = called["input"] if "input" in called else parse_arguments(called.get("arguments"))
    return Part("call", id=as_string(call.get("id")), name=as_string(called.get("name")), value=arguments)


def _reasoning(item: Json, calls: list[Json]) -> list[Part]:
    if _MAY_HOLD_REASONING.isdisjoint(item) and not any("extra_content" in call for call in calls):
        return [Part("reasoning", text="<think>")] if _opens_thinking(item) else []
    details = [detail for key in _REASONING_LISTS for detail in as_objects(item.get(key))]
    signatures = [detail.get("signature") or detail.get("data") for detail in details]
    for holder in (item, *calls):
        signatures.append(as_object(as_object(holder.get("extra_content")).get("google")).get("thought_signature"))
    signature = next(filter(None, map(as_string, reversed(signatures))), "")
    texts = [*(item.get(key) for key in REASONING_FIELDS), *(detail.get("text") for detail in details)]
    text = next(filter(None, map(as_string, texts)), "")
    if not text and _opens_thinking(item):
        text = "<think>"
    return [Part("reasoning", text=text, signature=signature)] if text or signature or details else []


def _opens_thinking(item: Json) -> bool:
    return as_string(item.get("content")).lstrip().startswith("<think>")
