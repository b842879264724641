"""Finishing on a server that fails: no good reply is lost, and a call that it cannot parse gets a round."""

import json
from itertools import pairwise

import openai
import pytest

from proxy.simulator.replies import Say
from proxy.wire.sse import frame
from tests.guards.desk import calling, got, start
from tests.guards.test_finishing import STOP_RULE, TOOLS, finishing, told
from tests.support.agent import everywhere, streamed_and_not, tool_definition
from tests.support.servers import ProxyProcess
from tests.support.upstream import SSE, RawUpstream
from tests.support.world import extends

UNPARSED = "Failed to parse input at pos 12: <tool_call>{"


@everywhere
@streamed_and_not
@pytest.mark.parametrize(("status", "mode"), [(400, "replace"), (429, "append"), (500, "append")])
async def test_a_failed_round_leaves_the_reply_as_it_was(world, dialect, stream, status, mode):
    agent = start(w := world(**finishing(mode=mode)), dialect, stream=stream, tools=TOOLS)
    response = await agent.send("Which region?", Say("too much", status=status))
    assert response.status_code == 200 and "too much" not in response.text and "Which region?" in str(agent.history)
    assert stream or "round_failed" in agent.result
    await agent.user("North").step("fetch")
    assert "not finished" not in told(w.seen[-1]) and (mode == "replace" or extends(w.seen[-1], w.seen[0]))
    control = start(world(mode=mode), dialect, stream=stream, tools=TOOLS)
    await control.send("Which region?")
    await control.user("North").step("fetch")
    assert (await agent.state())["step"] == (await control.state())["step"]


@everywhere
@streamed_and_not
@pytest.mark.parametrize(("second", "ending"), [(Say("Truly."), "Truly."), (calling("nothing"), "I did not call")])
async def test_the_rounds_before_a_failed_one_stay(world, dialect, stream, second, ending):
    agent = start(w := world(**finishing(force=False, rules=[STOP_RULE])), dialect, stream=stream, tools=TOOLS)
    await agent.send("Done.", second, Say("busy", status=503))
    assert "Done." in str(agent.history) and ending in str(agent.history) and got(agent) == []
    await agent.user("Go on").step("fetch")
    assert extends(w.seen[-1], w.seen[1])


@everywhere
@streamed_and_not
async def test_a_call_that_the_server_cannot_parse_gets_one_round(world, dialect, stream):
    agent = start(w := world(enforce=["finish"], mode="append"), dialect, stream=stream, tools=TOOLS)
    await agent.send(Say(UNPARSED, status=500), calling("fetch"))
    assert got(agent) == ["fetch"] and "could not be parsed" in told(w.seen[1])
    assert (await agent.results("ok").send(Say(UNPARSED, status=500))).status_code == 500
    assert len(w.seen) == 4 and all(extends(later, earlier) for earlier, later in pairwise(w.seen))
    assert (await agent.send(Say("out of memory", status=500))).status_code == 500 and len(w.seen) == 5


async def test_a_made_call_can_be_the_whole_of_a_stream(world):
    agent = start(world(**finishing()), "responses", stream=True, tools=TOOLS)
    response = await agent.send(Say(UNPARSED, status=500), "{}")
    assert got(agent) == ["fetch"] and response.text.startswith("event: response.created")


HALF_A_CALL = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "fetch", "arguments": '{"id'}}]}


def chunk(delta, ending=None):
    choice = {"index": 0, "delta": delta, "finish_reason": ending}
    return frame({"id": "r", "object": "chat.completion.chunk", "choices": [choice]})


async def as_llama_cpp(connection, turn):
    """`turn` is the model's words, or a mishap."""
    error = {"error": {"code": 500, "message": UNPARSED, "type": "server_error"}}
    if turn == "hang up":
        return
    if json.loads(connection.body).get("stream"):
        events = [chunk({"content": turn}), chunk({}, "stop"), b"data: [DONE]\n\n", b""]
        mishaps = {"unparsed": [chunk(HALF_A_CALL), frame(error), b""], "cut": [chunk(HALF_A_CALL)]}
        await connection.start(200, SSE)
        for event in [chunk({"role": "assistant"}), *mishaps.get(turn, events)]:
            await connection.chunk(event)
    elif turn == "cut":
        await connection.start(200, [("content-length", 99)])
    elif turn == "unparsed":
        await connection.answer(error, 500)
    else:
        choice = {"index": 0, "message": {"role": "assistant", "content": turn}, "finish_reason": "stop"}
        await connection.answer({"id": "r", "choices": [choice]})


async def test_the_sdk_over_sockets(tmp_path):
    async def ask(stream, *turns, refuses=lambda body: False):
        """The reply's words and calls. With a schema to keep to, the model writes arguments."""
        script = list(turns)

        async def answer(connection):
            if refuses(body := json.loads(connection.body)):
                await connection.answer({"error": {"message": "not with a schema"}}, 500)
                return
            turn = script.pop(0) if len(script) > 1 else script[0]
            await as_llama_cpp(connection, "{}" if turn == "No." and "response_format" in body else turn)

        upstream.handler = answer
        messages = [{"role": "user", "content": f"Go {len(upstream.received)}"}]
        request = {"model": "local", "messages": messages, "tools": [tool_definition("chat", "fetch")]}
        reply = await client.chat.completions.create(**request, stream=stream)
        choices = [each.choices[0] async for each in reply if each.choices] if stream else reply.choices
        assert choices[-1].finish_reason
        said = [choice.delta if stream else choice.message for choice in choices]
        calls = [call.function.name for each in said for call in each.tool_calls or ()]
        return "".join(each.content or "" for each in said), calls

    async with RawUpstream() as upstream:
        flow = '{ always = true, force = true, steps = [{ name = "fetch", tool = "fetch" }] }'
        config = f'[defaults]\nupstream = "{upstream.url}/v1"\nenforce = ["flows", "finish"]\nflows.report = {flow}'
        (tmp_path / "agentbar.toml").write_text(config)
        with ProxyProcess(tmp_path, "--config", "agentbar.toml") as proxy:
            async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="none", max_retries=0) as client:
                for stream in (False, True):
                    for mishap in ("hang up", "cut", "unparsed"):
                        assert await ask(stream, "Hello.", mishap) == ("Hello.", [])
                    assert await ask(stream, "unparsed", "No.") == ("", ["fetch"])
                    with pytest.raises(openai.APIError, match="Failed to parse"):
                        await ask(stream, "unparsed")
                    one_way = await ask(
                        stream, "No.", refuses=lambda body: {"tool_choice", "response_format"} <= {*body}
                    )
                    assert one_way == ("No.\n\nNo.", ["fetch"])
