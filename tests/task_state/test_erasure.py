"""After a DELETE, the store holds nothing of the conversation."""

from functools import partial
from itertools import count
from unittest.mock import AsyncMock

import pytest

from proxy.simulator.replies import Say, ToolUse
from state_store import Scope
from tests.support.stored import everything_in
from tests.support.world import extends


async def test_a_reply_that_comes_after_the_delete_brings_nothing_back(world):
    w = world(keep_history=5, tools={"read": {"limit": 3}})
    sending = w.provider.handle_async_request

    async def after_a_delete(request):
        assert (await w.admin("DELETE", "conversations/c1")).status_code == 204
        return await sending(request)

    w.provider.handle_async_request = after_a_delete
    response = await w.agent(id="c1").user("I am Zhang").send(Say(calls=[ToolUse("read", {"name": "Zhang"})]))
    assert response.status_code == 200 and await everything_in(w.runtime.store) == "[]"


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("middle_goes_first", [False, True])
async def test_the_copies_that_hand_offs_made_go_too(world, mode, middle_goes_first):
    w = world(mode=mode, refresh="always", serve_tools=["slots"], slots={"pin": {"secret": True}, "city": {}})
    await w.admin("PATCH", "conversations/s1", json={"slots": {"pin": "swordfish"}})
    await w.agent(id="s1", tools=()).user("I am Zhang").send("Hello, Zhang.")
    await w.agent(id="s2", tools=(), headers={"x-agentbar-parent": "s1"}).user("Draft").send("A draft.")
    heir = w.agent(id="s3", headers={"x-agentbar-parent": "s2"}).user("Review")
    await heir.send(Say(calls=[ToolUse("set_slots", {"city": "Oslo"})]), "Noted.")
    heir.user("Go on")
    for _ in range(2):
        await heir.step()
    assert "Zhang" in w.block
    for name in ("s2", "s1") if middle_goes_first else ("s1",):
        assert (await w.admin("DELETE", f"conversations/{name}")).status_code == 204
    stored = await everything_in(w.runtime.store)
    assert "Zhang" not in stored and "swordfish" not in stored
    await heir.step()
    assert "Zhang" not in str(w.seen[-1].body) and ("A draft." in w.block) != middle_goes_first
    assert await heir.counts() == {"read": 2} and "Oslo" in w.block
    await heir.send()
    assert mode == "replace" or extends(w.seen[-1], w.seen[-2])


async def test_a_fork_of_an_heir_and_a_reply_under_way_keep_nothing_either(world):
    w = world(mode="append", serve_tools=["slots"], slots={"city": {}})
    await w.agent(id="s1", tools=()).user("I am Zhang").send("Hello.")
    heir = w.agent(id="s2", headers={"x-agentbar-parent": "s1"}).user("Review")
    await heir.step()
    await heir.fork(headers={"x-conversation-id": "s3"}).send()
    assert "Zhang" in w.block
    sending = w.provider.handle_async_request

    async def after_a_delete(request):
        await w.admin("DELETE", "conversations/s1")
        return await sending(request)

    w.provider.handle_async_request = after_a_delete
    await heir.send(Say(calls=[ToolUse("set_slots", {"city": "Oslo"})]), "Noted.")
    assert "Zhang" not in await everything_in(w.runtime.store)


@pytest.mark.parametrize("earlier_steps", [0, 2])
@pytest.mark.parametrize("forks", [False, True])
@pytest.mark.parametrize("is_erasure_held_up", [False, True])
async def test_an_erasure_at_any_moment_of_an_heirs_step_leaves_nothing(
    world, monkeypatch, earlier_steps, forks, is_erasure_held_up
):
    """It comes before each use of the store in turn. One that is held up ends only after the step."""
    for moment in count():
        w = world(mode="append", refresh="always", serve_tools=["slots"], slots={"pin": {"secret": True}, "city": {}})
        await w.admin("PATCH", "conversations/s1", json={"slots": {"pin": "swordfish"}})
        await w.agent(id="s1", tools=()).user("I am Zhang").send("Hello.")
        heir = w.agent(id="s2", headers={"x-agentbar-parent": "s1"}).user("Review")
        for _ in range(earlier_steps):
            await heir.step()
        heir = heir.fork(headers={"x-conversation-id": "s3"}) if forks else heir
        store, uses = w.runtime.store, count()
        erase = store.erase

        async def overtaken(use, *arguments, w=w, uses=uses, moment=moment):
            if next(uses) == moment:
                assert (await w.admin("DELETE", "conversations/s1")).status_code == 204
            return await use(*arguments)

        with monkeypatch.context() as patch:
            for name in ("find", "get", "write"):
                patch.setattr(store, name, partial(overtaken, getattr(store, name)))
            if is_erasure_held_up:
                patch.setattr(store, "erase", AsyncMock())
            await heir.send(Say(calls=[ToolUse("set_slots", {"city": "Oslo"})]), "Noted.")
        if next(uses) <= moment:
            break
        await erase(Scope("default", "s1"))
        stored = await everything_in(store)
        assert "Zhang" not in stored and "swordfish" not in stored, moment
        await heir.user("Go on").send()
        assert "Zhang" not in str(w.seen[-1].body) and heir.result.startswith("injected"), moment
    assert moment > 5


async def test_an_ancestor_that_only_expires_leaves_its_hand_off(world):
    w = world(refresh="always")
    await w.agent(id="s1", tools=()).user("I am Zhang").send("Hello.")
    heir = w.agent(id="s2", headers={"x-agentbar-parent": "s1"}).user("Review")
    await heir.step()
    await w.runtime.store.erase(Scope("default", "s1"))
    for _ in range(2):
        await heir.step()
    assert "Zhang" in w.block
