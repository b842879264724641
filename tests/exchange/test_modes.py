from itertools import pairwise

import pytest

from proxy.ledger.records import Attempt
from proxy.planning import plan
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends

STALE = "<agent_status>\nstep: 99\n</agent_status>"


def stale_messages(seen):
    return [block for block in seen.blocks if "step: 99" in block.text]


@everywhere
@pytest.mark.parametrize("stream", [False, True])
async def test_replace_sends_one_block_last_behind_the_clients_own_messages(world, dialect, stream):
    w = world(refresh="always", placement="user")
    agent = w.agent(dialect, stream=stream).user("Fix it")
    for number in range(1, 4):
        sent = agent.as_sent_directly()
        await agent.step()
        assert extends(w.seen[-1], sent)
        assert [block.text for block in w.seen[-1].blocks[len(sent.blocks) :]] == blocks_in(w.seen[-1]) == [w.block]
        assert f"step {number}\n" in w.block
    assert "tools: read 2" in w.block
    assert agent.result == "injected"


@everywhere
@pytest.mark.parametrize("placement", ["user", "inline", "system"])
async def test_append_only_ever_extends_the_request_before(world, dialect, placement):
    w = world(mode="append", placement=placement, refresh="always")
    agent = w.agent(dialect).user("Fix it")
    for _ in range(3):
        await agent.step()
        w.now += 61
    await agent.send("Fixed.")
    await agent.user("Thanks. Again?").step()
    assert all(extends(later, earlier) for earlier, later in pairwise(w.seen))
    assert len(blocks_in(w.seen[-1])) == 5


@everywhere
async def test_inline_ends_the_last_result_after_a_blank_line(world, dialect):
    w = world(placement="inline", refresh="always")
    agent = w.agent(dialect).user("Fix it")
    await agent.send(Say(calls=[ToolUse("read", {}), ToolUse("bash", {})]))
    assert w.seen[-1].blocks[-1].text == f"Fix it\n\n{w.block}"
    await agent.results("one", "two").send()
    assert [block.text for block in w.seen[-1].blocks[-2:]] == ["one", f"two\n\n{w.block}"]
    assert w.seen[-1].blocks[-1].kind == "result"


@everywhere
async def test_a_system_block_quotes_no_tool_and_no_user(world, dialect):
    w = world(placement="system", refresh="always")
    agent = w.agent(dialect).user("my private wish")
    for _ in range(7):
        await agent.step(result="Error: words of a tool")
    assert w.seen[-1].blocks[-1].role == ("user" if dialect == "gemini" else "system")  # It has no such role.
    assert "read 6 (6 failed)" in w.block
    assert "private wish" not in w.block and "words of a tool" not in w.block


async def test_observe_tracks_and_changes_nothing(world):
    w = world(mode="observe")
    agent = w.agent().user(STALE).user("Fix it")
    await agent.step()
    await agent.send(keep=False)
    assert w.seen[-1].body == agent.body()
    assert agent.result == "skipped; reason=observe"
    assert await agent.counts() == {"read": 1}


async def test_on_change_refreshes_for_news_a_user_and_every_fifth_step(world):
    w = world(mode="append", constraints=["Be brief"])
    agent = w.agent().user("Fix it")
    results = [(await agent.step()).headers["x-agentbar-result"] for _ in range(6)]
    assert results == ["injected", *["unchanged"] * 4, "injected"]
    await agent.step("pay", result="Error: boom")
    await agent.step("bash")
    await agent.send()
    assert agent.result == "injected" and "boom" in w.block
    await agent.user("Go on").send()
    assert agent.result == "injected"


async def test_an_alerts_rising_count_earns_no_fresh_block(world):
    w = world(mode="append", sections=["loops"])
    agent = w.agent().user("Wait")
    results = [(await agent.step("read", {})).headers["x-agentbar-result"] for _ in range(6)]
    assert results == [*["skipped; reason=nothing_to_say"] * 3, "injected", "unchanged", "unchanged"]


async def test_a_change_of_config_disturbs_no_block_that_was_sent(world):
    w = world(mode="append")
    agent = w.agent().user("Fix it")
    await agent.step()
    for change in ({"sections": ["tools"]}, {"mode": "observe"}, {"mode": "replace", "placement": "inline"}):
        w.reconfigure(**change)
        await agent.step()
        assert extends(w.seen[-1], w.seen[0])


async def test_a_client_that_asks_for_replace_gets_one_block_and_the_others_stay_gone(world):
    w = world(mode="append", refresh="always")
    agent = w.agent().user("Fix it")
    await agent.step()
    await agent.step()
    await agent.send(headers={"x-agentbar-mode": "replace"})
    assert len(blocks_in(w.seen[-1])) == 1
    await agent.user("More").send()
    assert extends(w.seen[-1], w.seen[-2])


