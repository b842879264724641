"""What is Gemini's own: where the block goes, signatures, ids, its two kinds of stream, and its usage."""

import json
from itertools import pairwise

import pytest

from proxy.dialects import GEMINI
from proxy.dialects.usage import Usage, usage_of
from proxy.history.outline import item_fingerprint
from proxy.simulator.provider import Answer
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import streamed_and_not
from tests.support.world import blocks_in, extends

PLAN = ToolUse("rewrite_todo_list", {"todos": [{"content": "Read the file", "status": "in_progress"}]})
READ, BASH = ToolUse("read", {"path": "a"}), ToolUse("bash", {})
ARRAY = "/v1beta/models/gemini-3-pro:streamGenerateContent"


def begin(w, **options):
    return w.agent("gemini", model="gemini-3-pro", **options).user("Fix it")


def responses_in(content):
    return [part["functionResponse"] for part in content["parts"]]


@pytest.mark.parametrize(
    ("response", "key"),
    [
        ({"output": "fine"}, "output"),
        ({"error": "broke"}, "error"),
        ({"output": "fine", "error": ""}, "output"),
        ({"result": "fine"}, "result"),
        ({"rows": 3}, "agentbar_note"),
        ({"output": {"rows": 3}}, "agentbar_note"),
    ],
)
async def test_the_block_ends_the_last_response_and_changes_nothing_else(world, response, key):
    w = world(refresh="always")
    agent = begin(w)
    await agent.send(Say(calls=[BASH, READ]))
    await agent.results("first", response).send()
    first, last = responses_in(w.seen[-1].items[-1])
    text = f"{response[key]}\n\n{w.block}" if key in response else w.block
    assert (first["response"], last["response"]) == ({"output": "first"}, response | {key: text})
    assert w.seen[-1].items[0]["parts"] == [{"text": f"Fix it\n\n{blocks_in(w.seen[0])[0]}"}]
    assert ("(1 failed)" in w.block) == (key == "error")


async def test_snake_case_and_lone_objects_are_read(world):
    w = world(provider={"strict": False}, refresh="always")
    call = {"role": "model", "parts": {"function_call": {"name": "read", "args": {}}}}
    result = {"role": "function", "parts": {"function_response": {"name": "read", "response": {"output": "ok"}}}}
    await w.http.post(ARRAY, json={"contents": [{"parts": {"text": "Fix it"}}, call, result]})
    assert "tools: read 1" in w.seen[0].items[-1]["parts"][0]["function_response"]["response"]["output"]


@streamed_and_not
@pytest.mark.parametrize(
    "calls", [[PLAN, READ, BASH], [READ, PLAN, BASH], [READ, BASH, PLAN], [PLAN, READ, PLAN, BASH]]
)
async def test_our_results_join_the_clients_in_the_order_of_the_calls(world, stream, calls):
    w = world(serve_tools=["todos"])
    agent = begin(w, stream=stream)
    await agent.send(Say(calls=calls))
    assert [call.name for call in agent.calls] == ["read", "bash"]
    assert not agent.results("one", "two").as_sent_directly().refusal  # Its first call is signed, if by a stand-in.
    await agent.send()
    *_, turn, results = w.seen[-1].items
    asked = [(part["functionCall"]["id"], part["functionCall"]["name"]) for part in turn["parts"]]
    assert [(each["id"], each["name"]) for each in responses_in(results)] == asked and len(asked) == len(calls)
    assert "skip_thought" not in json.dumps(turn) and not w.seen[-1].refusal and agent.result == "injected"


async def test_ids_and_signatures_that_a_client_invents_do_not_hide_its_reply(world):
    w = world(serve_tools=["todos"], refresh="always")
    agent = begin(w)
    for number in range(3):
        await agent.send(Say(calls=[PLAN._replace(id=""), ToolUse("read", {"n": number}, "")]))
        agent.history[-1]["parts"][0]["functionCall"]["id"] = agent.calls[0].given_id = f"read_1800000000000_{number}"
        agent.results("ok")
    await agent.send()
    assert all(extends(later, earlier) and not later.refusal for earlier, later in pairwise(w.seen))
    assert await agent.counts() == {"read": 3} and "Read the file" in w.block


@pytest.mark.parametrize(
    "stand_in", ["skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="]
)
def test_a_stand_in_signature_and_a_long_name_prove_nothing(stand_in):
    part = {"functionCall": {"name": "getCustomerOrderHistory"}, "thoughtSignature": stand_in}
    assert not item_fingerprint(GEMINI.parse_item({"role": "model", "parts": [part]})).is_unique


async def test_results_of_one_tool_pair_by_id_in_any_order(world):
    agent = begin(world(refresh="always"))
    await agent.send(Say(calls=[ToolUse("read", {"path": "here"}), ToolUse("read", {"path": "gone"})]))
    agent.calls.reverse()
    await agent.results({"error": "No such file"}, "text").send()
    assert "gone" in agent.world.block and "here" not in agent.world.block


async def test_a_stream_that_is_an_array_is_relayed_as_it_came_and_counted(world):
    w, answers = world(), []
    answer = w.provider.answer
    w.provider.answer = lambda *request: answers.append(answer(*request)) or answers[-1]
    response = await begin(w).send(say := Say("A reply in several pieces.", thinking="A long thought."), path=ARRAY)
    assert response.content == b"".join(answers[0].chunks) and len(response.json()) > 2
    assert (await w.get("stats"))["output_tokens"] == say.tokens
    assert w.seen[0].headers["accept-encoding"] == "identity"


