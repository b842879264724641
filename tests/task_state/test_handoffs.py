import json

import pytest

from injectors.sections.handoff import Ancestor, handoff_lines
from injectors.text.abridging import abridge, kept_answer
from proxy.ledger.compression import unpack
from proxy.ledger.records import Outcome
from proxy.simulator.replies import Say, ToolUse
from state_store import Scope
from tests.support.agent import DIALECTS

LONG = "A long answer. " * 100 + "Its last words."


async def chain(w, dialect="chat"):
    """A step with tools, one without, and the request of a third."""
    await w.admin("PATCH", "conversations/s0", json={"goal": "Write a report on owls", "slots": {"topic": "owls"}})
    first = w.agent(dialect, id="s1", headers={"x-agentbar-parent": "s0"}).user("Gather facts")
    await first.step("write_todos", {"todos": [{"content": "Search", "status": "completed"}]})
    await first.step("bash", result="Error: the library is closed")
    await first.send("Owls hunt at night.")
    await w.agent(dialect, id="s2", tools=(), headers={"x-agentbar-parent": "s1"}).user("Draft it").send(LONG)
    third = w.agent(dialect, tools=(), headers={"x-agentbar-parent": "s2"}).user("Polish it")
    await third.send()
    return third


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_state_accumulates_along_a_chain(world, dialect):
    w = world(max_block_chars=200)
    third = await chain(w, dialect)
    for text in ("Write a report on owls", 'topic = "owls"', '[completed] "Search"', "library is closed", "at night"):
        assert text in w.block
    assert "A long answer." in w.block and "Its last words." not in w.block
    await third.user("Shorter").send()
    assert "Owls hunt at night." in w.block


async def test_full_gives_whole_answers_within_its_own_budget_and_summary_a_few_lines(world):
    await chain(full := world(handoff="full"))
    assert "Its last words." in full.block
    await chain(capped := world(handoff="full", max_handoff_chars=700))
    assert "Write a report on owls" in capped.block and len(capped.block) < 700 + 150
    await chain(summary := world(handoff="summary"))
    assert "plan: 1 of 1 done" in summary.block and '"Search"' not in summary.block


async def test_the_route_gives_each_form(world):
    await chain(w := world())
    forms = {form: await w.get("conversations/s2/handoff", form=form) for form in ("structured", "summary", "full")}
    assert len(forms["summary"]["text"]) < len(forms["structured"]["text"]) < len(forms["full"]["text"])
    assert forms["structured"]["goal"] == "Write a report on owls" and forms["full"]["steps"][-1]["answer"] == LONG
    assert (await w.admin("GET", "conversations/s2/handoff?form=poem")).status_code == 422
    assert (await w.admin("GET", "conversations/nobody/handoff")).status_code == 404


async def test_steps_may_share_one_id(world):
    w = world()
    for number in range(3):
        w.now += 1
        parent = {"x-agentbar-parent": "job"} if number else {}
        await w.agent(id="job", tools=(), headers=parent).user(f"Task {number}").send(f"Result {number}")
    assert "Result 0" in w.block and "Result 1" in w.block


async def test_an_unknown_parent_is_named_and_stops_nothing(world):
    agent = world().agent(headers={"x-agentbar-parent": "nobody"}).user("Go")
    await agent.send()
    assert agent.result == "skipped; reason=nothing_to_say,parent_unknown"


async def test_no_answer_is_kept_of_a_request_that_is_no_step(world):
    w = world()
    agent = w.agent(tools=(), headers={"x-session-id": "s"}).user("Hello")
    await agent.send("A private answer.")
    assert (await w.get("conversations/s/handoff", form="full"))["steps"][0]["answer"] is None


async def test_a_parent_that_has_run_again_hands_over_its_new_result(world):
    w = world()
    for draft in ("Draft one", "Draft two"):
        await w.agent(id="writer", tools=()).user("Write").send(draft)
        await w.agent(id="critic", tools=(), headers={"x-agentbar-parent": "writer"}).user("Judge").send()
        assert draft in w.block


async def test_an_answer_keeps_its_lines_and_code_and_loses_its_keys(world):
    w = world(handoff="full")
    code = 'def f():\n    token = next(it)\n    return "</agent_status>"\n'
    await w.agent(id="s1", tools=()).user("Write").send(f"{code}password: hunter2")
    await w.agent(tools=(), headers={"x-agentbar-parent": "s1"}).user("Judge").send()
    assert "def f():\\n    token = next(it)\\n" in w.block and "hunter2" not in w.block
    assert w.seen[-1].blocks[-1].text.count("</agent_status>") == 1
    assert (await w.get("conversations/s1/handoff"))["steps"][0]["answer"] == f"{code}password: [redacted]"


