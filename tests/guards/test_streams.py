"""Guards on streams that are cut into odd pieces, or that break their format's rules."""

import asyncio
import json

import httpx
import pytest

from proxy.dialects import CHAT
from proxy.simulator.provider import Answer
from proxy.wire.sse import frame
from tests.guards.desk import CANCELLING, ONE_CALL, calling, even_if_cut, got, start
from tests.support.agent import everywhere
from tests.support.upstream import SSE, RawUpstream

FINISH = [frame({"choices": [{"delta": {}, "finish_reason": "tool_calls"}]}), b"data: [DONE]\n\n"]
CANCEL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "c",
    "name": "cancel_booking",
    "arguments": '{"booking": "Z9"}',
}


def piece(index, name="", arguments=""):
    call = {"index": index, "id": f"call_{index}", "function": {"name": name, "arguments": arguments}}
    return frame({"id": "r", "choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})


def first_answer(w, monkeypatch, chunks):
    answer, waiting = w.provider.answer, [Answer(200, "text/event-stream", chunks)]
    monkeypatch.setattr(w.provider, "answer", lambda *request: waiting.pop() if waiting else answer(*request))


async def test_calls_whose_names_and_arguments_come_by_turns(world, monkeypatch):
    agent = start(
        w := world(enforce=["limits", "requires"], tools=ONE_CALL["tools"] | CANCELLING["tools"]), stream=True
    )
    names = [piece(0, "cancel_"), piece(1, "pho"), piece(2, "phone_book"), piece(0, "booking"), piece(1, "ne")]
    arguments = [piece(1, "", '{"a": "}'), piece(0, "", '{"booking": "Z9"}'), piece(2, "", "{}"), piece(1, "", '"}')]
    first_answer(w, monkeypatch, [*names, *arguments, *FINISH])
    await agent.send()
    assert [(call.name, call.value) for call in agent.calls] == [("phone", {"a": "}"}), ("phone_book", {})]
    assert "Z9" not in agent.response.text and "cancel" not in agent.response.text


@pytest.mark.parametrize(
    "chunks",
    [
        [piece(0, "cancel", "{"), piece(0, "_booking", '"booking": "Z9"}'), *FINISH],
        [piece(0, "cancel_booking", '{"booking": "Z9"')],
        [piece(0, "cancel_booking", '{"booking": "Z9"}')[:-3] + b"\n\n", *FINISH],
        [*FINISH, piece(0, "cancel_booking", '{"booking": "Z9"}')],
        [piece(0, "cancel_booking", '{"booking": "Z9"}').replace(b"data: ", b"data:   "), *FINISH],
        [frame({"choices": [{"delta": {"function_call": CANCEL}}]}), *FINISH],
    ],
    ids=["renamed", "cut", "unreadable", "after the end", "indented", "in the old field"],
)
async def test_no_trick_of_a_stream_gets_a_call_through(world, monkeypatch, chunks):
    agent = start(w := world(**CANCELLING), stream=True)
    first_answer(w, monkeypatch, chunks)
    assert b"Z9" not in await even_if_cut(w, agent)


async def test_a_call_that_changes_after_its_release_never_ends(world, monkeypatch):
    agent = start(w := world(**ONE_CALL), stream=True)
    first_answer(w, monkeypatch, [piece(0, "phone", '{"n": 1}'), piece(0, "", ', "n": 2}'), *FINISH])
    received = await even_if_cut(w, agent)
    assert b"cannot_guard" in received and b"[DONE]" not in received


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        (
            "responses",
            [{"type": "response.completed", "response": {"id": "r", "status": "completed", "output": [CANCEL]}}],
        ),
        (
            "messages",
            [
                {
                    "type": "message_start",
                    "message": {
                        "content": [
                            {"type": "tool_use", "id": "c", "name": "cancel_booking", "input": {"booking": "Z9"}}
                        ]
                    },
                },
                {"type": "message_stop"},
            ],
        ),
    ],
)
async def test_a_call_that_is_only_in_the_first_or_last_event_is_judged(world, monkeypatch, dialect, events):
    agent = start(w := world(**CANCELLING), dialect, stream=True)
    first_answer(w, monkeypatch, [frame(event, event["type"]) for event in events])
    await agent.send(calling("email"))
    assert got(agent) == ["email"] and "Z9" not in agent.response.text


@pytest.mark.parametrize("kind", ["custom_tool_call", "shell_call"])
async def test_each_type_of_call_gets_its_type_of_result(world, monkeypatch, kind):
    name = {"custom_tool_call": "patch", "shell_call": "shell"}[kind]
    w = world(enforce=["requires"], tools={name: {"requires": [{"tool": "email"}]}}, provider={"strict": False})
    item = {
        "type": kind,
        "call_id": "c",
        **({"name": name, "input": "Z9"} if name == "patch" else {"action": {"commands": ["Z9"]}}),
    }
    first_answer(w, monkeypatch, [frame({"type": "response.completed", "response": {"output": [item]}})])
    await (agent := start(w, "responses", stream=True)).send()
    assert "Z9" not in agent.response.text and f"{kind}_output" in [each.get("type") for each in w.seen[-1].items]


