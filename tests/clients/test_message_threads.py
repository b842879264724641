"""Anthropic's SDK sends only what is new, on a thread that the provider holds, unless it is told to send it all."""

from itertools import pairwise

import anthropic
import httpx
import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not
from tests.support.world import ADMIN, blocks_in, extends

REQUEST = {"max_tokens": 99, "system": "Be careful. " * 500, "cache_control": {"type": "ephemeral"}}
TASK = [{"role": "user", "content": "Refund A1."}]
ONE_REFUND = {"enforce": ["limits"], "tools": {"refund": {"limit": 1}}, "refresh": "always"}


def calling(name, **arguments):
    return Say(calls=[ToolUse(name, arguments)], thinking="Hm.")


def run(url, stream, model="claude-opus-5-6"):
    """The tools that the runner ran, and its last words."""
    ran = []

    @anthropic.beta_tool
    def read(path: str) -> str:
        """Reads a file."""
        ran.append(path)
        return "alpha"

    @anthropic.beta_tool
    def refund(order: str) -> str:
        """Refunds an order."""
        ran.append(order)
        return "Refunded."

    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        request = REQUEST | {"model": model, "messages": TASK, "tools": [read, refund], "stream": stream}
        return ran, client.beta.messages.tool_runner(**request).until_done().content[-1].text


def stats(url):
    return httpx.get(f"{url}/admin/stats", headers=ADMIN, trust_env=False).json()


@streamed_and_not
@pytest.mark.parametrize(("model", "binds"), [("claude-opus-5-6", True), ("claude-opus-5", False)])
def test_the_tool_runner_keeps_its_thinking_cache_and_guards(site, stream, model, binds):
    plan = calling("rewrite_todo_list", todos=[{"content": "Refund", "status": "in_progress"}])
    refunds = [calling("refund", order="A1"), calling("refund", order="A2")]
    script = iter([calling("read", path="a"), plan, *refunds, calling("read", path="b"), Say("Done.", thinking="Hm.")])
    s = site(lambda seen: next(script), binds_thinking=binds, serve_tools=["todos"], **ONE_REFUND)

    assert run(s.url, stream, model) == (["a", "A1", "b"], "Done.")

    seen = s.provider.seen
    assert len(seen) == 6 and not any(each.refusal or {"thread", "thinking"} & set(each.body) for each in seen)
    assert sum(block.kind == "thinking" for block in seen[-1].blocks) == 5
    assert any(block.text.startswith("Refused") for block in seen[-1].blocks) and blocks_in(seen[-1])
    assert all(each.tokens.read for each in seen[1:])
    assert not binds or all(extends(later, earlier) for earlier, later in pairwise(seen))
    assert stats(s.url)["errors"] == 0


@streamed_and_not
def test_the_tool_runner_sums_up_at_its_budget(site, stream):
    s = site(lambda seen: calling("read", path=str(len(seen.items))), binds_thinking=True, budget={"steps": 4})
    assert run(s.url, stream) == (["1", "3", "5", "7"], "I will stop here.")


def test_the_bare_thread_helper_goes_on_with_no_option_set(site):
    s = site(lambda seen: Say(f"{len(seen.items)} messages", thinking="Hm."), binds_thinking=True, inject="all")
    with anthropic.Anthropic(base_url=s.url, api_key="dummy", max_retries=0) as client:
        thread = client.beta.messages.thread(model="claude-opus-5-6", **REQUEST)
        said = [thread.send({"role": "user", "content": f"Go {n}"}).content[-1].text for n in range(4)]
    assert said == ["1 messages", "3 messages", "5 messages", "7 messages"]
    assert all(extends(later, earlier) for earlier, later in pairwise(s.provider.seen))


def go_on(agent):
    agent.fields["thread"] = {"type": "continue", "previous_message_id": agent.reply["id"]}
    agent.history, agent.system, agent.tools = agent.history[-1:], "", ()
    return agent


async def test_a_thread_that_the_provider_already_holds_is_followed_to_its_end(world):
    w = world(mode="observe", provider={"strict": False})
    agent = w.agent("messages", thread={"type": "create"}).user("Fix it")
    await agent.step()
    conversation = agent.id
    w.reconfigure(mode="auto")
    for _ in range(2):
        await go_on(agent).step()
    assert all("thread" in seen.body for seen in w.seen)
    assert agent.id == conversation and await agent.counts() == {"read": 2}


async def test_a_chat_that_we_add_nothing_to_keeps_its_thread(world):
    w = world()
    agent = w.agent("messages", tools=(), thread={"type": "create"}).user("Hello")
    await agent.send()
    await go_on(agent.user("Again")).send(keep=False)
    assert "thread" in w.seen[0].body and w.seen[1].body == agent.body()


async def test_our_own_404_uses_up_no_rate_limit(world):
    agent = world(requests_per_minute=2).agent("messages", thread={"type": "create"}).user("Fix it")
    await agent.step()
    assert [(await go_on(agent).send(keep=False)).status_code for _ in range(3)] == [404] * 3
