"""Fills a store with a month of conversations: copies of two that went through the proxy."""

import random
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx
from msgspec.structs import replace

from proxy.accounting.counts import counts_of
from proxy.accounting.totals import DAY
from proxy.app import App
from proxy.config.settings import Settings
from proxy.ledger import tags
from proxy.ledger.records import Head, Outcome, unpack
from proxy.runtime import Runtime
from proxy.simulator.provider import SimulatedProvider
from proxy.simulator.replies import Call, Say
from state_store import Batch, Scope

USERS = 1000
_STUCK_ONE_IN = 100
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


class _Original(NamedTuple):
    records: Mapping[str, bytes]
    head: Head
    outcomes: list[Outcome]


async def _converse(steps: int) -> _Original:
    """An agent that reads a missing file again and again."""
    settings = Settings.model_validate({"store": "memory://", "defaults": {"upstream": "http://upstream.test"}})
    provider = SimulatedProvider(lambda seen: Say(calls=[Call("read", {"path": "notes.md"})]))
    runtime = Runtime(settings, transport=provider, keeps_up=False)
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Sum up my notes."}]
    async with httpx.AsyncClient(transport=httpx.ASGITransport(App(runtime, "unused")), base_url="http://p") as client:
        for _ in range(steps):
            body = {"model": "gpt-4o", "messages": messages, "tools": _TOOLS}
            response = await client.post("/v1/chat/completions", json=body, headers={"x-conversation-id": "one"})
            reply = response.json()["choices"][0]["message"]
            messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Error: no"}]
    records = await runtime.store.scan(Scope("default", "one"), "")
    await runtime.close()
    outcomes = [unpack(Outcome, key, value) for key, value in records.items() if key.startswith("outcome/")]
    return _Original(records, unpack(Head, "head", records["head"]), outcomes)


async def fill(store: str, conversations: int, *, is_tagged: bool) -> None:
    """Spreads them over the last 29 days. Without `is_tagged` they are as a version without tags wrote them."""
    usual, stuck = await _converse(2), await _converse(5)
    draw, now = random.Random(1), (start := time.time() - 29 * DAY)
    runtime = Runtime(Settings(store=store), lambda: now, keeps_up=False)
    for number in range(conversations):
        now = start + 29 * DAY * number / conversations
        original = usual if number % _STUCK_ONE_IN else stuck
        labels = {"user": f"u{draw.randrange(USERS)}", "app": draw.choice(("support", "coding"))}
        batch = Batch(dict(original.records), tags=tags.of_labels(labels) | tags.of_head(original.head, is_new=True))
        for outcome in original.outcomes:
            stats = replace(outcome.stats, labels=labels)
            runtime.stats.add("default", stats, counts_of(stats, 200, "injected", ()), answered=True)
            batch.tags |= tags.of_outcome(stats)
        batch.tags = batch.tags if is_tagged else {}
        await runtime.store.write(Scope("default", f"{draw.getrandbits(96):024x}"), batch)
        if number % 500 == 0:
            await runtime.stats.flush()
    await runtime.store.maintain()
    await runtime.close()
