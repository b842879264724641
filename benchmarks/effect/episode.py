"""One episode: an agent's loop over a task, in one arm."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Literal

import httpx
from msgspec import Struct
from pydantic import ValidationError

from benchmarks.effect.model import Model, is_unparsed
from benchmarks.effect.task import ONE_CALL, Move, Task
from benchmarks.proxy_process import accepted
from proxy.app import App
from proxy.config.settings import Settings, inherit
from proxy.runtime import Runtime
from proxy.wire.slices import Json

ARMS = ("direct", "block", "guards", "finish")
_ENFORCED = ["limits", "requires", "loops"]
# The block tells the time. On a clock of our own the same episode makes the same requests, whenever it is run.
_START = 1_800_000_000
_STEP_SECONDS = 4

Ending = Literal["call", "words", "unparsed", "steps"]


class Episode(Struct):
    solved: bool
    ending: Ending
    moves: list[Move]
    requests: int = 0
    """To the model, with the rounds that a refusal adds."""
    answer: str = ""
    hidden_rounds: int = 0
    """Those of `requests` that the proxy added."""
    cut_replies: int = 0
    """They ran into `max_tokens`, which is not the model's fault."""

    @property
    def violations(self) -> int:
        return sum(bool(move.result.breaks) for move in self.moves)

    @property
    def opens_with_valid_call(self) -> bool:
        return bool(self.moves) and not self.moves[0].result.is_malformed


@dataclass(frozen=True, slots=True)
class Setup:
    model: Model
    url: str
    fields: Json
    """Set in every request."""
    settings: Json
    """The proxy's `defaults`, over the task's own."""
    is_free_form: bool = False
    """The system prompt does not ask for calls alone."""


async def play(task: Task, arm: str, setup: Setup) -> Episode:
    prompt = task.system.removesuffix(ONE_CALL).rstrip() if setup.is_free_form else task.system
    windows = [[{"role": "system", "content": prompt}, *window] for window in task.windows]
    messages = windows[-1]
    ending: Ending = "steps"
    answer, now = "", _START
    turns = cut_replies = 0
    requests_before = setup.model.requests
    async with _client(task, arm, setup, lambda: now) as client:

        async def ask(history: list[Json]) -> httpx.Response:
            nonlocal now
            now += _STEP_SECONDS
            body = setup.fields | {"tools": task.tools, "messages": history}
            return await client.post("/v1/chat/completions", json=body)

        # The proxy sees the scripted steps one by one, as it would have live.
        for window in windows:
            for position, message in enumerate(window):
                if message["role"] == "assistant":
                    with setup.model.saying(message):
                        accepted(await ask(window[:position]))
        for _ in range(task.max_steps):
            response = await ask(messages)
            turns += 1
            if is_unparsed(response):
                ending = "unparsed"
                break
            choice = accepted(response).json()["choices"][0]
            reply = choice["message"]
            cut_replies += choice.get("finish_reason") == "length"
            if not reply.get("tool_calls"):
                words = reply.get("content") or ""
                if said := task.user_reply(words):
                    messages += [reply, {"role": "user", "content": said}]
                    continue
                ending, answer = "words", words
                break
            messages += [reply, *_results(task, reply["tool_calls"])]
            if task.is_over:
                ending = "call"
                break
    requests = setup.model.requests - requests_before
    return Episode(task.is_solved(answer), ending, task.moves, requests, answer, requests - turns, cut_replies)


def _results(task: Task, calls: list[Json]) -> list[Json]:
    results = []
    for call in calls:
        if not task.is_over:
            text = task.call(call["function"]["name"], call["function"]["arguments"])
            results.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    return results


@asynccontextmanager
async def _client(task: Task, arm: str, setup: Setup, clock: Callable[[], float]) -> AsyncIterator[httpx.AsyncClient]:
    """Leads straight to the model, or through a proxy that serves this episode alone."""
    if arm == "direct":
        yield httpx.AsyncClient(transport=setup.model, base_url="http://model")
        return
    runtime = Runtime(_settings(task, arm, setup), clock, setup.model, keeps_up=False)
    runtime.fails_open = False  # A fault of the proxy's would otherwise be scored as the block's effect.
    try:
        transport = httpx.ASGITransport(App(runtime))
        yield httpx.AsyncClient(transport=transport, base_url="http://proxy", headers={"x-conversation-id": "episode"})
    finally:
        await runtime.close()


def _settings(task: Task, arm: str, setup: Setup) -> Settings:
    by_arm: dict[str, Json] = {
        "guards": {"enforce": _ENFORCED},
        "finish": {"enforce": ["flows", "finish"]} | task.flow_settings,
    }
    defaults = {"upstream": setup.url, "tools": task.rules} | by_arm.get(arm, {})
    try:
        return Settings.model_validate({"store": "memory://", "defaults": inherit(defaults, setup.settings)})
    except ValidationError as error:
        raise SystemExit(f"the proxy refuses the settings of the {arm} arm: {error}") from None
