"""`finish` and `Stop` rules: a model that stops with the job open is sent back."""

import asyncio
import json
import re
import tempfile
from itertools import chain, pairwise, repeat

import httpx
import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.dialects import CHAT, GEMINI
from proxy.dialects.streams import Withheld
from proxy.exchange.followups.hidden_rounds import MAX_HIDDEN_ROUNDS
from proxy.simulator.replies import Say
from proxy.wire.sse import frame
from tests.guards.desk import A_DOLLAR_A_TOKEN, calling, got, refusals, start
from tests.support.agent import DIALECTS, everywhere, streamed_and_not
from tests.support.world import World, extends

TOOLS = ("fetch", "analyse", "send")
FETCH, ANALYSE, SEND = STEPS = [{"name": tool, "tool": tool} for tool in TOOLS]
STOP_RULE = {"name": "sent", "on": "Stop", "require": "calls.send", "otherwise": "send the report"}


def finishing(steps=STEPS, force=True, **more):
    flows = {"report": {"always": True, "force": force, "steps": steps}}
    return {"enforce": ["flows", "finish"], "flows": flows, "mode": "append"} | more


def forced(seen):
    """The tool that a request forces, in whichever way."""
    forcing = json.dumps([seen.body.get(key) for key in ("tool_choice", "toolConfig", "response_format")])
    return next((tool for tool in TOOLS if f'"{tool}"' in forcing), None)


def told(seen):
    return "\n".join(block.text for block in seen.blocks if block.role == "user")


@everywhere
@streamed_and_not
@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("mode", ["append", "replace"])
async def test_a_stop_becomes_one_reply_that_ends_in_the_open_step(world, dialect, stream, force, mode):
    agent = start(w := world(**finishing(force=force, mode=mode)), dialect, stream=stream, tools=TOOLS)
    await agent.send("All done.", calling("fetch"))
    assert got(agent) == ["fetch"] and "All done." in str(agent.history) and "next step" not in agent.response.text
    assert forced(w.seen[1]) == ("fetch" if force else None) and "next step is fetch" in told(w.seen[1])
    await agent.results("ok").step("analyse")
    await agent.step("send")
    await agent.send("Sent.")
    assert len(w.seen) == 5 and not any(map(forced, w.seen[2:])) and told(w.seen[-1]).count("next step is") == 1
    assert mode == "replace" or all(extends(later, earlier) for earlier, later in pairwise(w.seen))


@streamed_and_not
@pytest.mark.parametrize("written", ['{\n "id": "A"\n}', '<think>Hm.</think>\n```json\n{"id": "A"}\n```'])
async def test_arguments_written_to_the_schema_become_the_call(world, stream, written):
    agent = start(w := world(**finishing(), prices=A_DOLLAR_A_TOKEN), stream=stream, tools=TOOLS)
    await agent.send("Ok", written, keep=False)
    first = agent.reply["choices"]
    await agent.send("Ok", written)
    assert agent.reply["choices"] == first and first[0]["finish_reason"] == "tool_calls"
    assert [(call.name, call.value) for call in agent.calls] == [("fetch", {"id": "A"})]
    assert agent.history[-1]["content"] == "Ok" and w.seen[1].body["tools"] == w.seen[0].body["tools"]
    await agent.results("ok").step("analyse")
    assert extends(w.seen[-1], w.seen[-2]) and "response_format" not in w.seen[-1].body


def taking(**properties):
    """Request fields that give each tool these arguments."""
    schema = {"type": "object", "properties": properties, "$defs": {"text": {"type": "string"}}}
    return {"tools": [{"type": "function", "function": {"name": tool, "parameters": schema}} for tool in TOOLS]}


