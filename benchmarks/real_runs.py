"""Replays people's own logs of coding agents through the whole proxy, each on its own clock.

A log is one unbroken history a line. `meta.steps[i]` has the times of the request that ends before message i, and the
lines of a run that was compacted share a `meta.session`.
"""

import gzip
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import httpx

from injectors import Event, Injector, Line, ToolAnswered, View
from proxy.app import App
from proxy.config.settings import Settings
from proxy.config.tenant import TenantSettings
from proxy.dialects import MESSAGES, RESPONSES
from proxy.dialects.base import Dialect
from proxy.runtime import Runtime
from proxy.wire.slices import Json, decode_object, raw, write, write_around

_TOKEN = "the-token-of-a-replay"
CLIENTS: dict[str, tuple[Dialect, str, str]] = {
    "messages": (MESSAGES, "claude-cli/2", "x-claude-code-session-id"),
    "responses": (RESPONSES, "codex_exec/0", "thread-id"),
}


class Moment(NamedTuple):
    """One request of a run, and what the proxy made of it."""

    log: Json
    end: int
    """How many of the log's messages the request holds."""
    state: Json
    answers: list[ToolAnswered]
    """The results that were new in it."""
    has_block: bool

    @property
    def block(self) -> str:
        return self.state["block"] if self.has_block else ""

    @property
    def dialect(self) -> Dialect:
        return CLIENTS[self.log["dialect"]][0]


@dataclass
class _Nothing:
    pass


class Witness(Injector[_Nothing]):
    """A section that shows nothing, and notes every result as the others see it."""

    name = "witness"
    slice_type = _Nothing
    answers: ClassVar[list[ToolAnswered]] = []

    def observe(self, mine: _Nothing, event: Event, view: View) -> _Nothing:
        if isinstance(event, ToolAnswered):
            self.answers.append(event)
        return mine

    def render(self, mine: _Nothing, view: View) -> list[Line]:
        return []


def read_runs(folder: Path) -> list[list[Json]]:
    """Each run's logs, in order, from the folder's `runs` or else from the folder itself."""
    runs: dict[str, list[Json]] = {}
    for file in sorted((folder / "runs").glob("*.jsonl.gz")) or sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            for log in map(decode_object, lines):
                runs.setdefault(log["meta"]["session"], []).append(log)
    return list(runs.values())


@asynccontextmanager
async def recorded_proxy(
    world: dict[str, Any], defaults: Json, store: str = "memory://"
) -> AsyncIterator[tuple[httpx.AsyncClient, Runtime]]:
    """Its clock is the world's `now`, and its upstream gives the world's `reply` at `replied_at`."""

    def answer(request: httpx.Request) -> httpx.Response:
        world["now"] = world.get("replied_at", world["now"])
        return httpx.Response(
            200, headers={"content-type": "application/json"}, stream=httpx.ByteStream(world["reply"])
        )

    profiles = {"recorded": {"models": "recorded"}}  # It binds no thinking, which would rule out replace.
    defaults = defaults | {"upstream": "http://recorded.invalid", "profiles": profiles}
    settings = Settings.model_validate({"store": store, "store_timeout": "20s", "defaults": defaults})
    runtime = Runtime(settings, lambda: world["now"], httpx.MockTransport(answer), keeps_up=False)
    runtime.fails_open = False
    async with httpx.AsyncClient(transport=httpx.ASGITransport(App(runtime, _TOKEN)), base_url="http://replay") as http:
        yield http, runtime
    await runtime.close()


async def replay(run: list[Json]) -> AsyncIterator[Moment]:
    """Every request of the run in replace mode, with the default sections."""
    world: dict[str, Any] = {}
    sections = (*TenantSettings().sections, f"{__name__}:Witness")
    async with recorded_proxy(world, {"mode": "replace", "sections": sections}) as (http, _):
        for window, log in enumerate(run):
            dialect, agent, id_header = CLIENTS[log["dialect"]]
            for end, times, body, reply in requests_of(log, dialect):
                world |= {"now": times["t"], "replied_at": times.get("t_reply") or times["t"], "reply": reply}
                path, headers = next(iter(dialect.paths)), {"user-agent": agent, id_header: "run"}
                headers |= {"x-codex-window-id": f"run:{window}"} if dialect is RESPONSES else {}
                response = (await http.post(path, content=body, headers=headers)).raise_for_status()
                answers, Witness.answers[:] = Witness.answers[:], []
                thread, admin = response.headers["x-agentbar-thread"], {"authorization": f"Bearer {_TOKEN}"}
                state = await http.get("/admin/conversations/run", params={"thread": thread}, headers=admin)
                has_block = response.headers["x-agentbar-result"].startswith("injected")
                yield Moment(log, end, state.json(), answers, has_block)


def requests_of(log: Json, dialect: Dialect) -> Iterator[tuple[int, Json, bytes, bytes]]:
    """Each request's length in messages, its times, its body and its reply's."""
    messages, items = log["messages"], [raw(message) for message in log["messages"]]
    # The logs hold no schemas.
    fields = {"model": raw("recorded"), dialect.system_field: raw(log["system"]), "tools": raw([{"name": "recorded"}])}
    by_model = [dialect.parse_item(message).role == "model" for message in messages]
    for end, times in sorted((int(key), times) for key, times in log["meta"]["steps"].items()):
        turn = messages[end : next((at for at in range(end, len(messages)) if not by_model[at]), len(messages))]
        reply = {"output": turn, "content": [part for each in turn for part in each.get("content") or ()]}
        yield end, times, write_around(fields, dialect.history_field, items[:end]), write(reply)