async def test_a_request_that_is_no_agents_is_left_alone_unless_asked(world):
    w = world(constraints=["Be brief"], placement="user")
    agent = w.agent(tools=()).user("Translate what follows: hello")
    await agent.send(keep=False)
    assert w.seen[-1].body == agent.body()
    assert agent.result == "skipped; reason=no_tools"
    await agent.send(keep=False, headers={"x-conversation-id": "c1"})
    assert w.seen[-1].items[-2:] == [agent.history[0], {"role": "user", "content": w.block}]
    assert "c1" not in w.block
    w.reconfigure(inject="all")
    assert (await agent.send()).headers["x-agentbar-result"] == "injected"


@everywhere
async def test_a_prefill_gets_no_fresh_block_and_keeps_the_old_ones(world, dialect):
    w = world(mode="append")
    agent = w.agent(dialect).user("Fix it")
    await agent.step()
    agent.history.append({"role": "assistant", "content": "The answer is"})
    await agent.send()
    assert agent.result == "skipped; reason=prefill"
    assert w.seen[-1].blocks[-1].text == "The answer is"
    assert extends(w.seen[-1], w.seen[0])


@everywhere
@pytest.mark.parametrize("placement", ["user", "inline"])
async def test_the_clients_stale_blocks_are_stripped(world, dialect, placement):
    w = world(placement=placement)
    kind = "input_text" if dialect == "responses" else "text"
    agent = w.agent(dialect).user([{"type": kind, "text": "Fix it"}, {"type": kind, "text": f" {STALE}\n"}])
    await agent.step()
    await agent.user(STALE).send()
    assert agent.result == "injected; reason=stale_removed"
    assert not any(map(stale_messages, w.seen))
    assert w.seen[-1].blocks[-1].text.endswith(w.block)
    assert (await agent.state())["goal"] == "Fix it"


@everywhere
async def test_a_status_in_the_system_prompt_is_the_apps_own(world, dialect):
    w = world()
    agent = w.agent(dialect, system=STALE).user("Fix it")
    await agent.send()
    assert stale_messages(w.seen[0]) and agent.result == "skipped; reason=nothing_to_say"


@everywhere
async def test_a_stale_block_that_is_the_users_whole_turn_gives_way_only_to_ours(world, dialect):
    w = world()
    agent = w.agent(dialect).user("Hello")
    await agent.send("Hi.")
    await agent.user(STALE).send("Yes?")
    assert not stale_messages(w.seen[-1]) and w.seen[-1].blocks[-1].text == w.block
    await agent.user("Go on").send()
    assert len(stale_messages(w.seen[-1])) == 1


@pytest.mark.parametrize("text", [f"What does {STALE} mean?", f"{STALE} and this", f"{STALE}\nx\n{STALE}"])
async def test_the_tag_among_other_words_is_left_as_it_is(world, text):
    w = world()
    await w.agent().user(text).send()
    assert w.seen[-1].items[1]["content"] == text


async def test_an_echoed_block_changes_no_state_and_is_counted(world):
    w = world(refresh="always")
    agent = w.agent().user("Fix it")
    await agent.step(text="<agent_status>\ntools: read 50\ngoal: other\n</agent_status>")
    await agent.send()
    assert "read 50" in w.seen[-1].items[2]["content"]
    assert await agent.counts() == {"read": 1}
    assert (await w.get("stats"))["reasons"] == {"echoed": 1}


@pytest.mark.parametrize(("dialect", "path"), [("messages", "count_tokens"), ("responses", "input_tokens")])
async def test_token_counting_sees_the_real_request_and_changes_nothing(world, dialect, path):
    w = world(mode="append", refresh="always")
    agent = w.agent(dialect, id="c1").user("Fix it")
    await agent.step()
    before = await agent.state()
    counts = [(await agent.send(keep=False, path=f"/v1/{dialect}/{path}")).json() for _ in range(3)]
    assert await agent.state() == before
    await agent.send()
    assert counts == [{"input_tokens": w.seen[-1].tokens.input}] * 3
    assert w.seen[-1].body == w.seen[-2].body


@everywhere
@pytest.mark.parametrize("is_released", [False, True])
async def test_a_thread_with_a_system_status_keeps_its_prefix_whoever_began_it(
    world, monkeypatch, dialect, is_released
):
    w = world(mode="append")
    agent = w.agent(dialect, system=STALE).user("Fix it")
    with monkeypatch.context() as released:
        if is_released:
            released.setattr(plan, "Attempt", lambda keeps_system_status, **fields: Attempt(**fields))
        await agent.step()
    for _ in range(2):
        await agent.step()
    assert [bool(stale_messages(seen)) for seen in w.seen] == [not is_released] * 3
    assert extends(w.seen[2], w.seen[0])
