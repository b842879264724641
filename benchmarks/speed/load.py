"""Conversations that grow by a step with each request, and have no id, as most clients' do."""

import json
import random
import secrets
from dataclasses import dataclass
from typing import Any

import aiohttp

from benchmarks.speed.gateways import Gateway
from proxy.dialects import CHAT
from proxy.wire.slices import decode_object

_WORDS = "the a parser returns value list of files self import def class test line error path for in if not".split()


@dataclass(frozen=True)
class Work:
    name: str
    steps: int
    """How many the history has when it is first sent."""
    tools: int
    result_chars: int
    requests: int
    """In one round."""
    streams: bool = False
    steps_each: int = 1 << 30
    """After so many, another conversation begins. Openings are measured too."""


SMALL = Work("2 KB", 0, 3, 200, 100, steps_each=5)
AGENT = Work("190 KB", 100, 20, 1500, 30)
HUGE = Work("1.9 MB", 1000, 20, 1600, 15)
FOLLOWED = Work("followed from its start", 0, 20, 1500, 15)
STREAM = Work("190 KB, 200 chunks", 100, 20, 1500, 4, streams=True)


def _text(chars: int) -> str:
    lines = (" ".join(random.choices(_WORDS, k=12)) for _ in range(chars // 50 + 1))
    return "\n".join(lines)[:chars]


def _tool(number: int) -> dict[str, Any]:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    return {
        "type": "function",
        "function": {"name": f"tool_{number}", "description": "Does it. " * 8, "parameters": schema},
    }


class Conversation:
    def __init__(self, work: Work, user: str = "load") -> None:
        self._work = work
        flags = {"stream": True} if work.streams else {}
        self._tail = json.dumps({"tools": [_tool(n) for n in range(work.tools)], "user": user, **flags})[1:]
        self._messages = [json.dumps({"role": "system", "content": "Be useful. " * 20})]
        self._messages.append(json.dumps({"role": "user", "content": f"Fix bug {secrets.token_hex(8)}"}))
        self.sent = 0
        for step in range(work.steps):
            function = {"name": f"tool_{step % 7}", "arguments": json.dumps({"path": f"{secrets.token_hex(4)}.py"})}
            call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
            self._add({"role": "assistant", "content": None, "tool_calls": [call]})

    def body(self) -> bytes:
        return f'{{"model": "gpt-4.1", "messages": [{", ".join(self._messages)}], {self._tail}'.encode()

    def take(self, reply: bytes) -> None:
        (message,) = CHAT.reply_items(CHAT.reply_in_stream(reply) if self._work.streams else decode_object(reply), {})
        self._add(message)
        self.sent += 1

    def _add(self, message: dict[str, Any]) -> None:
        # One result in ten is a failure, so that the sections which cost most have work to do.
        text = "Error: " * (random.random() < 0.1) + _text(self._work.result_chars)
        result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": text}
        self._messages += (json.dumps(message), json.dumps(result))


def post(session: aiohttp.ClientSession, gateway: Gateway, body: bytes) -> Any:
    headers = {"content-type": "application/json", "authorization": "Bearer dummy", **gateway.headers}
    return session.post(gateway.url + gateway.path, data=body, headers=headers, raise_for_status=True)
