"""The providers' own SDKs, with nothing changed but the base URL."""

from itertools import pairwise

import anthropic
import httpx
import openai
import pytest

from proxy.simulator.provider import SimulatedProvider
from proxy.simulator.replies import Call, Say
from tests.support.agent import DIALECTS, tool_definition
from tests.support.world import blocks_in, extends

READ = Say("Reading.", [Call("read", {"path": "a"})], thinking="Hm.")
PLAN = Say("Planning.", [Call("rewrite_todo_list", {"todos": [{"content": "Read", "status": "in_progress"}]})], "Hm.")
FINISH = Say(calls=[Call("update_todo_status", {"id": "1", "status": "completed", "result": "Fine"})], thinking="Hm.")


def chat_turn(url, history, stream):
    request = {"model": "qwen3", "messages": history, "tools": [tool_definition("chat", "read")]}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        if stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in client.chat.completions.create(**request, stream=True):
                assert chunk.choices
                state.handle_chunk(chunk)
            message = state.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
    history.append(message.model_dump(exclude_none=True))
    history += [{"role": "tool", "tool_call_id": call.id, "content": "alpha"} for call in message.tool_calls or ()]
    return message.content, [call.function.name for call in message.tool_calls or ()]


def responses_turn(url, history, stream):
    request = {"model": "gpt-5.6", "input": history, "tools": [tool_definition("responses", "read")], "store": False}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0) as client:
        if stream:
            with client.responses.stream(**request) as events:
                numbers = [event.sequence_number for event in events]
                response = events.get_final_response()
            assert numbers == list(range(len(numbers)))
        else:
            response = client.responses.create(**request)
    calls = [item for item in response.output if item.type == "function_call"]
    history += [item.model_dump(exclude_none=True) for item in response.output]
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": "alpha"} for call in calls]
    return response.output_text, [call.name for call in calls]


def messages_turn(url, history, stream):
    tools = [tool_definition("messages", "read")]
    request = {"model": "claude-opus-5-6", "max_tokens": 99, "messages": history, "tools": tools}
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        if stream:
            with client.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = client.messages.create(**request)
    calls = [block for block in message.content if block.type == "tool_use"]
    history.append({"role": "assistant", "content": message.content})
    if calls:
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "alpha"} for call in calls]
        history.append({"role": "user", "content": results})
    return "".join(block.text for block in message.content if block.type == "text"), [call.name for call in calls]


TURNS = {"chat": chat_turn, "responses": responses_turn, "messages": messages_turn}


def only_grows(seen):
    return all(extends(later, earlier) and not later.refusal for earlier, later in pairwise(seen))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_run_of_several_steps(site, dialect, stream):
    script = iter([READ, READ, Say("It says alpha.")])
    s = site(lambda seen: next(script), dialect == "messages", refresh="always")
    history = [{"role": "user", "content": "Read a"}]
    turns = [TURNS[dialect](s.url, history, stream) for _ in range(3)]
    assert turns == [("Reading.", ["read"])] * 2 + [("It says alpha.", [])]
    assert "tools: read 2" in blocks_in(s.provider.seen[-1])[-1] and only_grows(s.provider.seen)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_plan_is_kept_through_served_tools_and_a_kill(serve, proxy_process, tmp_path, dialect, stream):
    script = iter([PLAN, READ, FINISH, READ, Say("It says alpha.")])
    provider = SimulatedProvider(lambda seen: next(script), binds_thinking=dialect == "messages")
    (tmp_path / "agentbar.toml").write_text('store_timeout = "20s"\n[defaults]\nserve_tools = ["todos"]')
    proxy = proxy_process("--upstream", serve(provider), "--config", "agentbar.toml")
    history = [{"role": "user", "content": "Read a"}]
    text, calls = TURNS[dialect](proxy.url, history, stream)
    assert text.startswith("Planning.") and text.endswith("Reading.") and calls == ["read"]
    proxy.kill()
    proxy.start()
    assert [TURNS[dialect](proxy.url, history, stream)[1] for _ in range(2)] == [["read"], []]
    assert "todo" not in str(history) and only_grows(provider.seen) and len(provider.seen) == 5
    (conversation,) = proxy.get("/admin/conversations").json()["conversations"]
    (item,) = proxy.get(f"/admin/conversations/{conversation['id']}").json()["todos"]
    assert (item["status"], item["result"]) == ("completed", "Fine")


def test_the_sdks_understand_our_errors(site):
    url, headers = site(lambda seen: Say("Hi")).url, {"X-Agentbar-Mode": "sometimes"}
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "extra_headers": headers}
    with pytest.raises(openai.BadRequestError) as refusal, openai.OpenAI(base_url=url, api_key="dummy") as client:
        client.chat.completions.create(**request)
    assert refusal.value.code == "bad_header"
    with pytest.raises(anthropic.BadRequestError, match="must be one of"):
        anthropic.Anthropic(base_url=url, api_key="dummy").messages.create(**request, max_tokens=9)
    assert httpx.get(f"{url}/healthz").json() == {"status": "ok"}