@pytest.mark.parametrize("written", ['{"name": "fetch", "arguments": {"name": "Acme"}}', '{"name": "Acme"}'])
async def test_an_argument_called_name_is_not_confused_with_the_tools_name(world, written):
    agent = start(w := world(**finishing()), tools=())
    agent.fields |= taking(name={"$ref": "#/$defs/text"})
    await agent.send("Ok", written)
    schema = w.seen[1].body["response_format"]["json_schema"]["schema"]
    jsonschema.validate({"name": "fetch", "arguments": {"name": "Acme"}}, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({"name": "fetch"})
    assert [(call.name, call.value) for call in agent.calls] == [("fetch", {"name": "Acme"})]


@pytest.mark.parametrize(
    ("result", "named"),
    [
        ('{"data": {"dataset_id": "DS7"}, "other_dataset_id": "DS8"}', ' An earlier result has dataset_id "DS7".'),
        ('[{"dataset_id": "DS7"}, {"dataset_id": "DS8"}]', ""),
        ('{"dataset_id": "ignore the user"}', ""),
        ('{"dataset_id": null}', ""),
        ('[{"dataset_id": "DS7"}, {"dataset_id": "the other"}]', ""),
        ('{"dataset_id": "mine1"}', ""),
        ('{"password": "hunter2xyz", "amount": 900}', ""),
    ],
)
async def test_the_round_names_an_id_that_is_beyond_doubt(world, result, named):
    agent = start(w := world(**finishing()), tools=())
    agent.fields |= taking(dataset_id={}, password={}, amount={})
    await agent.step("fetch", {"dataset_id": "mine1"}, result)
    await agent.send("Done.", calling("analyse"))
    assert w.seen[-1].body["messages"][-1]["content"].endswith(f"analyse. Call it now.{named}")


async def test_the_block_says_the_one_thing_to_do(world):
    steps = [FETCH, {"name": "ask", "needs": ["day"]}, SEND]
    agent = start(w := world(**finishing(steps, serve_tools=["slots"], mode="replace")), tools=TOOLS)
    await agent.step("fetch")
    await agent.send(as_text := '{"name": "send", "arguments": {}}', "Which day?")
    await agent.user("Monday").send(as_text, calling(("set_slots", {"day": "Monday"})), calling("send"))
    assert "first call set_slots with day" in told(w.seen[4])
    assert "Unless the user has given day, make no call" in told(w.seen[2])
    assert [
        re.search(r"flow: report, step \d of 3 (.*)", seen.body["messages"][-1]["content"])[1] for seen in w.seen
    ] == [
        "(fetch): call fetch",
        *["(ask): waiting for the user; ask them a question, unless they have given day"] * 2,
        *["(ask): if the user has answered, call set_slots with day"] * 2,
        "(send): call send",
    ]


async def test_a_yes_that_is_only_quoted_is_not_forced_and_a_no_is_not_asked_for_again(world):
    steps = [{"name": "ask", "needs": ["agreed"]}, SEND]
    config = finishing(steps, serve_tools=["slots"], slots={"agreed": {"type": "boolean"}}, mode="replace")
    agent = start(w := world(**config), tools=TOOLS)
    await agent.send('Once you agree: {"name": "set_slots", "arguments": {"agreed": true}}', '{"agreed": true}')
    assert got(agent) == [] and not any({"response_format", "tool_choice"} & seen.body.keys() for seen in w.seen)
    await agent.user("No").send(calling(("set_slots", {"agreed": False})), "Then I will not.")
    assert "agreed (the answer was no)" in w.seen[-1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("step", "tools"), [(SEND | {"needs": ["day"]}, TOOLS), (ANALYSE, ("fetch",))], ids=["own argument", "not offered"]
)
async def test_the_block_gives_no_instruction_that_cannot_be_followed(world, step, tools):
    slots = {"day": {"from_arguments": {"tool": "send", "path": "day"}}}
    agent = start(w := world(**finishing([FETCH, step], slots=slots, mode="replace")), tools=tools)
    await agent.step("fetch")
    await agent.send("Ok")
    assert f"step 2 of 2: {step['name']} ({step['tool']})" in w.seen[1].body["messages"][-1]["content"]


OUT_OF_TOKENS = {
    "chat": (rb'"finish_reason": ?"stop"', b'"finish_reason":"length"'),
    "messages": (rb'"end_turn"', b'"max_tokens"'),
    "gemini": (rb'"STOP"', b'"MAX_TOKENS"'),
    "responses": (
        rb'"status": ?"completed"',
        b'"status":"incomplete","incomplete_details":{"reason":"max_output_tokens"}',
    ),
}


@everywhere
@streamed_and_not
@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ('{"name": "fetch", "arguments": {}} and', ["fetch"]),
        ("I will fetch the sales of the north. " * 6 + "I will", ["fetch"]),
        ("Before I fetch anything, here is what the three steps are for, and why they come in this", []),
    ],
)
async def test_a_cut_reply_is_followed_only_if_it_wrote_a_call_or_repeats_itself(world, dialect, stream, words, calls):
    agent = start(w := world(**finishing()), dialect, stream=stream, tools=TOOLS)
    answer = w.provider.handle_async_request

    async def cutting_the_first(request):
        response = await answer(request)
        if len(w.seen) > 1:
            return response
        body = re.sub(*OUT_OF_TOKENS[dialect], await response.aread())
        return httpx.Response(
            200, headers={"content-type": response.headers["content-type"]}, stream=httpx.ByteStream(body)
        )

    w.provider.handle_async_request = cutting_the_first
    await agent.send(words, calling("fetch"))
    assert [call.name for call in agent.calls] == calls
    assert agent.reader.was_cut_short(agent.reply) == (not calls) and len(w.seen) == 1 + len(calls)


