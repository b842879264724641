"""The providers' own SDKs, with nothing changed but the base URL."""

from itertools import pairwise

import anthropic
import groq
import httpx
import openai
import pytest
from google import genai

from proxy.dialects import CHAT
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS, as_gemini, tool_definition
from tests.support.provider import StrictProvider
from tests.support.world import ADMIN, blocks_in, extends

READ = Say("Reading.", [ToolUse("read", {"path": "a"})], thinking="Hm.")
PLAN = Say(
    "Planning.", [ToolUse("rewrite_todo_list", {"todos": [{"content": "Read", "status": "in_progress"}]})], "Hm."
)
FINISH = Say(
    calls=[ToolUse("update_todo_status", {"id": "1", "status": "completed", "result": "Fine"})], thinking="Hm."
)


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


def gemini_turn(url, history, stream):
    history[:] = map(as_gemini, history)
    config = {"tools": [tool_definition("gemini", "read")]}
    with genai.Client(api_key="dummy", http_options={"base_url": url}) as client:
        request = {"model": "gemini-3-pro", "contents": history, "config": config}
        replies = (
            client.models.generate_content_stream(**request) if stream else [client.models.generate_content(**request)]
        )
        parts = [part for reply in replies for part in reply.candidates[0].content.parts]
    history.append({"role": "model", "parts": parts})
    if calls := [part.function_call for part in parts if part.function_call]:
        results = [{"id": call.id, "name": call.name, "response": {"output": "alpha"}} for call in calls]
        history.append({"role": "user", "parts": [{"function_response": result} for result in results]})
    return "".join(part.text for part in parts if part.text and not part.thought), [call.name for call in calls]


TURNS = {"chat": chat_turn, "responses": responses_turn, "messages": messages_turn, "gemini": gemini_turn}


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
    provider = StrictProvider(lambda seen: next(script), binds_thinking=dialect == "messages")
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
    options = {"base_url": url, "headers": headers}
    with pytest.raises(genai.errors.ClientError) as refusal, genai.Client(api_key="x", http_options=options) as client:
        client.models.generate_content(model="m", contents="Hi")
    assert refusal.value.status == "INVALID_ARGUMENT" and "must be one of" in refusal.value.message
    assert httpx.get(f"{url}/healthz").json() == {"status": "ok"}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("connect", "path"),
    [
        (
            lambda url: openai.AzureOpenAI(azure_endpoint=url, api_key="dummy", api_version="2024-10-21"),
            "/openai/deployments/qwen3/chat/completions",
        ),
        (lambda url: openai.OpenAI(base_url=f"{url}/openai/v1", api_key="dummy"), "/openai/v1/chat/completions"),
        (lambda url: groq.Groq(base_url=url, api_key="dummy"), "/openai/v1/chat/completions"),
    ],
    ids=["azure", "azure-v1", "groq"],
)
def test_an_sdk_that_writes_the_whole_path_finishes_a_run(site, connect, path, stream):
    script = iter([READ, READ, Say("It says alpha.")])
    s, history = site(lambda seen: next(script), refresh="always"), [{"role": "user", "content": "Read a"}]
    request = {"model": "qwen3", "messages": history, "tools": [tool_definition("chat", "read")], "stream": stream}
    with connect(s.url) as client:
        for _ in range(3):
            reply = client.chat.completions.create(**request)
            watcher = CHAT.watcher()
            for chunk in reply if stream else ():
                watcher.see(chunk.to_dict())
            history += CHAT.reply_items(watcher.body() if stream else reply.to_dict())
            calls = history[-1].get("tool_calls", ())
            history += [{"role": "tool", "tool_call_id": call["id"], "content": "alpha"} for call in calls]
    assert history[-1]["content"] == "It says alpha." and [seen.path for seen in s.provider.seen] == [path] * 3
    assert "tools: read 2" in blocks_in(s.provider.seen[-1])[-1] and only_grows(s.provider.seen)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("vertex", [False, True])
def test_googles_sdk_runs_the_tools_of_a_chat_itself(site, stream, vertex):
    def read(path: str) -> str:
        """Reads a file."""
        return "alpha"

    script = iter([PLAN, READ, READ, Say("It says alpha, and nothing more."), Say("You are welcome.")])
    s = site(lambda seen: next(script), refresh="always", serve_tools=["todos"])
    with genai.Client(vertexai=vertex, api_key="dummy", http_options={"base_url": s.url}) as client:
        chat = client.chats.create(model="gemini-3-pro", config={"tools": [read]})
        for words in ("Read a", "Thanks"):
            replies = list(chat.send_message_stream(words)) if stream else [chat.send_message(words)]
        assert client.models.count_tokens(model="gemini-3-pro", contents=chat.get_history()).total_tokens > 0
    *run, counting = s.provider.seen
    assert "".join(reply.text for reply in replies) == "You are welcome." and "todo" not in str(chat.get_history())
    assert len(run) == 5 and only_grows(run) and "tools" not in counting.body
    assert all(text in blocks_in(run[-1])[-1] for text in ("tools: read 2", '[in_progress] "Read"'))
    assert ("/publishers/google/" in run[0].path) == vertex


@pytest.mark.parametrize("stream", [False, True])
def test_claude_on_vertex(site, stream):
    s, place = site(lambda seen: Say("Hi.")), "/v1/projects/p/locations/global/publishers/anthropic/models"
    request = {"model": "claude-opus-5-6@20260801", "messages": [{"role": "user", "content": "Hi"}]}
    request["extra_headers"] = {"x-agentbar-facts": '{"goal": "Greet"}'}
    request["tools"] = [tool_definition("messages", "read")]
    with anthropic.AnthropicVertex(base_url=f"{s.url}/v1", region="global", project_id="p", access_token="t") as client:
        reply = client.messages.create(**request, max_tokens=9, stream=stream)
        assert list(reply)[-1].type == "message_stop" if stream else reply.content[0].text == "Hi."
        assert client.messages.count_tokens(**request).input_tokens > 0
    verb = "streamRawPredict" if stream else "rawPredict"
    paths = [f"{place}/claude-opus-5-6@20260801:{verb}", f"{place}/count-tokens:rawPredict"]
    assert [seen.path for seen in s.provider.seen] == paths and all(map(blocks_in, s.provider.seen))
    stats = httpx.get(f"{s.url}/admin/stats?by=model", headers=ADMIN).json()
    assert [(group["key"], group["requests"]) for group in stats["groups"]] == [(request["model"], 1)]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_run_in_which_calls_are_refused(site, insisting, dialect, stream):
    twice = Say("Reading both.", READ.calls * 2, "Hm.")
    script = iter([twice, READ, Say("It says alpha.", thinking="Hm."), *[READ] * 5, Say("Sorry.")])
    rules = {"enforce": ["limits"], "tools": {"read": {"limit": 1}}}
    s = site(lambda seen: next(script), dialect == "messages", **rules)
    history, turn = [{"role": "user", "content": "Read a"}], TURNS[dialect]
    assert turn(s.url, history, stream) == ("Reading both.", ["read"])
    text, calls = turn(s.url, history, stream)
    assert text.endswith("It says alpha.") and calls == []
    history.append({"role": "user", "content": "Read it again"})
    text, calls = turn(s.url, history, stream)
    assert text.endswith("I did not call read, because the rules do not allow it now.") and calls == []
    history.append({"role": "user", "content": "Well?"})
    assert turn(s.url, history, stream) == ("Sorry.", []) and only_grows(s.provider.seen)
