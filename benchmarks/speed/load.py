"""Conversations that grow by a step with each request, and have no id, as most clients' do."""

import json
import random
import secrets
from dataclasses import dataclass
from typing import Any

import aiohttp

from benchmarks.speed.gateways import Gateway
from benchmarks.speed.shapes import SHAPES, Shape, next_call
from proxy.wire.slices import Json, decode_object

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
    shape: Shape = SHAPES["chat"]


SMALL = Work("2 KB", 0, 3, 200, 100, steps_each=5)
AGENT = Work("190 KB", 100, 20, 1500, 30)
HUGE = Work("1.9 MB", 1000, 20, 1600, 15)
FOLLOWED = Work("followed from its start", 0, 20, 1500, 15)
STREAM = Work("190 KB, streamed", 100, 20, 1500, 3, streams=True)


def _text(chars: int) -> str:
    lines = (" ".join(random.choices(_WORDS, k=12)) for _ in range(chars // 50 + 1))
    return "\n".join(lines)[:chars]


class Conversation:
    def __init__(self, work: Work, user: str = "load") -> None:
        self.work, self.sent = work, 0
        fields = work.shape.fields([f"tool_{number}" for number in range(work.tools)], user)
        self._fields = json.dumps(fields | ({"stream": True} if work.streams else {}))[1:]
        self._items = list(map(json.dumps, work.shape.opening(f"Fix bug {secrets.token_hex(8)}")))
        for step in range(work.steps):
            self._add(next_call(work.shape, step))

    def body(self) -> bytes:
        return f'{{"{self.work.shape.dialect.history_field}": [{", ".join(self._items)}], {self._fields}'.encode()

    def take(self, reply: bytes) -> None:
        self._add(self.work.shape.dialect.reply_in_stream(reply) if self.work.streams else decode_object(reply))
        self.sent += 1

    def _add(self, reply: Json) -> None:
        (call,) = self.work.shape.dialect.reply_items(reply, {})
        # One result in ten is a failure, so that the sections which cost most have work to do.
        text = "Error: " * (random.random() < 0.1) + _text(self.work.result_chars)
        self._items += (json.dumps(call), json.dumps(self.work.shape.result(call, text)))


def post(session: aiohttp.ClientSession, gateway: Gateway, shape: Shape, body: bytes) -> Any:
    path, own_headers = gateway.way_in(shape)
    headers = {"content-type": "application/json", "authorization": "Bearer dummy", **own_headers}
    return session.post(gateway.url + path, data=body, headers=headers, raise_for_status=True)