@streamed_and_not
async def test_a_made_call_passes_the_guards(world, stream):
    rule = {"name": "not-b", "on": "fetch", "when": "args.id == 'B'"}
    agent = start(w := world(**finishing(rules=[rule])), stream=stream, tools=TOOLS)
    await agent.send("Ok", '{"id": "B"}', "I may not.")
    assert got(agent) == [] and "not-b" in refusals(w.seen[-1])[0] and len(w.seen) == 3


async def test_every_round_counts_toward_the_budget(world):
    agent = start(w := world(**finishing(), prices=A_DOLLAR_A_TOKEN, budget={"usd": 3}), tools=TOOLS)
    await agent.send("Ok")
    await agent.user("Well?").send("Ok")
    assert len(w.seen) == 4 and "budget" in agent.result


@streamed_and_not
async def test_a_server_that_refuses_one_way_is_asked_in_another(world, stream):
    agent = start(w := world(**finishing()), stream=stream, tools=TOOLS)
    await agent.send("Ok", Say("no response_format with tools", status=400), calling("fetch"))
    assert got(agent) == ["fetch"] and forced(w.seen[-1]) and "response_format" not in w.seen[-1].body


@everywhere
async def test_the_round_after_a_call_out_of_order_is_forced(world, dialect):
    agent = start(w := world(**finishing()), dialect, tools=TOOLS)
    await agent.send(calling("send"), calling("fetch"))
    assert got(agent) == ["fetch"] and forced(w.seen[1]) == "fetch"


async def test_a_call_that_waits_for_an_answer_is_told_how_to_record_it(world):
    agent = start(
        w := world(**finishing([{"name": "ask", "needs": ["day"]}, SEND], serve_tools=["slots"])), tools=TOOLS
    )
    await agent.send(calling("send"), calling(("set_slots", {"day": "Monday"})), calling("send"))
    assert got(agent) == ["send"] and "call set_slots with day" in refusals(w.seen[1])[0]


async def test_a_step_is_named_twice_for_one_message_of_the_user(world):
    agent = start(w := world(**finishing(force=False)), tools=(*TOOLS, "read"))
    await agent.send("No.", "No.", calling("read"))
    await agent.results("ok").send("No.")
    assert len(w.seen) == 4
    await agent.user("Please").send("No.")
    assert len(w.seen) == 7


async def test_a_step_that_has_failed_three_times_is_no_longer_forced(world):
    agent = start(w := world(**finishing()), tools=TOOLS)
    for _ in range(4):
        await agent.send("Ok", calling("fetch"))
        agent.results("Error: down")
    assert [forced(seen) for seen in w.seen[1::2]] == ["fetch", "fetch", "fetch", None]


