"""The simulated provider as tests need it: it refuses what real ones do, signs thinking, and can listen on a socket."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace

from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from proxy.simulator.prompt import Segment
from proxy.simulator.provider import Answer, Seen, SimulatedProvider, refuse
from proxy.simulator.replies import Say
from proxy.wire.slices import Json, as_object
from tests.support import refusals


@dataclass(eq=False)
class StrictProvider(SimulatedProvider):
    strict: bool = True
    binds_thinking: bool = False
    takes_user_after_tool: bool = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        answer = self.answer(f"{scope['path']}?{scope['query_string'].decode()}", request.headers, await request.body())
        await StreamingResponse(answer.stream(), answer.status, answer.headers)(scope, receive, send)

    def _answer(self, seen: Seen, history: list[Segment]) -> Answer:
        complaint = next(self._complaints(seen), "")
        return refuse(seen, 400, complaint) if complaint else super()._answer(seen, history)

    def _complaints(self, seen: Seen) -> Iterator[str]:
        if self.strict:
            yield from refusals.complaints(seen.dialect, seen.body, seen.items, seen.blocks)
        if self.strict and seen.dialect == "gemini":
            yield from refusals.gemini_complaints(seen.body, seen.model)
        if not self.takes_user_after_tool:
            yield from refusals.user_after_tool(seen.blocks)
        behaviour = as_object(as_object(seen.body.get("thinking")).get("block_binding")).get("prefix_mismatch_behavior")
        drops = behaviour == "drop_block" and "thinking-binding-controls" in seen.headers.get("anthropic-beta", "")
        if self.binds_thinking and not drops:
            yield from refusals.unbound_thinking(seen.blocks)

    def _complete(self, say: Say, seen: Seen) -> Say:
        if say.thinking and not say.signature:
            say = replace(say, signature=refusals.signature_after(seen.blocks) + secrets.token_hex(4))
        return super()._complete(say, seen)

    def _hold(self, body: Json, history: list[Segment], reply: Json) -> None:
        reply["tools"] = body.get("tools") or []  # The Responses API repeats them.
        super()._hold(body, history, reply)
