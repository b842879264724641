"""A long reply comes in hops. Each repeats the request with a token, which is good only for the same prompt."""

import pytest
from google import genai

from proxy import create_app
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not, tool_definition
from tests.support.provider import StrictProvider
from tests.support.world import blocks_in, extends

MODEL = "gemini-4-argon"
PLAN = Say(calls=[ToolUse("rewrite_todo_list", {"todos": [{"content": "Write", "status": "in_progress"}]})])


def hop(agent, token, name="continuationToken"):
    return agent.fork(fields=agent.fields | {name: token})


@streamed_and_not
@pytest.mark.parametrize("name", ["continuationToken", "continuation_token"])
@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("id", [None, "c1"])
async def test_every_hop_has_the_prompt_and_conversation_of_the_first(world, stream, name, steps, id):
    w = world(refresh="always", timestamps=True, provider={"strict": name == "continuationToken"})
    agent = w.agent("gemini", id=id, model=MODEL, stream=stream).user("Write it")
    for _ in range(steps):
        await agent.step()
    await agent.send(Say("One", resume_token="YQ=="), keep=False)
    first = w.seen[-1]
    for token, following in [("YQ==", "Yg=="), ("Yg==", "")]:
        w.now += 900
        await (again := hop(agent, token, name)).send(Say("More", resume_token=following))
        assert blocks_in(first) and w.seen[-1].body == first.body | {name: token} and again.id == agent.id


async def test_a_hop_is_not_taken_for_that_of_a_stranger_with_the_same_words(world):
    w = world(refresh="always")
    mine, theirs = (w.agent("gemini", model=MODEL).user("Write it") for _ in range(2))
    await mine.send(Say("One", resume_token="+/8="), keep=False)
    w.now += 120
    await theirs.send(Say("One", resume_token="Yg=="), keep=False)
    await (again := hop(mine, "-_8")).send()
    assert w.seen[2].items == w.seen[0].items != w.seen[1].items and again.id == mine.id != theirs.id


async def test_hops_are_one_step_of_a_budget(world):
    w = world(budget={"steps": 1})
    agent = w.agent("gemini", id="c1", model=MODEL).user("Write it")
    await agent.send(Say("One", resume_token="YQ=="), keep=False)
    for _ in range(3):
        assert (await hop(agent, "YQ==").send(Say("More", resume_token="YQ=="))).status_code == 200
        assert w.seen[-1].body == w.seen[0].body | {"continuationToken": "YQ=="}


@streamed_and_not
async def test_a_hop_and_the_next_step_keep_the_hidden_rounds_that_came_before_the_token(world, stream):
    w = world(serve_tools=["todos"])
    agent = w.agent("gemini", id="c1", model=MODEL, stream=stream).user("Write it")
    await agent.send(PLAN, Say("One", resume_token="YQ=="), keep=False)
    await hop(agent, "YQ==").send(Say("Two", resume_token="Yg=="))
    await (last := hop(agent, "Yg==")).send(Say(calls=[ToolUse("read", {})]))
    assert w.seen[3].items == w.seen[2].items == w.seen[1].items
    agent.keep(last.reply)
    agent.history[-1]["parts"].insert(0, {"text": "OneTwo"})
    await agent.results("ok").send()
    assert extends(w.seen[4], w.seen[3]) and any(block.text == "OneTwo" for block in w.seen[4].blocks)
    assert [todo["content"] for todo in (await agent.state())["todos"]] == ["Write"]


async def test_a_hidden_round_after_a_hop_is_another_prompt_and_has_no_token(world):
    w = world(serve_tools=["todos"])
    agent = w.agent("gemini", model=MODEL).user("Write it")
    await agent.send(Say("One", resume_token="YQ=="), keep=False)
    await hop(agent, "YQ==").send(PLAN, "Done.")
    assert ["continuationToken" in seen.body for seen in w.seen] == [False, True, False]


@streamed_and_not
def test_googles_sdk_joins_the_hops_by_itself(serve, stream):
    script = iter([Say("One ", resume_token="+/8="), Say("two.")])
    provider = StrictProvider(lambda seen: next(script))
    settings = {"store": "memory://", "defaults": {"upstream": serve(provider), "refresh": "always"}}
    with genai.Client(api_key="dummy", http_options={"base_url": serve(create_app(settings), lifespan="on")}) as client:
        request = {"model": MODEL, "contents": "Write it", "config": {"tools": [tool_definition("gemini", "read")]}}
        ask = client.models
        replies = ask.generate_content_stream(**request) if stream else [ask.generate_content(**request)]
        assert "".join(reply.text for reply in replies) == "One two."
    first, second = provider.seen
    assert blocks_in(first) and second.items == first.items and second.body["continuationToken"]
