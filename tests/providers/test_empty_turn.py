"""Claude ends its turn without a word after our text."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not
from tests.support.world import blocks_in, extends

EMPTY = Say("")


async def after_a_step(w, dialect="messages", model="claude-opus-5-5", **fields):
    agent = w.agent(dialect, model=model, **fields).user("Fix it")
    await agent.step(thinking="Hm.")
    return agent


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@streamed_and_not
@pytest.mark.parametrize("model", ["claude-opus-5-5", "claude-sonnet-4-6"])
async def test_it_is_asked_once_more_without_the_fresh_block_and_counted(world, dialect, stream, model):
    w = world(refresh="always")
    agent = await after_a_step(w, dialect, model, stream=stream)
    await agent.send(EMPTY, "Fixed.")
    first, second = w.seen[1:]
    assert blocks_in(second) == blocks_in(first)[:-1] and extends(first, second)
    assert "Fixed." in str(agent.history[-1])
    assert all(agent.response.text.count(f'"{opening}"') <= 1 for opening in ("message_start", "response.created"))
    stats = await w.get("stats")
    assert (stats["reasons"], stats["requests"], stats["errors"]) == ({"empty_turn": 1}, 2, 0)
    assert stats["cache"]["input_tokens"] == sum(seen.tokens.input for seen in w.seen)


@streamed_and_not
@pytest.mark.parametrize("served", [[], [Say(calls=[ToolUse("rewrite_todo_list", {"todos": []})], thinking="Plan.")]])
async def test_later_requests_extend_the_one_that_was_answered(world, tmp_path, stream, served):
    top = {"store": f"sqlite:///{tmp_path}/state.db"}
    w = world(top=top, provider={"binds_thinking": True}, refresh="always", serve_tools=["todos"] if served else [])
    agent = await after_a_step(w, stream=stream)
    await agent.send(EMPTY, *served, Say(calls=[ToolUse("read", {"n": 9})], thinking="Next."))
    answered = w.seen[-1]
    await w.restart()
    await agent.results("ok").step(thinking="More.")
    assert agent.result == "injected" and not any(seen.refusal for seen in w.seen)
    assert extends(answered, w.seen[0]) and extends(w.seen[-1], answered)
    assert (await agent.counts())["read"] == 2


@streamed_and_not
async def test_a_second_empty_reply_goes_to_the_client(world, stream):
    w = world(refresh="always")
    agent = await after_a_step(w, stream=stream)
    await agent.send(EMPTY)
    assert len(w.seen) == 3 and (agent.reply["content"], agent.reply["stop_reason"]) == ([], "end_turn")


@streamed_and_not
@pytest.mark.parametrize(
    ("settings", "model", "says", "speaks"),
    [
        ({}, "claude-opus-5", Say("Done."), False),
        ({}, "claude-opus-5", Say(thinking="Nothing to add."), False),
        ({}, "claude-opus-5", EMPTY, True),
        ({}, "gpt-4.1", EMPTY, False),
        ({"placement": "inline"}, "claude-opus-5", EMPTY, False),
        ({"mode": "observe"}, "claude-opus-5", EMPTY, False),
    ],
    ids=["words", "thinking", "after the user", "another model", "inline", "no block"],
)
async def test_other_replies_are_not_our_doing(world, stream, settings, model, says, speaks):
    w = world(**settings)
    agent = await after_a_step(w, model=model, stream=stream)
    await (agent.user("Say nothing.") if speaks else agent).send(says)
    assert len(w.seen) == 2


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "stop_sequence", "pause_turn"])
async def test_a_turn_that_something_else_ended_is_left_so(world, monkeypatch, reason):
    w = world(refresh="always")
    agent, answer = await after_a_step(w), w.provider.answer

    def stopped(*request):
        made = answer(*request)
        return made._replace(chunks=[made.chunks[0].replace(b"end_turn", reason.encode())])

    monkeypatch.setattr(w.provider, "answer", stopped)
    await agent.send(EMPTY)
    assert len(w.seen) == 2 and agent.reply["stop_reason"] == reason
