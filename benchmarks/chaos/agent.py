"""A client's loop for one thread: it sends its history, retries as an SDK would, and runs the calls."""

import asyncio
import random
import time
from urllib.parse import quote

import aiohttp
import msgspec

from benchmarks.chaos import shapes
from benchmarks.chaos.cast import Role
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.records import CUT, Request, Thread
from benchmarks.chaos.upstream import Ticket, Upstream
from proxy.simulator.replies import ToolUse
from proxy.wire.slices import Json

MAX_TRIES = 8
_SECONDS_AFTER_CUT = 0.2


class Agent:
    def __init__(self, seed: int, role: Role, cluster: Cluster, upstream: Upstream, http: aiohttp.ClientSession):
        self.thread = Thread(role.mark, role.label)
        self._role, self._cluster, self._upstream, self._http = role, cluster, upstream, http
        # Retries depend on timing, so they draw from dice of their own and leave the story as the seed made it.
        self._story = random.Random(f"{seed} {role.mark} story")
        self._routing = random.Random(f"{seed} {role.mark} routing")
        self._history: list[Json] = [{"role": "user", "content": f"Fix the failing tests of project {role.mark}."}]
        self._unsent: list[tuple[ToolUse, bool]] = []
        self._steps = 0
        self._gave_up = False
        self._filed = ("", "")

    async def burst(self) -> None:
        for _ in range(self._story.choice((1, 1, 2))):
            await self.step()

    async def step(self) -> None:
        if self._gave_up:
            return
        self._steps += 1
        story, counts = self._story, self.thread.true_counts
        for call, failed in self._unsent:
            made, failures = counts.get(call.name, (0, 0))
            counts[call.name] = (made + 1, failures + failed)
        paths = [f"{self._role.mark}/{self._steps}_{number}.py" for number in range(story.choice((1, 1, 2)))]
        calls = [ToolUse(story.choice(shapes.TOOLS), {"path": path}) for path in paths]
        if ticket := await self._ask(calls, seconds=story.uniform(0.02, 0.3)):
            self._unsent = [(call, story.random() < 0.3) for call in ticket.said.calls]
            self._history += shapes.turn(self._role.dialect, ticket.reply, self._unsent)
        else:
            self._gave_up = True

    async def read_counts(self) -> None:
        conversation, thread = self._filed
        url = f"{self._cluster.pick(self._routing)[1]}/admin/conversations/{quote(conversation, safe='')}"
        query = {"tenant": self._role.tenant, "thread": thread}
        headers = {"authorization": f"Bearer {self._cluster.admin_token}"}
        try:
            async with self._http.get(url, params=query, headers=headers) as response:
                response.raise_for_status()
                tools = (await response.json())["tools"]
            self.thread.admin_counts = {name: (tool["calls"], tool["failures"]) for name, tool in tools.items()}
        except (aiohttp.ClientError, TimeoutError) as error:
            self.thread.admin_counts = f"{type(error).__name__}: {error}"

    async def _ask(self, calls: list[ToolUse], seconds: float) -> Ticket | None:
        body = msgspec.json.encode(shapes.body(self._role, self._history))
        for _ in range(MAX_TRIES):
            replica, address = self._cluster.pick(self._routing)
            request = Request(self._steps, replica, time.monotonic())
            self.thread.requests.append(request)
            await self._send(address, body, ticket := Ticket(self._role, request, calls, seconds))
            request.ended = time.monotonic()
            if request.status == 200:
                return ticket
            if request.status not in (CUT, 503):
                break
            await asyncio.sleep(request.retry_after or _SECONDS_AFTER_CUT)
        return None

    async def _send(self, address: str, body: bytes, ticket: Ticket) -> None:
        role, request = self._role, ticket.request
        headers = role.names | self._upstream.expect(ticket) | {"content-type": "application/json"}
        if role.dialect == "messages":
            headers |= {"x-api-key": f"key-of-{role.tenant}", "anthropic-version": "2023-06-01"}
        else:
            headers |= {"authorization": f"Bearer key-of-{role.tenant}"}
        try:
            async with self._http.post(address + shapes.PATHS[role.dialect], data=body, headers=headers) as response:
                request.result = response.headers.get("x-agentbar-result", "")
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            request.error = f"{type(error).__name__}: {error}"
            return
        if response.status != 200:
            wait = response.headers.get("retry-after", "")
            request.status, request.error = response.status, text
            request.retry_after = int(wait) if wait.isdigit() else None
        elif ticket.reply and all(call.id and call.id in text for call in ticket.said.calls):
            request.status = 200
            filed = response.headers
            self._filed = (filed.get("x-agentbar-conversation", ""), filed.get("x-agentbar-thread", ""))
        else:
            request.error = f"not the upstream's reply: {text}"