async def test_hidden_rounds_give_an_array_where_one_was_asked_for(world):
    agent = begin(world(serve_tools=["todos"]))
    (event,) = (await agent.send(Say("Planning.", [PLAN]), "Done.", path=ARRAY)).json()
    assert "".join(part["text"] for part in event["candidates"][0]["content"]["parts"]) == "Planning.\n\nDone."


async def test_merged_rounds_end_once_with_all_their_output(world):
    w, says = world(serve_tools=["todos"]), (Say("Planning.", [PLAN], "Let me think."), Say("Done."))
    response = await begin(w, stream=True).send(*says)
    events = [json.loads(line[5:]) for line in response.text.splitlines() if line]
    assert [bool(event["candidates"][0].get("finishReason")) for event in events] == [False] * (len(events) - 1) + [
        True
    ]
    usage = usage_of(events[-1])
    assert (usage.input, usage.output) == (w.seen[1].tokens.input, sum(say.tokens for say in says))


async def test_a_server_that_ends_every_event_loses_no_words_and_shows_no_call_of_ours(world):
    w = world(serve_tools=["todos"])
    answer = w.provider.answer

    def ending_each(*request):
        events = [json.loads(chunk[5:]) for chunk in answer(*request).chunks]
        for event in events:
            event["candidates"][0]["finishReason"] = "STOP"
        return Answer(200, "text/event-stream", [b"data: %b\n\n" % json.dumps(event).encode() for event in events])

    w.provider.answer = ending_each
    agent = begin(w, stream=True)
    await agent.send(Say("First I will make a plan.", [PLAN]), "And now it is all done.")
    assert agent.history[-1]["parts"] == [{"text": "First I will make a plan.\n\nAnd now it is all done."}]


@pytest.mark.parametrize(
    "fields",
    [
        {"cachedContent": "cachedContents/a"},
        {"generationConfig": {"candidateCount": 2}},
        {"generationConfig": {"responseMimeType": "application/json"}},
        {"tools": [{"googleSearch": {}}]},
    ],
    ids=json.dumps,
)
async def test_no_tools_are_served_where_google_would_refuse_them(world, fields):
    w = world(serve_tools=["todos"], refresh="always")
    agent = begin(w, id="c1", tools=())
    agent.fields |= fields
    await agent.send()
    assert w.seen[0].body.get("tools") == fields.get("tools") and w.block
    assert ("step 1" in w.block) == ("cachedContent" not in fields)  # A cache may hold earlier turns.


async def test_an_apps_own_status_stays_in_the_system_instruction(world):
    w, parts = world(), [{"text": "Be useful."}, {"text": "<agent_status>\nstep: 99\n</agent_status>"}]
    await begin(w, system=None, systemInstruction={"parts": parts}).send()
    assert w.seen[0].body["systemInstruction"] == {"parts": parts}


async def test_a_stub_stands_for_a_whole_object(world):
    w = world(prune={"after_tokens": 500, "keep_steps": 1})
    agent = begin(w)
    for _ in range(4):
        await agent.step(result={"rows": ["a long row"] * 200})
    (response,) = responses_in(w.seen[-1].items[2])
    assert list(response["response"]) == ["output"] and response["response"]["output"].startswith("[pruned: ")


def test_usage_counts_thinking_as_output_and_what_is_left_out_as_zero():
    counts = {
        "promptTokenCount": 90,
        "toolUsePromptTokenCount": 10,
        "candidatesTokenCount": 20,
        "thoughtsTokenCount": 2000,
    }
    assert usage_of({"usageMetadata": counts}) == Usage(input=100, read=0, output=2020)
    assert usage_of({"usageMetadata": {"trafficType": "ON_DEMAND"}}) == Usage()


@streamed_and_not
async def test_a_call_of_ours_in_a_reply_that_was_cut_short_is_neither_served_nor_shown(world, stream):
    w = world(serve_tools=["todos"])
    answer = w.provider.answer

    def cut_short(*request):
        whole = answer(*request)
        return whole._replace(chunks=[chunk.replace(b'"STOP"', b'"MAX_TOKENS"') for chunk in whole.chunks])

    w.provider.answer = cut_short
    response = await (agent := begin(w, stream=stream)).send(Say("Planning.", [PLAN]))
    assert len(w.seen) == 1 and "todo" not in response.text and "MAX_TOKENS" in response.text
    assert (await agent.state())["todos"] == []


@pytest.mark.parametrize("mode", ["AUTO", "ANY"])
async def test_hidden_rounds_end_in_words_unless_the_client_demands_a_call(world, mode):
    w = world(serve_tools=["todos"])
    agent = begin(w, toolConfig={"functionCallingConfig": {"mode": mode}})
    await agent.send(*[Say(calls=[PLAN])] * 4, Say(calls=[READ]))
    last = w.seen[4].body
    assert last["toolConfig"]["functionCallingConfig"]["mode"] == {"AUTO": "NONE", "ANY": "ANY"}[mode]
    assert (last["tools"] == agent.body()["tools"]) == (mode == "ANY") == bool(agent.calls)
