"""A provider that signs thinking over the history before it, and refuses a mismatch."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.markers import move_marker
from tests.support.world import blocks_in

STALE = "<agent_status>\nstep: 99\n</agent_status>"


@pytest.fixture
def bound(world, tmp_path):
    store = {"store": f"sqlite:///{tmp_path}/state.db"}
    return lambda **options: world(top=store, provider={"binds_thinking": True}, **options)


def claude(w, model="claude-opus-5-6", **options):
    return w.agent("messages", model=model, thinking={"type": "adaptive"}, **options).user("Fix it")


@pytest.mark.parametrize("name", ["c1", None])
@pytest.mark.parametrize("model", ["claude-opus-5-6", "an-alias"])
@pytest.mark.parametrize("stream", [False, True])
async def test_thirty_turns_pass_through_a_restart_a_retry_a_regeneration_and_moving_markers(
    bound, name, model, stream
):
    w = bound(timestamps=True)
    agent = claude(w, model, id=name, stream=stream)
    for turn in range(30):
        move_marker(agent)
        w.now += 45
        if turn == 7:
            await w.restart()
        if turn == 12:
            await agent.send(Say("Overloaded", status=529))
        if turn in (16, 21):
            same = Say("The same words.", thinking="Hm.")
            await agent.send(same, keep=False)
            first = agent.reply
            w.now += 700
            await agent.send(same, keep=turn == 16)
            if turn == 21:
                agent.keep(first)
            agent.user("Go on")
        else:
            await agent.step(thinking=f"Turn {turn}.", result="Error: no" if turn % 3 else "ok")
    assert {seen.refusal for seen in w.seen} == {"", "Overloaded"}
    assert len(blocks_in(w.seen[-1])) > 10 and await agent.counts() == {"read": 27}


async def test_the_provider_does_refuse_a_history_without_its_blocks(bound):
    w = bound(constraints=["Be brief"])
    agent = claude(w)
    await agent.step(thinking="Hm.")
    assert "bound to a different conversation" in agent.as_sent_directly(w.provider).refusal


async def test_with_the_store_wiped_thinking_is_dropped_once_and_stays_dropped(bound, tmp_path):
    w = bound(constraints=["Be brief"])
    agent = claude(w, id="c1", headers={"anthropic-beta": "other-beta"})
    for _ in range(3):
        await agent.step(thinking="Hm.")
    w.config["store"] = f"sqlite:///{tmp_path}/another.db"
    await w.restart()
    await agent.step(thinking="Hm.")
    assert agent.result == "injected; reason=thinking_dropped"
    for _ in range(3):
        await agent.step(thinking="Hm.")
    assert sum(bool(seen.refusal) for seen in w.seen) == 1
    assert w.seen[-1].headers["anthropic-beta"] == "other-beta,thinking-binding-controls-2026-08-01"
    assert w.seen[-1].body["thinking"] == {
        "type": "adaptive",
        "block_binding": {"prefix_mismatch_behavior": "drop_block"},
    }
    assert await agent.counts() == {"read": 6}


async def test_replace_becomes_append_with_a_warning_and_observe_still_puts_blocks_back(bound):
    w = bound(mode="replace", constraints=["Be brief"])
    agent = claude(w)
    await agent.step(thinking="Hm.")
    assert agent.result == "injected; reason=bound_thinking"
    for mode in ("replace", "observe", "auto"):
        agent.headers["x-agentbar-mode"] = mode
        await agent.step(thinking="Hm.")
    assert not any(seen.refusal for seen in w.seen)


async def test_a_resend_keeps_the_blocks_that_thinking_is_bound_to(bound):
    w = bound(refresh="always")
    agent = claude(w)
    await agent.step(thinking="Hm.")
    await agent.send(Say("Too long.", status=400), Say(calls=[ToolUse("read", {})], thinking="Hm."))
    assert blocks_in(w.seen[-1]) == blocks_in(w.seen[0])
    await agent.results("ok").send()
    assert not w.seen[-1].refusal and len(blocks_in(w.seen[-1])) == 2


@pytest.mark.parametrize(("first", "then"), [("observe", "auto"), ("auto", "observe"), ("auto", "auto")])
async def test_stale_blocks_in_a_bound_history_are_treated_as_they_were(bound, first, then):
    w = bound(mode=first)
    agent = claude(w).user(STALE)
    await agent.step(thinking="Hm.")
    w.reconfigure(mode=then)
    await agent.step(thinking="Hm.")
    assert not any(seen.refusal for seen in w.seen)
    assert (STALE in blocks_in(w.seen[-1])) == (first == "observe")