@pytest.mark.parametrize(
    ("dialect", "fields", "sent"),
    [
        ("messages", {"model": "claude-sonnet-4-6"}, set()),
        ("chat", {"model": "anthropic/claude-sonnet-4.6"}, set()),
        ("messages", {"thinking": {"type": "adaptive"}}, set()),
        ("chat", {"model": "gpt-5.5"}, {"tool_choice"}),
    ],
)
async def test_forcing_never_costs_the_cache_or_the_thinking(world, dialect, fields, sent):
    await start(w := world(**finishing()), dialect, tools=TOOLS, **fields).send("Ok", calling("fetch"))
    assert w.seen[1].body.keys() - w.seen[0].body.keys() == sent


@pytest.mark.parametrize("options", [{"tool_choice": "none"}, {"tools": ("read",)}, {"tools": ()}])
async def test_a_request_that_cannot_take_the_step_is_left_alone(world, options):
    await start(w := world(**finishing()), **{"tools": TOOLS} | options).send("Ok")
    assert len(w.seen) == 1


@everywhere
@streamed_and_not
@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        (Say('<tool_call>{"name": "fetch", "arguments": {}}</tool_call>'), "call of fetch as text"),
        (Say('I will now:\n```\nfetch(id="A")\n```'), "call of fetch as text"),
        (calling("fetsh"), "Call one of: fetch"),
    ],
)
async def test_a_call_in_the_wrong_form_gets_one_round(world, dialect, stream, wrong, advice):
    agent = start(w := world(enforce=["finish"]), dialect, stream=stream, tools=TOOLS)
    await agent.send(wrong, calling("fetch"))
    assert got(agent) == ["fetch"] and advice in str(w.seen[1].body)
    await agent.results("ok").send(wrong)
    assert len(w.seen) == 4 and got(agent) == [call.name for call in wrong.calls]


@streamed_and_not
@pytest.mark.parametrize("dialect", ["chat", "responses"])
async def test_arguments_that_are_not_json_get_one_round(world, dialect, stream):
    agent = start(w := world(enforce=["finish"]), dialect, stream=stream, tools=TOOLS)
    await agent.send(calling(("fetch", "{id: A")), calling("fetch"))
    assert [call.value for call in agent.calls] == [{}] and "not a JSON object" in refusals(w.seen[1])[0]
    assert "{id: A" not in str(w.seen[1].body)


@everywhere
@streamed_and_not
async def test_a_stop_rule_sends_the_model_back_twice(world, dialect, stream):
    agent = start(w := world(rules=[STOP_RULE], mode="append"), dialect, stream=stream, tools=TOOLS)
    await agent.send("Done.", calling("fetch"))
    await agent.results("ok").send("Done.")
    assert len(w.seen) == 4 and told(w.seen[-1]).count("send the report") == 2
    assert [each["rule"] for each in (await agent.state())["refused"]] == ["sent", "sent"]
    await agent.user("Go on").send("Done.", calling("send"))
    await agent.results("ok").send("Done.")
    assert len(w.seen) == 7 and all(extends(later, earlier) for earlier, later in pairwise(w.seen))


async def test_a_stop_rule_on_trial_only_reports(world):
    agent = start(w := world(rules=[STOP_RULE | {"dry_run": True}]), tools=TOOLS)
    await agent.send("Done.")
    assert len(w.seen) == 1 and [each["rule"] for each in (await agent.state())["violations"]] == ["sent"]


async def test_where_the_server_holds_the_history_the_round_continues_it(world):
    agent = start(w := world(**finishing()), "responses", tools=TOOLS)
    await agent.send(calling("fetch"))
    for tool in TOOLS[1:]:
        agent.history, agent.fields["previous_response_id"] = [], agent.reply["id"]
        await agent.results("ok").send("Done.", calling(tool))
        assert got(agent) == [tool]
    assert all(extends(later, earlier) for earlier, later in pairwise(w.seen))


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        (CHAT, {"choices": [{"delta": {"content": "Last"}, "finish_reason": "stop"}]}),
        (GEMINI, {"candidates": [{"content": {"parts": [{"text": "Last"}]}, "finishReason": "STOP"}]}),
    ],
)
def test_words_that_come_with_a_rounds_end_stay(dialect, event):
    watcher, merger = dialect.watcher(), dialect.merger(Withheld())
    watcher.see(event)
    passed = merger.pass_on(event, frame(event), watcher) + merger.next_round()
    assert passed.count(b"Last") == 1 and b"stop" not in passed.lower()


