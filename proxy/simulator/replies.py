"""A scripted reply in each dialect, whole and as a stream."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proxy.simulator.caches import Tokens
from proxy.simulator.prompt import tokens_in
from proxy.wire.slices import Json
from proxy.wire.sse import frame

_PIECE_CHARS = 12


class ToolUse(NamedTuple):
    name: str
    arguments: Any
    """A string is sent as it is, so that a script can write arguments that are not JSON."""
    id: str | None = None
    """By default a long random one."""

    @property
    def text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


@dataclass(slots=True)
class Say:
    text: str = ""
    calls: list[ToolUse] = field(default_factory=list)
    thinking: str = ""
    signature: str = ""
    id: str = ""
    model: str = ""
    status: int = 200
    """Anything else makes `text` the error's message."""
    resume_token: str = ""
    """Gemini stops for now, and goes on when it gets this back."""

    @property
    def tokens(self) -> int:
        return 1 + tokens_in(len(self.text) + len(self.thinking) + sum(len(call.text) for call in self.calls))


def whole(dialect: str, say: Say, tokens: Tokens) -> Json:
    return {"chat": _chat, "messages": _messages, "responses": _responses}[dialect](say, tokens)


def stream(dialect: str, reply: Json, with_usage: bool) -> list[bytes]:
    if dialect == "chat":
        return [*(frame(chunk) for chunk in _chat_chunks(reply, with_usage)), b"data: [DONE]\n\n"]
    if dialect == "messages":
        return [frame(event, event["type"]) for event in _messages_events(reply)]
    return [frame(event | {"sequence_number": n}, event["type"]) for n, event in enumerate(_responses_events(reply))]


def pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE_CHARS] for at in range(0, len(text), _PIECE_CHARS)]


def _details(tokens: Tokens) -> Json:
    return {"cached_tokens": tokens.read} | ({} if tokens.written is None else {"cache_write_tokens": tokens.written})


def _chat(say: Say, tokens: Tokens) -> Json:
    message: Json = {"role": "assistant", "content": say.text or None}
    if say.thinking:
        message["reasoning_content"] = say.thinking
    if say.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for call in say.calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if say.calls else "stop"}
    usage = {"prompt_tokens": tokens.input, "completion_tokens": say.tokens, "total_tokens": tokens.input + say.tokens}
    reply = {"id": say.id, "object": "chat.completion", "created": 1, "model": say.model, "choices": [choice]}
    return reply | {"usage": usage | {"prompt_tokens_details": _details(tokens)}}


def _chat_chunks(reply: Json, with_usage: bool) -> Iterator[Json]:
    frame_ = {"id": reply["id"], "object": "chat.completion.chunk", "created": 1, "model": reply["model"]}
    message, deltas = reply["choices"][0]["message"], list[Json]([{"role": "assistant"}])
    deltas += ({key: piece} for key in ("reasoning_content", "content") for piece in pieces(message.get(key) or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield frame_ | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield frame_ | {"choices": [{"index": 0, "delta": {}, "finish_reason": reply["choices"][0]["finish_reason"]}]}
    if with_usage:
        yield frame_ | {"choices": [], "usage": reply["usage"]}


def _messages(say: Say, tokens: Tokens) -> Json:
    content: list[Json] = []
    if say.thinking:
        content.append({"type": "thinking", "thinking": say.thinking, "signature": say.signature})
    if say.text:
        content.append({"type": "text", "text": say.text})
    content += ({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in say.calls)
    written = tokens.written or 0
    usage = {"input_tokens": tokens.input - tokens.read - written, "output_tokens": say.tokens}
    usage |= {"cache_read_input_tokens": tokens.read, "cache_creation_input_tokens": written}
    reply = {"id": say.id, "type": "message", "role": "assistant", "model": say.model, "content": content}
    return reply | {"stop_reason": "tool_use" if say.calls else "end_turn", "stop_sequence": None, "usage": usage}


def _messages_events(reply: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | opening}
    for index, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            empty: Json = {"input": {}}
            text = json.dumps(block["input"], ensure_ascii=False)
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [
                {"type": f"{block['type']}_delta", block["type"]: piece} for piece in pieces(block[block["type"]])
            ]
            deltas += [{"type": "signature_delta", "signature": block["signature"]}] if "signature" in block else []
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}


def _responses(say: Say, tokens: Tokens) -> Json:
    output: list[Json] = []
    if say.thinking:
        output.append({"type": "reasoning", "id": f"rs_{say.id}", "summary": [], "encrypted_content": say.signature})
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        output.append({"type": "message", "id": f"msg_{say.id}", "role": "assistant", "content": [part]})
    for number, call in enumerate(say.calls):
        item = {"type": "function_call", "id": f"fc_{say.id}_{number}", "call_id": call.id, "name": call.name}
        output.append(item | {"arguments": call.text})
    output = [item if item["type"] == "reasoning" else item | {"status": "completed"} for item in output]
    usage: Json = {"input_tokens": tokens.input, "output_tokens": say.tokens, "total_tokens": tokens.input + say.tokens}
    usage |= {"input_tokens_details": _details(tokens), "output_tokens_details": {"reasoning_tokens": 0}}
    reply = {"id": say.id, "object": "response", "created_at": 1, "model": say.model, "status": "completed"}
    return reply | {"output": output, "usage": usage, "tool_choice": "auto", "parallel_tool_calls": True}


def _responses_events(reply: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": reply | {"output": [], "usage": None, "status": "in_progress"}}
    for index, item in enumerate(reply["output"]):
        at: Json = {"output_index": index, "item_id": item["id"]}
        empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "function_call":
            for piece in pieces(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", **at, "delta": piece}
            yield {"type": "response.function_call_arguments.done", **at, "arguments": item["arguments"]}
        elif item["type"] == "message":
            at, part = at | {"content_index": 0}, item["content"][0]
            yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
            yield {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []}
            yield {"type": "response.content_part.done", **at, "part": part}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": reply}
