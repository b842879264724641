import re

import pytest

from proxy.dialects import DIALECTS
from proxy.exchange.followups import FOLLOW_UPS
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere, streamed_and_not
from tests.support.servers import ROOT

EXAMPLE = re.search(r"## A follow-up.*?```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.S)[1]


def fail(*_):
    raise ZeroDivisionError


@everywhere
@streamed_and_not
async def test_the_manuals_follow_up_makes_one_reply_of_two_rounds(world, monkeypatch, dialect, stream):
    exec(EXAMPLE, names := {})
    monkeypatch.setattr("proxy.exchange.send_loop.FOLLOW_UPS", (*FOLLOW_UPS, names["AskAgain"]))
    agent = world().agent(dialect, stream=stream).user("Go")
    await agent.send(Say(""), "Here it is.")
    assert len(agent.world.seen) == 2 and "Here it is." in str(agent.history[-1])
    assert agent.response.text.count('"message_start"') <= 1 and agent.response.text.count('"response.created"') <= 1
    assert (await agent.world.get("stats"))["reasons"] == {"nothing_to_say": 1, "asked_again": 1}


@everywhere
@pytest.mark.parametrize(
    ("stream", "part"),
    [
        (True, "watcher.see"),
        (True, "watcher.body"),
        (True, "merger.pass_on"),
        (True, "parse_item"),
        (False, "parse_item"),
    ],
)
async def test_a_fault_in_reading_a_reply_never_costs_the_client_that_reply(world, monkeypatch, dialect, stream, part):
    w = world(serve_tools=["todos"])
    w.runtime.fails_open = True
    agent, answer = w.agent(dialect, stream=stream).user("Go"), w.provider.answer
    holder, _, method = part.rpartition(".")
    speaker = next(each for each in DIALECTS if each.name == dialect)

    def answering_then_failing(*request):
        monkeypatch.setattr(getattr(speaker, holder) if holder else speaker, method, fail)
        return answer(*request)

    monkeypatch.setattr(w.provider, "answer", answering_then_failing)
    w.provider.script = lambda seen: Say("Reading.", [ToolUse("read", {"n": 1}, "a")])
    response = await w.http.post(agent.path, json=agent.body())
    monkeypatch.undo()
    agent.keep(speaker.reply_in_stream(response.content) if stream else response.json())
    assert [(call.pairing_id, call.name, call.value) for call in agent.calls] == [("a", "read", {"n": 1})]
    assert "Reading." in str(agent.history) and (not stream or speaker.notable.search(response.content))
    assert "internal_error" in (await w.get("stats"))["reasons"]


async def test_a_follow_up_can_send_again_a_request_that_we_had_not_changed(world, monkeypatch):
    exec(EXAMPLE, names := {})
    monkeypatch.setattr("proxy.exchange.send_loop.FOLLOW_UPS", (names["AskAgain"],))
    agent = world(mode="observe").agent().user("Go")
    await agent.send(Say(""), "Here it is.", keep=False)
    assert [seen.body for seen in agent.world.seen] == [agent.body()] * 2


async def test_a_follow_up_that_cannot_start_leaves_the_request_as_it_came(world, monkeypatch):
    w = world()
    w.runtime.fails_open = True
    monkeypatch.setattr(FOLLOW_UPS[-1], "of", fail)
    agent = w.agent().user("Go")
    await agent.send(keep=False)
    assert w.seen[-1].body == agent.body() and agent.result == "skipped; reason=internal_error"
