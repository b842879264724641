"""Runs one recording in each of the ways that `replay` compares."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

import httpx

from injectors.block import CLOSE, OPEN
from proxy.app import App
from proxy.config.settings import Settings
from proxy.config.tenant import TenantSettings
from proxy.replay.recordings import Recording, Step
from proxy.runtime import Runtime
from proxy.simulator.caches import KINDS, Tokens
from proxy.simulator.prompt import Block
from proxy.simulator.provider import SimulatedProvider
from proxy.wire.slices import Json, as_object, as_objects, write

WAYS = ("direct", "system_prompt", "replace", "append")
_STEP_SECONDS = 4
_START = 1_800_000_000  # Any fixed moment, so that two runs give the same figures.
# The recording's own traffic is all that is replayed: nobody's keys, limits or extra rounds.
_NEUTRAL: dict[str, Any] = {
    "upstream": "http://simulated.invalid",
    "upstream_key": None,
    "keys": (),
    "routes": (),
    "max_concurrent": None,
    "requests_per_minute": None,
    "serve_tools": (),
    "holdout": 0,
}


@dataclass(slots=True)
class Tally:
    requests: int = 0
    input: int = 0
    read: int = 0
    written: int = 0
    blocks: int = 0
    alerts: Counter[str] = field(default_factory=Counter)
    """Conversations in which each kind was raised."""

    def add(self, tokens: Tokens | None) -> None:
        if tokens:
            self.requests += 1
            self.input += tokens.input
            self.read += tokens.read
            self.written += tokens.input - tokens.read if tokens.written is None else tokens.written

    def bill(self, read_price: float, write_price: float) -> float:
        return self.read * read_price + self.written * write_price + self.input - self.read - self.written


class Rig:
    """The real proxy, on a memory store and a clock of its own, in front of a simulated provider with a cold cache."""

    def __init__(self, tenant: TenantSettings, cache: str, mode: str = "auto") -> None:
        self.now: float = _START
        self.provider = SimulatedProvider(cache=KINDS[cache](), clock=lambda: self.now, strict=False)
        settings = Settings(store="memory://", defaults=tenant.model_copy(update=_NEUTRAL | {"mode": mode}))
        self._runtime = Runtime(settings, lambda: self.now, self.provider, keeps_up=False)
        token = secrets.token_hex()
        self._admin = {"authorization": f"Bearer {token}"}
        self._client = httpx.AsyncClient(
            transport=httpx.ASGITransport(App(self._runtime, token)), base_url="http://rig"
        )

    def send_directly(self, step: Step, body: Json) -> Tokens | None:
        self._expect(step)
        self.provider.answer(step.path, step.headers, write(body))
        return self.provider.seen[-1].tokens

    async def send(self, step: Step) -> httpx.Response:
        self._expect(step)
        headers = [(name.encode(), value.encode()) for name, value in step.headers.items()]
        return await self._client.post(step.path, headers=headers, content=write(step.body))

    async def state(self, response: httpx.Response) -> Json:
        """Of the thread that `response` belongs to."""
        conversation, thread = (response.headers.get(f"x-agentbar-{name}") for name in ("conversation", "thread"))
        if not conversation:
            return {}
        url = httpx.URL(path=f"/admin/conversations/{conversation}", params={"thread": thread})
        state: Json = (await self._client.get(url, headers=self._admin)).json()
        return state

    async def alerts(self) -> list[str]:
        return list((await self._client.get("/admin/stats", headers=self._admin)).json()["alerts"])

    async def close(self) -> None:
        await self._runtime.close()

    def _expect(self, step: Step) -> None:
        self.now += _STEP_SECONDS
        self.provider.seen.clear()
        self.provider.script = lambda seen: step.say


async def run(recording: Recording, tenant: TenantSettings, cache: str, into: dict[str, Tally]) -> AsyncIterator[None]:
    """Yields after each step."""
    rigs = {way: Rig(tenant, cache, way if way in ("replace", "append") else "observe") for way in WAYS}
    block = ""
    for step in recording.steps:
        into["direct"].add(rigs["direct"].send_directly(step, step.body))
        for way in ("replace", "append"):
            response = await rigs[way].send(step)
            is_fresh = response.headers.get("x-agentbar-result", "").startswith("injected")
            into[way].blocks += is_fresh and response.is_success
            for seen in rigs[way].provider.seen:
                into[way].add(seen.tokens)
                if way == "replace" and is_fresh:
                    block = _last_block(seen.blocks)
        into["system_prompt"].blocks += bool(block) and step.say.status == 200
        into["system_prompt"].add(rigs["system_prompt"].send_directly(step, in_system_prompt(step, block)))
        yield
    for way in WAYS[1:]:
        into[way].alerts.update(await rigs["replace" if way == "system_prompt" else way].alerts())
    for rig in rigs.values():
        await rig.close()


def in_system_prompt(step: Step, block: str) -> Json:
    """What an app without the proxy would do: end its system prompt with the block."""
    body, key = step.body, "instructions" if step.path.endswith("/responses") else "system"
    if not block:
        return body
    if "contents" in body:
        parts = as_objects(as_object(body.get("systemInstruction")).get("parts"))
        return body | {"systemInstruction": {"parts": [*parts, {"text": block}]}}
    if not step.path.endswith("/completions"):
        return body | {key: _extended(body.get(key), block)}
    messages = as_objects(body.get("messages"))
    if messages and messages[0].get("role") in ("system", "developer"):
        return body | {
            "messages": [messages[0] | {"content": _extended(messages[0].get("content"), block)}, *messages[1:]]
        }
    return body | {"messages": [{"role": "system", "content": block}, *messages]}


def _extended(content: Any, block: str) -> Any:
    return [*content, {"type": "text", "text": block}] if isinstance(content, list) else f"{content or ''}\n\n{block}"


def _last_block(blocks: list[Block]) -> str:
    text = next((block.text for block in reversed(blocks) if block.text.endswith(CLOSE)), "")
    return text[text.rfind(OPEN) :]
