"""Hidden rounds on the wire."""

import json
from functools import reduce
from itertools import pairwise

import pytest

from proxy.dialects.usage import usage_of
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS
from tests.support.world import blocks_in, extends

PLAN = ToolUse("rewrite_todo_list", {"todos": [{"content": "Read the file", "status": "in_progress"}]})
FINISH = ToolUse("update_todo_status", {"id": "1", "status": "completed", "result": "It is fine"})
READ = ToolUse("read", {"path": "a"})
OURS = ["rewrite_todo_list", "update_todo_status"]


@pytest.fixture(params=[(dialect, stream) for dialect in DIALECTS for stream in (False, True)], ids=str)
def start(request, world):
    def start(provider=None, fields=None, **options):
        w = world(serve_tools=["todos"], provider=provider, **options)
        dialect, stream = request.param
        return w, w.agent(dialect, stream=stream, **(fields or {})).user("Fix it")

    return start


def tool_names(seen):
    tools = (each for tool in seen.body.get("tools", ()) for each in tool.get("functionDeclarations", [tool]))
    return [tool.get("function", tool)["name"] for tool in tools]


def forbids_calls(seen):
    return "tool_choice" in seen.body or "toolConfig" in seen.body


def text_of(agent):
    return "".join(block.text for block in agent.as_sent_directly().blocks if block[:2] == ("assistant", "text"))


async def test_the_client_sees_one_reply_and_the_upstream_its_real_turns(start):
    w, agent = start(mode="append")
    await agent.send(Say("Planning. ", [PLAN]), Say("Reading.", [READ]))
    assert "todo" not in agent.response.text and text_of(agent) == "Planning. Reading."
    assert [(call.name, call.value) for call in agent.calls] == [("read", {"path": "a"})]
    assert tool_names(w.seen[0]) == [*OURS, "read", "bash"]
    await agent.results("ok").send(Say(calls=[FINISH]), "All done.")
    await agent.user("Thanks").send()
    assert not any(seen.refusal for seen in w.seen)
    assert all(extends(later, earlier) for earlier, later in pairwise(w.seen))
    state = await agent.state()
    assert [(item["status"], item["result"]) for item in state["todos"]] == [("completed", "It is fine")]
    assert await agent.counts() == {"read": 1} and state["step"] == 4


async def test_in_replace_mode_every_round_ends_in_one_fresh_block(start):
    w, agent = start(placement="user")
    await agent.send(Say(calls=[PLAN]), Say(calls=[READ]))
    assert '1 [in_progress] "Read the file"' in w.block
    [step] = (await w.get(f"conversations/{agent.id}/steps"))["steps"]
    assert (step["block"], step["no_block"]) == (w.block, None)
    assert agent.result == "injected" or agent.fields["stream"]  # A stream's headers have gone by then.
    await agent.results("ok").send()
    assert not blocks_in(w.seen[0]) and all(blocks_in(seen) == [seen.blocks[-1].text] for seen in w.seen[1:])
    assert w.seen[2].blocks[: len(w.seen[1].blocks) - 1] == w.seen[1].blocks[:-1]


async def test_a_reply_may_mix_our_calls_with_the_clients(start):
    w, agent = start(mode="append")
    await agent.send(Say("On it.", [READ, PLAN, ToolUse("bash", {})]))
    assert [call.name for call in agent.calls] == ["read", "bash"] and len(w.seen) == 1
    await agent.results("one", "two").send()
    assert not w.seen[-1].refusal
    assert [block.kind for block in w.seen[-1].blocks].count("result") == 3
    assert '1 [in_progress] "Read the file"' in w.block


async def test_usage_is_the_last_rounds_input_and_all_output_and_stats_get_the_totals(start):
    w, agent = start()
    if agent.dialect == "chat" and agent.fields["stream"]:
        agent.fields["stream_options"] = {"include_usage": True}
    says = Say("Planning.", [PLAN]), Say("Done.")
    await agent.send(*says)
    usage = usage_of(agent.reply)
    assert (usage.input, usage.output) == (w.seen[1].tokens.input, sum(say.tokens for say in says))
    assert (await w.get("stats"))["cache"]["input_tokens"] == sum(seen.tokens.input for seen in w.seen)


async def test_after_four_hidden_rounds_the_model_must_answer_in_words(start):
    w, agent = start()
    await agent.send(Say(calls=[PLAN]))
    assert list(map(forbids_calls, w.seen)) == [False] * 4 + [True]
    assert text_of(agent) == "I will stop here." and not agent.calls
    await agent.user("Go on").send()
    assert not forbids_calls(w.seen[-1]) and not w.seen[-1].refusal


async def test_a_reply_without_our_calls_goes_through_byte_for_byte(start):
    w, agent = start()
    say = Say("Reading é.", [READ._replace(id="call_0")], id="r1")
    if agent.dialect == "chat" and agent.fields["stream"]:
        agent.fields["stream_options"] = {"include_usage": True}
    answers, answer = [], w.provider.answer
    w.provider.answer = lambda *request: answers.append(answer(*request)) or answers[-1]
    response = await agent.send(say)
    if agent.dialect == "responses":  # It repeats the request's tools, and ours are taken out.
        assert "todo" not in response.text and [tool["name"] for tool in agent.reply["tools"]] == ["read", "bash"]
    else:
        assert response.content == b"".join(answers[0].chunks)


