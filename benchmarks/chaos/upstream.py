"""A mock provider that records each request, says what it was told to, and holds signed thinking to its history."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec
from aiohttp import web

from benchmarks.chaos.cast import BINDING_MODEL, MARK, Role
from benchmarks.chaos.records import Arrival, Request
from proxy.simulator import replies
from proxy.simulator.caches import Tokens
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

TICKET = "x-chaos-ticket"
_UNBOUND = {"type": "invalid_request_error", "message": "this thinking block is bound to a different conversation"}


@dataclass(slots=True)
class Ticket:
    """Joins a client's request to what arrives for it, through a header that the proxy passes on."""

    role: Role
    request: Request
    calls: list[ToolUse]
    seconds: float
    said: Say = field(default_factory=Say)
    reply: Json = field(default_factory=dict)


class Upstream:
    def __init__(self) -> None:
        self.arrivals = 0
        self._tickets: list[Ticket] = []

    def expect(self, ticket: Ticket) -> dict[str, str]:
        """Gives the header to send."""
        self._tickets.append(ticket)
        return {TICKET: str(len(self._tickets) - 1)}

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        app = web.Application()
        app.router.add_post("/v1/{path:.+}", self._answer)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()

    async def _answer(self, http: web.Request) -> web.StreamResponse:
        ticket, body = self._tickets[int(http.headers[TICKET])], await http.read()
        role, arrival = ticket.role, read(body)
        ticket.request.arrivals.append(arrival)
        self.arrivals += 1
        if arrival.refused:
            return web.json_response({"type": "error", "error": _UNBOUND}, status=400)
        calls = [call._replace(id=f"call_{secrets.token_hex(12)}") for call in ticket.calls]
        said = ticket.said = Say(calls=calls, id=f"reply_{secrets.token_hex(12)}", model=role.model)
        if role.model == BINDING_MODEL:
            said.thinking, said.signature = "One more look.", signature(arrival.parts) + secrets.token_hex(16)
        reply = ticket.reply = replies.whole(role.dialect, said, Tokens(len(body) // 4, 0, None))
        if not role.streams:
            await asyncio.sleep(ticket.seconds)
            return web.json_response(reply)
        first, *rest = replies.stream(role.dialect, reply, with_usage=b"include_usage" in body)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        try:
            await response.prepare(http)
            await response.write(first)
            await asyncio.sleep(ticket.seconds)
            await response.write_eof(b"".join(rest))
        except ConnectionError:
            pass  # The replica was killed.
        return response


def read(body: bytes) -> Arrival:
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    items = [
        bytes(raw) for raw in msgspec.json.decode(fields.get("input") or fields["messages"], type=list[msgspec.Raw])
    ]
    head = b"\n".join(bytes(fields.get(key, b"")) for key in ("model", "system", "instructions", "tools"))
    parts = tuple(hashlib.sha256(part).digest()[:8] for part in (head, *items))
    unbound = any(
        b'"signature"' in item and signature(parts[:place]).encode() not in item for place, item in enumerate(items, 1)
    )
    marks = frozenset(mark.decode() for mark in MARK.findall(body))
    return Arrival(parts, body.count(b"<agent_status>"), marks, refused=unbound and b"drop_block" not in body)


def signature(parts: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()
