"""What an agent sends, in each dialect."""

import json

from benchmarks.chaos.cast import BINDING_MODEL, Role
from proxy.simulator.replies import ToolUse
from proxy.wire.slices import Json

TOOLS = ("read_file", "search", "run_tests")
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
_SYSTEM = "You are a coding agent."
_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}


def body(role: Role, history: list[Json]) -> Json:
    common: Json = {"model": role.model, "stream": role.streams}
    if role.dialect == "chat":
        functions = [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in TOOLS]
        return common | {"tools": functions, "messages": [{"role": "system", "content": _SYSTEM}, *history]}
    if role.dialect == "responses":
        functions = [{"type": "function", "name": name, "parameters": _SCHEMA} for name in TOOLS]
        return common | {"instructions": _SYSTEM, "tools": functions, "store": False, "input": history}
    if role.model == BINDING_MODEL:
        common["thinking"] = {"type": "adaptive"}
    tools = [{"name": name, "input_schema": _SCHEMA} for name in TOOLS]
    return common | {"max_tokens": 4096, "system": _SYSTEM, "tools": tools, "messages": history}


def turn(dialect: str, reply: Json, results: list[tuple[ToolUse, bool]]) -> list[Json]:
    """The model's reply, then the result of each call, which is paired with whether it failed."""
    texts = [(call.id, _result(call, failed), failed) for call, failed in results]
    if dialect == "chat":
        answers = [{"role": "tool", "tool_call_id": call, "content": text} for call, text, _ in texts]
        return [reply["choices"][0]["message"], *answers]
    if dialect == "responses":
        answers = [{"type": "function_call_output", "call_id": call, "output": text} for call, text, _ in texts]
        return [*reply["output"], *answers]
    parts = [
        {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": bad} for call, text, bad in texts
    ]
    return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": parts}]


def _result(call: ToolUse, failed: bool) -> str:
    path = call.arguments["path"]
    return json.dumps({"error": f"No such file: {path}"}) if failed else f"# {path}\n" + "total += price * count\n" * 10
