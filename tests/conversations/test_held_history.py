"""Histories that the server holds, where a call shows only in a reply."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.world import blocks_in, extends


async def continuing(agent, how, *says):
    await agent.send(*says)
    agent.history = []
    if how == "previous_response_id":
        agent.fields[how] = agent.reply["id"]


@pytest.mark.parametrize("how", ["previous_response_id", "conversation"])
@pytest.mark.parametrize("stream", [False, True])
async def test_calls_are_counted_and_only_the_fresh_block_is_sent(world, how, stream):
    w = world(refresh="always", mode="replace", placement="user")
    agent = w.agent("responses", stream=stream, **({how: "conv_1"} if how == "conversation" else {})).user("Fix it")
    ids = set()
    for number in range(4):
        await continuing(agent, how, Say(calls=[ToolUse("read", {"path": "a"}, "call_0")]))
        agent.results("Error: no such file")
        ids.add(agent.id)
        assert len(w.seen[-1].items) == 2 and len(blocks_in(w.seen[-1])) == number + 1
    assert agent.result == "injected; reason=held_history"
    assert extends(w.seen[-1], w.seen[-2]) and len(ids) == 1
    state = await agent.state()
    assert state["tools"] == {"read": {"calls": 3, "failures": 3}} and state["pending"] == ["read"]
    assert "step 4;" in w.block and "error: read" in w.block


async def test_a_history_that_we_never_saw_is_said_to_be_unseen(world):
    w = world(refresh="always", provider={"strict": False})
    agent = w.agent("responses", previous_response_id="resp_unknown").user("Go on")
    await continuing(agent, "previous_response_id", Say(calls=[ToolUse("read", {})]))
    await agent.results("ok").send()
    assert "tools (earlier calls unseen): read 1" in w.block and "step 2" not in w.block


@pytest.mark.parametrize("how", ["previous_response_id", "conversation"])
@pytest.mark.parametrize("stream", [False, True])
async def test_served_tools_work_on_a_held_history(world, how, stream):
    w = world(serve_tools=["todos"])
    plan = ToolUse("rewrite_todo_list", {"todos": [{"content": "Read", "status": "pending"}]})
    start = ToolUse("update_todo_status", {"id": "1", "status": "in_progress"})
    agent = w.agent("responses", stream=stream, **({how: "conv_1"} if how == "conversation" else {})).user("Fix it")
    await continuing(agent, how, "Hello.")
    await continuing(agent.user("Go"), how, Say(calls=[plan]), Say(calls=[start, ToolUse("read", {})]))
    assert [call.name for call in agent.calls] == ["read"]
    await continuing(agent.results("ok"), how, "Done.")
    assert not any(seen.refusal for seen in w.seen)
    assert extends(w.seen[-1], w.seen[-2]) and '1 [in_progress] "Read"' in w.block


async def test_a_secret_slot_is_filled_from_a_call_that_only_a_reply_showed(world):
    w = world(slots={"pin": {"secret": True, "pattern": r"\d+", "from_arguments": {"tool": "unlock", "path": "pin"}}})
    agent = w.agent("responses").user("Open it")
    await continuing(agent, "previous_response_id", Say(calls=[ToolUse("unlock", {"pin": "43219"})]))
    await agent.results("Error: 43219 is wrong").send()
    assert "pin is set" in w.block and "43219" not in w.block


async def test_kept_history_goes_back_past_the_request(world):
    agent = world(keep_history=3).agent("responses")
    for number in range(3):
        await continuing(agent.user(f"Question {number}"), "previous_response_id", f"Answer {number}")
    assert [said["content"] for said in (await agent.state())["history"]] == ["Answer 1", "Question 2", "Answer 2"]
