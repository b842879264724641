"""Retention in a running proxy, and leaving one."""

import asyncio

from proxy import Settings
from proxy.accounting.counts import request_counts
from proxy.ledger.records import RequestStats
from proxy.runtime import Runtime
from state_store import Batch, Scope, StoreError
from tests.support.world import blocks_in


async def test_a_store_too_full_for_the_stats_is_still_swept(tmp_path, monkeypatch):
    async def full(scope, batch):
        raise StoreError("database or disk is full")

    now, file = 0, tmp_path / "state.db"
    runtime = Runtime(Settings(store=f"sqlite:///{file}", retention=60), lambda: now)
    await runtime.store.write(Scope("default", "c1"), Batch({"a": b"x" * (4 << 20)}))
    await runtime.store.maintain()
    assert file.stat().st_size > 4 << 20
    monkeypatch.setattr(runtime.store, "write", full)
    runtime.stats.add("default", RequestStats(), request_counts(RequestStats()), answered=True)
    now = 61
    runtime.start()
    async with asyncio.timeout(60):
        while file.stat().st_size > 1 << 20:
            await asyncio.sleep(0.02)
    await runtime.close()


async def test_after_a_spell_in_observe_mode_the_proxy_can_be_taken_out(world):
    w = world(provider={"binds_thinking": True}, constraints=["Be brief"])
    old, new = (w.agent("messages", id=id, model="claude-opus-5-5").user("Fix it") for id in ("old", "new"))
    await old.step(thinking="Hmm.")
    w.reconfigure(mode="observe")
    for agent in (new, old) * 2:
        await agent.step(thinking="Hmm.")
    assert len(blocks_in(w.seen[-1])) == 1 and not any(seen.refusal for seen in w.seen)
    assert new.as_sent_directly(w.provider).refusal == ""
    assert "bound to a different conversation" in old.as_sent_directly(w.provider).refusal
