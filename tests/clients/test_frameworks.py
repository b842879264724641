"""Agent frameworks, with nothing changed but the base URL. Each is imported in its test, since they are slow to."""

from itertools import pairwise

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not
from tests.support.world import blocks_in, extends

ANSWER = "It says alpha."


def script(seen):
    results = sum(block.kind == "result" for block in seen.blocks)
    thinking = "Hm." * (seen.dialect != "chat")
    return Say("Reading.", [ToolUse("read", {"path": f"{results}.txt"})], thinking) if results < 3 else Say(ANSWER)


def read(path: str) -> str:
    """Read a file."""
    return "Exit code 1\nno such file" if path == "1.txt" else "alpha"


def assert_was_followed(s):
    seen = s.provider.seen
    assert len(seen) == 4 and not any(each.refusal for each in seen)
    assert all(extends(later, earlier) for earlier, later in pairwise(seen))
    assert "step 4;" in blocks_in(seen[-1])[-1] and "tools: read 3 (1 failed)" in blocks_in(seen[-1])[-1]


@streamed_and_not
@pytest.mark.parametrize("api", ["chat", "responses", "previous_response_id"])
async def test_openai_agents(site, api, stream):
    import agents
    from openai import AsyncOpenAI

    s = site(script, mode="append", refresh="always")
    agents.set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=f"{s.url}/v1", api_key="dummy") as client:
        model = (agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel)("gpt-5.1", client)
        agent = agents.Agent("reader", instructions="Be useful.", model=model, tools=[agents.function_tool(read)])
        options = {"auto_previous_response_id": api == "previous_response_id"}
        if stream:
            result = agents.Runner.run_streamed(agent, "Read the files", **options)
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(agent, "Read the files", **options)
    assert result.final_output == ANSWER
    assert ("previous_response_id" in s.provider.seen[-1].body) == (api == "previous_response_id")
    assert_was_followed(s)


@streamed_and_not
@pytest.mark.parametrize("model", ["openai-chat:gpt-5.1", "openai:gpt-5.1", "anthropic:claude-opus-5-6"])
async def test_pydantic_ai(site, monkeypatch, model, stream):
    from pydantic_ai import Agent

    async def drain(context, events):
        async for _ in events:
            pass

    s = site(script, model.startswith("anthropic"), mode="append", refresh="always")
    for name, url in (("OPENAI", f"{s.url}/v1"), ("ANTHROPIC", s.url)):
        monkeypatch.setenv(f"{name}_BASE_URL", url)
        monkeypatch.setenv(f"{name}_API_KEY", "dummy")
    agent = Agent(model, instructions="Be useful.", tools=[read], model_settings={"max_tokens": 999})
    result = await agent.run("Read the files", event_stream_handler=drain if stream else None)
    assert result.output == ANSWER and bool(s.provider.seen[-1].body.get("stream")) == stream
    assert_was_followed(s)


@streamed_and_not
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_langchain(site, api, stream):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    s = site(script, api == "messages", mode="append", refresh="always")
    options = {"api_key": "dummy", "streaming": stream}
    if api == "messages":
        model = ChatAnthropic(model="claude-opus-5-6", base_url=s.url, max_tokens=999, **options)
    else:
        model = ChatOpenAI(model="gpt-5.1", base_url=f"{s.url}/v1", use_responses_api=api == "responses", **options)
    result = create_agent(model, [read], system_prompt="Be useful.").invoke({"messages": "Read the files"})
    assert result["messages"][-1].text == ANSWER and bool(s.provider.seen[-1].body.get("stream")) == stream
    assert_was_followed(s)
