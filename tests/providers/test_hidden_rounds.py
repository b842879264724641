"""What providers stream around a call to one of our tools must go back to them whole."""

import json

import pytest

from proxy.simulator.provider import Answer
from proxy.wire.sse import EventSplitter, data_of, frame

OURS, PLAN = "rewrite_todo_list", '{"todos": [{"content": "Do it", "status": "pending"}]}'
CHAT_CALL = {"tool_calls": [{"index": 0, "id": "", "function": {"name": OURS, "arguments": PLAN}}]}
RESPONSES_CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": OURS, "arguments": PLAN}


@pytest.fixture
def run(world, monkeypatch):
    """Sends one streamed request, whose first round is `events`."""

    async def run(dialect, events, **fields):
        w = world(serve_tools=["todos"], provider={"strict": False})
        answer = w.provider.answer

        def first_round(*request):
            monkeypatch.setattr(w.provider, "answer", answer)
            answer(*request)
            return Answer(200, "text/event-stream", [frame(event, event.get("type", "")) for event in events])

        monkeypatch.setattr(w.provider, "answer", first_round)
        agent = w.agent(dialect, stream=True, **fields).user("Go")
        await agent.send("Done.")
        assert OURS not in json.dumps(agent.history)
        return agent, w.seen

    return run


def chunks(*deltas):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    return [{"id": "r1", "choices": [choice]} for choice in choices]


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def our_block(index, arguments=PLAN, **stop):
    start = {"type": "tool_use", "id": "t1", "name": OURS, "input": {}}
    return block(index, start, {"type": "input_json_delta", "partial_json": arguments}, **stop)


def message(blocks, stop_reason="tool_use"):
    delta = {"type": "message_delta", "delta": {"stop_reason": stop_reason}}
    return [{"type": "message_start", "message": {"id": "m1"}}, *blocks, delta, {"type": "message_stop"}]


def response(*output):
    items = ({"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(output))
    return [*items, {"type": "response.completed", "response": {"id": "r1", "status": "completed", "output": output}}]


def detail(kind="text", index=0, **fields):
    return {"type": f"reasoning.{kind}", "index": index, **fields}


def thinking(text, **fields):
    return {"type": "thinking", "thinking": text, **fields}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("key", "fragments", "whole"),
    [
        (
            "reasoning_details",
            [detail(text="Let", signature=""), detail(text=" me."), detail(signature="S")],
            [detail(text="Let me.", signature="S")],
        ),
        (
            "reasoning_details",
            [detail(text="A"), detail(signature="S"), detail(text="B"), detail(signature="T")],
            [detail(text="A", signature="S"), detail(text="B", signature="T")],
        ),
        (
            "reasoning_details",
            [detail("summary", n, summary=piece) for n, piece in [(0, "a"), (0, "b"), (1, "c")]],
            [detail("summary", 0, summary="ab"), detail("summary", 1, summary="c")],
        ),
        ("reasoning_details", [detail("encrypted", data=each) for each in "XY"], None),
        (
            "thinking_blocks",
            [thinking("A"), thinking("B"), thinking("", signature="S")],
            [thinking("AB", signature="S")],
        ),
    ],
)
async def test_reasoning_in_fragments_goes_back_whole(run, key, fragments, whole):
    _, seen = await run("chat", chunks(*({key: [each]} for each in fragments), CHAT_CALL))
    assert next(item[key] for item in seen[1].items if key in item) == (whole or fragments)


async def test_a_content_of_lists_and_strings_keeps_both_and_our_result_is_named(run):
    contents = ["", [thinking([text("Let")])], [thinking([text(" me.")])], "Plan", "ning."]
    agent, seen = await run("chat", chunks(*({"content": each} for each in contents), CHAT_CALL), model="magistral")
    turn, result = seen[1].items[-2:]
    assert turn["content"] == [thinking([text("Let me.")]), text("Planning.")] and result["name"] == OURS
    await agent.user("Go on").send()
    assert seen[2].items[: len(seen[1].items)] == seen[1].items


async def test_a_compaction_goes_back_with_its_encrypted_content(run):
    fields = {"content": "So far.", "encrypted_content": "opaque"}
    compaction = block(0, {"type": "compaction", "content": None}, {"type": "compaction_delta", **fields})
    _, seen = await run("messages", message(compaction + our_block(1)))
    assert seen[1].items[1]["content"][0] == {"type": "compaction", **fields}


async def test_an_incomplete_call_is_not_served(run):
    agent, seen = await run("messages", message(our_block(0, PLAN[:20], incomplete=True), "server_timeout"))
    assert len(seen) == 1 and (agent.reply["content"], agent.reply["stop_reason"]) == ([], "server_timeout")


@pytest.mark.parametrize(
    ("withdrawn", "indexes"),
    [(block(0, text(""), text("Half"), incomplete=True), [0, 0, 1]), (our_block(0, "{", incomplete=True), [0, 1])],
)
async def test_a_fallback_takes_the_index_of_the_block_that_it_withdraws(run, withdrawn, indexes):
    fallback = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    agent, seen = await run("messages", message(withdrawn + block(0, fallback) + our_block(1)))
    events = [json.loads(data_of(event)) for event in EventSplitter().feed(agent.response.content)]
    assert [event["index"] for event in events if event["type"] == "content_block_start"] == indexes
    assert seen[1].items[1]["content"][0] == fallback and agent.reply["content"] == [fallback, text("Done.")]


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        (
            {"type": "tool_search_call", "call_id": "s1", "execution": "client", "arguments": {}},
            {"type": "tool_search_output", "call_id": "s1", "tools": []},
        ),
        (
            {"type": "mcp_approval_request", "id": "a1", "name": "drop", "arguments": "{}"},
            {"type": "mcp_approval_response", "approval_request_id": "a1", "approve": True},
        ),
    ],
)
async def test_what_only_the_client_can_answer_ends_the_rounds(run, asked, answer):
    agent, seen = await run("responses", response(RESPONSES_CALL, asked), store=False)
    assert len(seen) == 1 and agent.history[-1] == asked
    agent.history.append(answer)
    await agent.send()
    kinds = [item["type"] for item in seen[1].items if "role" not in item and item["type"] != "message"]
    assert kinds == ["function_call", asked["type"], "function_call_output", answer["type"]] and asked in seen[1].items


@pytest.mark.parametrize("name", [None, "c1"])
@pytest.mark.parametrize(
    "by_server",
    [
        [{"type": "compaction", "encrypted_content": "E"}],
        [
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "R"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Searching."}]},
            {"type": "tool_search_call", "execution": "server", "arguments": {}},
            {"type": "tool_search_output", "execution": "server", "tools": []},
        ],
    ],
    ids=["compaction", "tool search"],
)
async def test_the_servers_own_items_in_a_reply_go_back_once(run, by_server, name):
    agent, seen = await run("responses", response(*by_server, RESPONSES_CALL), store=False, id=name, model="gpt-6")
    for words in ("Go on", "And on"):
        await agent.user(words).send()
        assert seen[-1].items[: len(seen[-2].items)] == seen[-2].items
        assert all(seen[-1].items.count(item) == 1 for item in by_server)