async def test_a_secret_slots_value_shows_in_no_history_goal_or_heir(world):
    slots = {"code": {"secret": True}, "account": {"secret": True, "from_arguments": {"tool": "read", "path": "a"}}}
    w = world(slots=slots, serve_tools=["slots"], keep_history=9)
    await w.admin("PATCH", "conversations/s1", json={"goal": "Unlock ZEBRA99"})
    parent = w.agent(id="s1").user("It is ZEBRA99, for OKAPI77")
    await parent.send(
        Say(calls=[ToolUse("set_slots", {"code": "ZEBRA99"})]), Say(calls=[ToolUse("read", {"a": "OKAPI77"})])
    )
    child = w.agent(headers={"x-agentbar-parent": "s1"}).user("Go")
    for _ in range(2):
        await child.step("bash", {"code": "ZEBRA99"}, "Error: ZEBRA99 is wrong")
    await child.send()
    state = await parent.state()
    shown = str([state["history"], state["goal"], w.block, await w.get("conversations/s1/handoff")])
    assert "error: bash" in shown and "ZEBRA99" not in shown and "OKAPI77" not in shown


@pytest.mark.parametrize("stream", [False, True])
async def test_a_secret_that_a_hidden_round_sets_is_not_stored_with_the_reply(world, stream):
    w = world(slots={"code": {"secret": True}}, serve_tools=["slots"], keep_history=9, handoff="full")
    agent = w.agent(id="s1", stream=stream).user("It is zebra, ninety-nine")
    await agent.send(Say(calls=[ToolUse("set_slots", {"code": "ZEBRA99"})]), "Your code is ZEBRA99.")
    records = await w.runtime.store.scan(Scope("default", "s1"), "")
    (history,) = (value for key, value in records.items() if key.startswith("history/"))
    (outcome,) = (unpack(Outcome, key, value) for key, value in records.items() if key.startswith("outcome/"))
    assert b"Your code is [redacted]." in history and "Your code is [redacted]." in str(outcome.answer)


FINDINGS = {"entities": [f"entity {n}" for n in range(60)], "meta": {"log": "x " * 400, "id": 7}, "mood": "bad"}


def json_handed_on(block):
    value, end = json.JSONDecoder().raw_decode(line := block.partition("step 1 result: ")[2].splitlines()[0])
    return value, line[end:].strip()


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```"])
async def test_json_is_handed_on_whole_or_without_whole_fields(world, wrapping):
    answer = wrapping.format(json.dumps(FINDINGS, indent=2))
    for form, expected in {
        "structured": (FINDINGS, ""),
        "summary": ({"meta": {"id": 7}, "mood": "bad"}, "(left out: meta.log, entities)"),
    }.items():
        w = world(handoff=form)
        await w.agent(id="s1", tools=()).user("Analyse").send(answer)
        await w.agent(tools=(), headers={"x-agentbar-parent": "s1"}).user("Next").send()
        assert json_handed_on(w.block) == expected


@pytest.mark.parametrize("budget", range(200, 2400, 137))
def test_no_budget_cuts_json_in_the_middle(budget):
    stored = kept_answer(json.dumps(FINDINGS | {"password": "hunter2"}), budget, ())
    texts = handoff_lines([Ancestor("s", goal="Analyse it. " * 50, answer=stored)] * 3, "full", budget)
    assert sum(map(len, texts)) + len(texts) <= budget and "hunter2" not in stored
    results = [text.partition("result: ")[2] for text in texts if "result: " in text]
    assert results or budget < 400
    for result in results:
        value = json.JSONDecoder().raw_decode(result)[0]
        assert value.get("entities") == FINDINGS["entities"] or ("entities" not in value and "left out" in result)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("One sentence ends here. Another goes on and on.", "One sentence ends here.…"),
        ('So: {"a": "far too long to be kept here", "b": 1} Bye', 'So: {"b": 1}…'),
        ('[{"a": 1}, {"a": 2}, {"a": 3}, {"a": 4}, {"a": 5}]', '[{"a": 1}, {"a": 2}, {"a": 3}]'),
    ],
)
def test_a_cut_falls_between_sentences_fields_or_items(text, kept):
    assert abridge(text, 36).text == kept