@everywhere
async def test_text_and_judged_calls_arrive_before_the_upstream_has_ended(world, proxy_process, tmp_path, dialect):
    agent, has_arrived = start(w := world(), dialect, stream=True), asyncio.Event()
    w.provider.script = lambda seen: calling(("phone", {"n": "FIRST"}), "email", text="Hold on.")
    chunks = w.provider.answer(agent.path, {}, json.dumps(agent.body()).encode()).chunks
    last_call = next(number for number, chunk in enumerate(chunks) if b'"email"' in chunk and number)

    async def answer(connection):
        await connection.start(200, SSE)
        await connection.chunk(b"".join(chunks[:last_call]))
        await has_arrived.wait()
        await connection.chunk(b"".join(chunks[last_call:]))
        await connection.chunk(b"")

    (tmp_path / "agentbar.toml").write_text('[defaults]\nenforce = ["limits"]\ntools.phone.limit = 1')
    async with RawUpstream() as upstream, httpx.AsyncClient(timeout=20) as http:
        upstream.handler, received = answer, b""
        proxy = proxy_process("--config", "agentbar.toml", "--upstream", upstream.url)
        async with http.stream("POST", proxy.url + agent.path, json=agent.body(), headers=agent.headers) as response:
            async for chunk in response.aiter_bytes():
                if b"Hold on." in (received := received + chunk) and b"FIRST" in received:
                    has_arrived.set()
    agent.keep(agent.reader.reply_in_stream(received))
    assert got(agent) == ["phone", "email"]


async def test_a_whole_reply_gets_no_call_through_in_the_old_field(world, monkeypatch):
    agent, reply = start(w := world(**CANCELLING)), {"choices": [{"message": {"function_call": CANCEL}}]}
    monkeypatch.setattr(w.provider, "answer", lambda *_: Answer(200, "application/json", [json.dumps(reply).encode()]))
    response = await agent.send()
    assert (response.status_code, response.json()["error"]["code"]) == (502, "cannot_guard")


@pytest.mark.parametrize(("name", "passes"), [("cancel_booking", False), ("email", True)])
@pytest.mark.parametrize("place", ["second choice", "second choice without an index", "stream", "candidate"])
async def test_no_guarded_call_gets_through_outside_the_first_choice(world, monkeypatch, place, name, passes):
    calls = {"tool_calls": [{"id": "c", "function": {"name": name, "arguments": '{"booking": "Z9"}'}}]}
    parts = [{"functionCall": {"name": name, "args": {"booking": "Z9"}}}]
    reply = {
        "second choice": {"choices": [{"index": 0, "message": {}}, {"index": 1, "message": calls}]},
        "second choice without an index": {"choices": [{"message": {}}, {"message": calls}]},
        "stream": {"choices": [{"index": 1, "delta": calls}]},
        "candidate": {"candidates": [{"content": {}}, {"index": 1, "content": {"parts": parts}}]},
    }[place]
    agent = start(w := world(**CANCELLING), "gemini" if place == "candidate" else "chat", stream=place == "stream")
    whole = Answer(200, "application/json", [json.dumps(reply).encode()])
    answer = Answer(200, "text/event-stream", [frame(reply), *FINISH]) if place == "stream" else whole
    monkeypatch.setattr(w.provider, "answer", lambda *_: answer)
    received = await even_if_cut(w, agent)
    assert (b"Z9" in received, b"cannot_guard" in received or b"second choice" in received) == (passes, not passes)


@pytest.mark.parametrize("dialect", ["chat", "messages", "responses"])
async def test_a_stream_is_kept_alive_while_a_call_is_held(world, monkeypatch, dialect):
    monkeypatch.setattr("proxy.exchange.guards.gate.KEEP_ALIVE_SECONDS", 0)
    agent = start(world(**ONE_CALL), dialect, stream=True)
    await agent.send(calling(("phone", {"words": "many " * 40})))
    assert agent.response.content.partition(b"many")[0].count(agent.reader.keep_alive) > 10
    assert [call.value for call in agent.calls] == [{"words": "many " * 40}]


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_a_call_is_whole_only_at_its_last_brace(size):
    arguments = {"a": 'x\\"} {', "b": [{"c": {}}, {"d": "}\\"}], "e": "}"}
    text = json.dumps(arguments)
    watcher, wholes = CHAT.watcher(), []
    for at in range(0, len(text), size):
        watcher.see(json.loads(piece(0, "" if at else "phone", text[at : at + size])[6:]))
        wholes.append(watcher.call(0).is_whole)
    assert wholes == [False] * (len(wholes) - 1) + [True]


@everywhere
async def test_the_words_of_two_rounds_do_not_run_together(world, dialect):
    agent = start(world(**CANCELLING), dialect, stream=True)
    words = "I cancel it at once, as you have asked me to."  # Its first piece ends in a space.
    await agent.send(calling(("cancel_booking", {"booking": "Z9"}), text=words), calling(text="I cannot."))
    assert ("\\n\\nI can" in agent.response.text) == (dialect in ("chat", "gemini"))
