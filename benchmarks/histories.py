"""Tools and scripted histories, in Chat Completions form."""

import json

from proxy.wire.slices import Json


def tool(name: str, description: str, /, **parameters: Json) -> Json:
    schema = {"type": "object", "properties": parameters, "required": list(parameters), "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def history(system: str, request: str, steps: list[tuple[str, Json, str]]) -> list[Json]:
    """Each step is a tool's name, its arguments and its result."""
    messages: list[Json] = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    for number, (name, arguments, result) in enumerate(steps):
        identity = f"call{number:05}"  # Mistral takes nine letters or digits, and nothing else.
        call = {"id": identity, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": identity, "content": result})
    return messages
