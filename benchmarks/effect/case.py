"""A case: a scripted history, the one reply that is asked for, and how that reply is scored."""

import json
from dataclasses import dataclass, field
from typing import Any

from proxy.wire.slices import Json


@dataclass(frozen=True, slots=True)
class Question:
    """The model picks one of `choices`."""

    choices: list[Any]
    truth: Any

    def forcing(self) -> Json:
        kind = "integer" if isinstance(self.truth, int) else "string"
        schema = _object({"answer": {"type": kind, "enum": self.choices}})
        form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
        return {"tool_choice": "none", "response_format": form}

    def is_right(self, reply: Json) -> bool | None:
        """None if the reply picks nothing."""
        text = reply.get("content") or ""
        answer = _parsed(text[text.find("{") : text.rfind("}") + 1]).get("answer")
        return answer == self.truth if answer in self.choices else None


@dataclass(frozen=True, slots=True)
class Move:
    """The model makes its next call, which must be the call described here, or must not."""

    tool: str
    wanted: bool
    arguments: Json = field(default_factory=dict)

    def forcing(self) -> Json:
        return {"tool_choice": "required", "parallel_tool_calls": False}

    def is_right(self, reply: Json) -> bool | None:
        """None if the reply holds no whole call."""
        calls = [(call["function"]["name"], _parsed(call["function"]["arguments"])) for call in _calls(reply)]
        if not calls or not all(arguments for _, arguments in calls):
            return None
        made = any(name == self.tool and self.arguments.items() <= arguments.items() for name, arguments in calls)
        return made == self.wanted


@dataclass(frozen=True, slots=True)
class Case:
    messages: list[Json]
    tools: list[Json]
    asks: Question | Move
    group: str = ""
    """Cases of one kind that are also reported apart."""

    def request(self) -> Json:
        return {"messages": self.messages, "tools": self.tools, **self.asks.forcing()}


def tool(name: str, description: str, /, **parameters: Json) -> Json:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": _object(parameters)},
    }


def history(system: str, request: str, steps: list[tuple[str, Json, str]], question: str = "") -> list[Json]:
    """Each step is a tool's name, its arguments and its result."""
    messages: list[Json] = [{"role": "system", "content": system}, {"role": "user", "content": request}]
    for number, (name, arguments, result) in enumerate(steps):
        identity = f"call{number:05}"  # Mistral takes nine letters or digits, and nothing else.
        call = {"id": identity, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": identity, "content": result})
    return [*messages, {"role": "user", "content": question}] if question else messages


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _calls(reply: Json) -> list[Json]:
    return reply.get("tool_calls") or []


def _parsed(text: str) -> Json:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
