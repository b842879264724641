"""A client that demands a call gets one, however many hidden rounds come first."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not

PLAN = ToolUse("rewrite_todo_list", {"todos": [{"content": "Read the file", "status": "in_progress"}]})


@streamed_and_not
@pytest.mark.parametrize(
    ("dialect", "choice"),
    [
        ("chat", "required"),
        ("chat", {"type": "function", "function": {"name": "read"}}),
        ("chat", {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": []}}),
        ("responses", "required"),
        ("responses", {"type": "function", "name": "read"}),
        ("messages", {"type": "any"}),
        ("messages", {"type": "tool", "name": "read"}),
    ],
)
async def test_the_last_round_keeps_the_choice_and_offers_only_the_clients_tools(world, dialect, choice, stream):
    w = world(serve_tools=["todos"])
    agent = w.agent(dialect, stream=stream, tool_choice=choice).user("Fix it")
    await agent.send(*[Say(calls=[PLAN])] * 4, Say(calls=[ToolUse("read", {})]))
    assert [seen.body["tool_choice"] for seen in w.seen] == [choice] * 5
    assert w.seen[-1].body["tools"] == agent.body()["tools"] and [call.name for call in agent.calls] == ["read"]
    await agent.results("ok").send()
    assert w.seen[-1].body["tools"] == w.seen[0].body["tools"] and not w.seen[-1].refusal