async def test_a_later_round_that_fails_is_an_error_and_changes_no_plan(start):
    w, agent = start(fields={"id": "c1"})
    sending = agent.send(Say("Planning.", [PLAN]), Say("Overloaded", status=529), keep=False)
    if agent.fields["stream"]:
        with pytest.raises(AssertionError):  # httpx's ASGI transport, of a reply that was left unfinished.
            await sending
    else:
        assert (await sending).status_code == 529
    assert (await w.get("conversations/c1"))["todos"] == []


@pytest.mark.parametrize("model", ["claude-opus-5-6", "an-alias"])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("thinks_in", [(0, 1, 2), (1,), (2,)])
async def test_signed_thinking_holds_across_hidden_rounds(world, model, stream, thinks_in):
    w = world(serve_tools=["todos"], provider={"binds_thinking": True})
    agent = w.agent("messages", model=model, stream=stream).user("Fix it")
    for _ in range(2):
        rounds = enumerate([[PLAN], [PLAN], [READ]])
        await agent.send(*(Say("Hm.", calls, thinking="Hm." * (number in thinks_in)) for number, calls in rounds))
        agent.results("ok")
    await agent.send()
    assert not any(seen.refusal for seen in w.seen)


@pytest.mark.parametrize(
    "app",
    [{"tools": ("read", "TodoWrite")}, {"tools": ("update_todo_status",)}, {"n": 2}, {"tools": ()}],
    ids=json.dumps,
)
async def test_they_are_not_offered_where_they_do_not_fit(world, app):
    w = world(serve_tools=["todos"])
    agent = w.agent(**app).user("Fix it")
    await agent.send()
    assert tool_names(w.seen[-1]) == list(agent.tools)


async def test_whether_they_are_offered_is_decided_once_a_thread(world):
    w = world()
    before = w.agent().user("Fix it")
    await before.step()
    w.reconfigure(serve_tools=["todos"])
    after = w.agent().user("Fix that")
    await after.step()
    await before.step()
    assert tool_names(w.seen[-1]) == ["read", "bash"]
    w.reconfigure(serve_tools=[])
    await after.step()
    assert tool_names(w.seen[-1]) == [*OURS, "read", "bash"]


async def test_a_regenerated_reply_takes_its_hidden_rounds_with_it(world):
    w = world(serve_tools=["todos"])
    agent = w.agent(id="c1").user("Fix it")
    await agent.send(Say(calls=[PLAN]), "Planned.", keep=False)
    await agent.send("No plan needed.")
    await agent.user("Good").send()
    assert (await agent.state())["todos"] == [] and not any(block.kind == "call" for block in w.seen[-1].blocks)


async def test_a_round_whose_moved_block_is_refused_is_sent_again_with_the_block_where_it_was(start):
    w, agent = start(provider={"takes_user_after_tool": False})
    await agent.send(Say(calls=[PLAN]), Say(calls=[READ]))
    assert [call.name for call in agent.calls] == ["read"] and extends(w.seen[-1], w.seen[0])


async def test_a_call_of_ours_that_ran_out_of_room_is_neither_served_nor_shown(start):
    w, agent = start()
    answer = w.provider.answer
    endings = {
        b'"finish_reason":"tool_calls"': b'"finish_reason":"length"',
        b'"finishReason":"STOP"': b'"finishReason":"MAX_TOKENS"',
        b'"stop_reason":"tool_use"': b'"stop_reason":"max_tokens"',
        b'"status":"completed","output"': b'"status":"incomplete","output"',
    }

    def truncating(*request):
        whole = answer(*request)
        chunks = [reduce(lambda data, pair: data.replace(*pair), endings.items(), chunk) for chunk in whole.chunks]
        return whole._replace(chunks=chunks)

    w.provider.answer = truncating
    await agent.send(Say("Planning.", [PLAN]))
    assert len(w.seen) == 1 and "todo" not in agent.response.text and (await agent.state())["todos"] == []
    await agent.user("Go on").send()
    assert not w.seen[-1].refusal


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_stream_that_stops_in_a_call_of_ours_is_not_given_an_ending(world, dialect):
    w = world(serve_tools=["todos"])
    answer, lost = w.provider.answer, 1 if dialect == "gemini" else 5  # Its calls come whole.
    w.provider.answer = lambda *request: (whole := answer(*request))._replace(chunks=whole.chunks[:-lost])
    response = await w.agent(dialect, stream=True).user("Fix it").send(Say("Planning.", [PLAN]), keep=False)
    assert len(w.seen) == 1 and "Planning." in response.text
    assert not any(ending in response.text for ending in ("[DONE]", "message_stop", "response.completed", "STOP"))
