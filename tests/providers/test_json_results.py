"""Gateways parse a tool's result to translate it for Gemini."""

import json

import pytest

from tests.support.world import extends

GEMINI = "gemini-3.5-flash"


def results_in(seen):
    return [block.text for block in seen.blocks if block.kind == "result"]


async def sent_as(w, result, dialect="chat", model=GEMINI):
    agent = w.agent(dialect, model=model).user("Go")
    await agent.step(result=result)
    await agent.step()
    await agent.send()
    assert extends(w.seen[2], w.seen[1])
    return results_in(w.seen[2])[0]


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("result", "rest"),
    [
        ('{"celsius": 4, "城": "é\\n"}\n', {"celsius": 4, "城": "é\n"}),
        ("{ }", {}),
        ('[{"id": 1}]', {"result": [{"id": 1}]}),
        ('"ok"', {"result": "ok"}),
        ("null", {"result": None}),
        ('{"agent_status": "busy"}', {"result": {"agent_status": "busy"}}),
        ([{"type": "text", "text": '{"n": 1}'}], {"n": 1}),
    ],
)
async def test_a_result_that_is_json_stays_json_and_is_put_back_so(world, dialect, result, rest):
    if dialect == "responses" and isinstance(result, list):
        result = [part | {"type": "input_text"} for part in result]
    value = json.loads(await sent_as(world(refresh="always"), result, dialect))
    assert value.pop("agent_status").startswith("<agent_status>\n") and value == rest


async def test_the_results_own_spelling_is_kept(world):
    assert (await sent_as(world(refresh="always"), '{"n":1.10,"big":1e999}')).startswith('{"n":1.10,"big":1e999, "')


@pytest.mark.parametrize(
    ("model", "result"),
    [(GEMINI, "4 degrees"), (GEMINI, '{"cut": "of'), (GEMINI, "{} {}"), (GEMINI, "[" * 5000), ("qwen3", '{"n": 1}')],
    ids=["words", "cut", "two values", "deep", "another model"],
)
async def test_any_other_result_is_followed_by_the_block(world, model, result):
    assert (await sent_as(world(refresh="always"), result, model=model)).startswith(f"{result}\n\n<agent_status>")


async def test_a_users_json_is_left_as_written(world):
    w = world(refresh="always")
    await w.agent(model=GEMINI).user('{"task": 1}').send()
    assert w.seen[0].items[-1]["content"].startswith('{"task": 1}\n\n<agent_status>')


async def test_a_block_that_was_sent_after_the_json_stays_there(world):
    w = world(refresh="always", profiles={"gemini": {"models": "gemini", "mode": "append", "placement": "inline"}})
    agent = w.agent(model=GEMINI).user("Go")
    for _ in range(2):
        await agent.step(result='{"n": 1}')
    w.reconfigure(profiles={})
    await agent.send()
    old, new = results_in(w.seen[2])
    assert extends(w.seen[2], w.seen[1]) and old.startswith('{"n": 1}\n\n') and "agent_status" in json.loads(new)