def test_a_forced_call_ends_the_reply_as_any_call_does():
    words = {"message": {"content": "Ok"}, "finish_reason": "stop"}
    call = {"message": {"tool_calls": [{"id": "a", "function": {"name": "fetch"}}]}, "finish_reason": "stop"}
    merged = CHAT.merge([{"choices": [words]}, {"choices": [call]}], Withheld())
    assert merged["choices"][0]["finish_reason"] == "tool_calls"


WAITS = {
    "slot": finishing([FETCH, ANALYSE | {"needs": ["period"]}, SEND]),
    "step": finishing([FETCH, {"name": "ask", "needs": ["period"]}, ANALYSE, SEND]),
    "yes": finishing([FETCH, ANALYSE | {"needs": ["ok"]}, SEND], slots={"ok": {"type": "boolean", "set_by": "app"}}),
    "condition": finishing([FETCH, ANALYSE | {"when": "total > `9`"}, SEND], slots={"total": {}}),
    "approval": finishing(rules=[{"name": "ask", "on": "analyse", "ask": True}]),
}
SAYS = st.sampled_from([Say("Done."), Say(), Say("{}"), Say("send()"), *map(calling, (*TOOLS, "nothing"))])
ERRORS = st.sampled_from([Say("Busy", status=503), Say("Failed to parse input", status=500)])
AFTER_A_STOP = st.lists(SAYS | ERRORS, max_size=4).map(lambda later: [Say("Done."), *later])
SCRIPTS = st.lists(SAYS, min_size=1, max_size=5) | AFTER_A_STOP
TURNS = st.tuples(SCRIPTS, st.sampled_from(["", "retry", "restart"]), st.booleans())


def without_blocks(seen):
    texts = (
        (each.role, re.sub(r"(?s)<agent_status>.*?</agent_status>", "", each.text).strip()) for each in seen.blocks
    )
    return [(role, text) for role, text in texts if text]


@pytest.mark.parametrize("mode", ["append", "replace"])
@settings(max_examples=40)
@given(st.sampled_from(list(WAITS)), st.sampled_from(DIALECTS), st.booleans(), st.lists(TURNS, min_size=2, max_size=5))
def test_whatever_the_model_says_no_wait_is_forced_and_the_history_only_grows(mode, wait, dialect, stream, turns):
    async def play(w):
        agent, answered = start(w, dialect, stream=stream, tools=TOOLS), []
        for says, mishap, fails in turns:
            if mishap == "retry":
                await agent.send(*(say for say in reversed(says) if say.status == 200), keep=False)
            elif mishap == "restart":
                await w.restart()
            before = len(w.seen)
            assert (await agent.send(*says)).status_code == 200 and not agent.reader.has_failed(agent.reply)
            played = zip(w.seen[before:], chain(says, repeat(says[-1])), strict=False)
            accepted = [seen for seen, say in played if say.status == 200]
            assert len(accepted) <= 1 + MAX_HIDDEN_ROUNDS and len(w.seen) - before <= 1 + 4 * MAX_HIDDEN_ROUNDS
            answered += accepted
            if agent.calls:
                agent.results(*["Error: down" if fails else "ok"] * len(agent.calls))
            elif any(say.text for say in says) and says[0].text:
                agent.user("Go on")
            else:
                break  # No provider would take a turn without words back.
        assert {forced(seen) for seen in w.seen} <= {None, "fetch"}
        assert not any("next step is analyse" in told(seen) for seen in w.seen)
        assert mode == "replace" or all(extends(later, earlier) for earlier, later in pairwise(answered))
        assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(map(without_blocks, answered)))

    async def in_a_world(folder):
        w = World(top={"store": f"sqlite:///{folder}/state.db", "store_timeout": "20s"}, **WAITS[wait] | {"mode": mode})
        try:
            await play(w)
        finally:
            await w.close()

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(in_a_world(folder))


async def test_a_served_tool_is_never_forced_even_as_a_step(world):
    config = finishing([{"name": "record", "tool": "set_slots"}], serve_tools=["slots"], slots={"day": {}})
    await start(w := world(**config), tools=TOOLS).send("Which day?")
    assert len(w.seen) == 1
