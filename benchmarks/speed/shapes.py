"""One agent's requests and its model's replies, as each API writes them."""

import json
import secrets
from abc import ABC, abstractmethod

from proxy.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from proxy.dialects.base import Dialect
from proxy.wire.slices import Json

_SYSTEM = "Be useful. " * 20
_DESCRIPTION = "Does it. " * 8
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def _new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(12)}"


class Shape(ABC):
    dialect: Dialect
    vendor: str
    """As LiteLLM names it."""
    model: str
    path: str

    @abstractmethod
    def fields(self, tools: list[str], user: str) -> Json:
        """All of a request but its history."""

    def opening(self, request: str) -> list[Json]:
        return [{"role": "user", "content": request}]

    @abstractmethod
    def reply(self, tool: str, arguments: Json) -> Json:
        """One call of a tool."""

    @abstractmethod
    def result(self, call: Json, text: str) -> Json:
        """The item that answers the call which ends the model's item."""


class Chat(Shape):
    dialect, vendor, model, path = CHAT, "openai", "gpt-4.1", "/v1/chat/completions"

    def fields(self, tools: list[str], user: str) -> Json:
        functions = [{"name": name, "description": _DESCRIPTION, "parameters": _SCHEMA} for name in tools]
        listed = [{"type": "function", "function": each} for each in functions]
        return {"model": self.model, "tools": listed, "user": user}

    def opening(self, request: str) -> list[Json]:
        return [{"role": "system", "content": _SYSTEM}, *super().opening(request)]

    def reply(self, tool: str, arguments: Json) -> Json:
        call = {
            "id": _new_id("call"),
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 9000, "completion_tokens": 20, "total_tokens": 9020}
        return {
            "id": _new_id("chatcmpl"),
            "object": "chat.completion",
            "created": 1,
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": 8900}},
        }

    def result(self, call: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call["tool_calls"][-1]["id"], "content": text}


class Responses(Shape):
    dialect, vendor, model, path = RESPONSES, "openai", "gpt-4.1", "/v1/responses"

    def fields(self, tools: list[str], user: str) -> Json:
        listed = [
            {"type": "function", "name": name, "description": _DESCRIPTION, "parameters": _SCHEMA} for name in tools
        ]
        return {"model": self.model, "instructions": _SYSTEM, "tools": listed, "store": False, "user": user}

    def reply(self, tool: str, arguments: Json) -> Json:
        call = {"type": "function_call", "id": _new_id("fc"), "call_id": _new_id("call"), "status": "completed"}
        usage = {"input_tokens": 9000, "output_tokens": 20, "total_tokens": 9020}
        return {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": self.model,
            "output": [call | {"name": tool, "arguments": json.dumps(arguments)}],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage | {"input_tokens_details": {"cached_tokens": 8900}},
        }

    def result(self, call: Json, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call["call_id"], "output": text}


class Messages(Shape):
    dialect, vendor, model, path = MESSAGES, "anthropic", "claude-sonnet-4-5", "/v1/messages"

    def fields(self, tools: list[str], user: str) -> Json:
        listed = [{"name": name, "description": _DESCRIPTION, "input_schema": _SCHEMA} for name in tools]
        fields = {"model": self.model, "max_tokens": 1000, "system": _SYSTEM}
        return fields | {"tools": listed, "metadata": {"user_id": user}}

    def reply(self, tool: str, arguments: Json) -> Json:
        usage = {"input_tokens": 100, "cache_read_input_tokens": 8900, "cache_creation_input_tokens": 0}
        return {
            "id": _new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [{"type": "tool_use", "id": _new_id("toolu"), "name": tool, "input": arguments}],
            "stop_reason": "tool_use",
            "stop_sequence": None,
            "usage": usage | {"output_tokens": 20},
        }

    def result(self, call: Json, text: str) -> Json:
        block = {"type": "tool_result", "tool_use_id": call["content"][-1]["id"], "content": text}
        return {"role": "user", "content": [block]}


class Gemini(Shape):
    dialect, vendor, model = GEMINI, "gemini", "gemini-2.5-pro"
    path = f"/v1beta/models/{model}:generateContent"

    def fields(self, tools: list[str], user: str) -> Json:
        functions = [{"name": name, "description": _DESCRIPTION, "parameters": _SCHEMA} for name in tools]
        return {"systemInstruction": {"parts": [{"text": _SYSTEM}]}, "tools": [{"functionDeclarations": functions}]}

    def opening(self, request: str) -> list[Json]:
        return [{"role": "user", "parts": [{"text": request}]}]

    def reply(self, tool: str, arguments: Json) -> Json:
        content = {"role": "model", "parts": [{"functionCall": {"name": tool, "args": arguments}}]}
        usage = {"promptTokenCount": 9000, "candidatesTokenCount": 20, "totalTokenCount": 9020}
        return {
            "responseId": _new_id("response"),
            "modelVersion": self.model,
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "usageMetadata": usage | {"cachedContentTokenCount": 8900},
        }

    def result(self, call: Json, text: str) -> Json:
        response = {"name": call["parts"][-1]["functionCall"]["name"], "response": {"output": text}}
        return {"role": "user", "parts": [{"functionResponse": response}]}


SHAPES = {shape.dialect.name: shape for shape in (Chat(), Responses(), Messages(), Gemini())}


def next_call(shape: Shape, number: int) -> Json:
    """A reply that calls one of seven tools in turn, on a file of its own."""
    return shape.reply(f"tool_{number % 7}", {"path": f"{secrets.token_hex(4)}.py"})
