"""Histories that hold replies which the upstream never gave, as with replays, edits and fall-back models."""

import json

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.world import blocks_in, extends

SUMMARY = {"role": "user", "content": "This session is being continued from an earlier one."}
SUMMARISE = {"role": "user", "content": "Your task is to create a detailed summary of the conversation so far."}


def step(number, name="read", result="ok", call_id=None):
    function = {"name": name, "arguments": json.dumps({} if call_id else {"n": number})}
    call = {"id": call_id or f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]


def history(steps, task="Fix it", **options):
    return [{"role": "user", "content": task}, *(each for number in range(steps) for each in step(number, **options))]


async def send(w, messages, name="c1", say="OK.", **options):
    agent = w.agent(id=name, **options)
    agent.history = messages
    await agent.send(say, keep=False)
    return agent


@pytest.mark.parametrize(
    ("first", "then", "tools"),
    [
        (history(5), history(2), "read 2"),
        (history(5), history(0), None),
        (history(3), history(1) + step(7, "bash"), "bash 1, read 1"),
        (history(2) + step(2, result="Error: no"), history(3), "read 3"),
        (history(1, call_id="call_0"), history(4, call_id="call_0"), "read 4"),
    ],
    ids=["rewind", "rewind to the start", "fork", "edited result", "the same call"],
)
async def test_a_change_before_we_came_in_stays_in_its_thread_and_is_counted_afresh(world, first, then, tools):
    w = world(refresh="always")
    assert (await send(w, first)).thread == (await send(w, then)).thread
    assert f"tools: {tools}\n" in w.block if tools else "tools:" not in w.block


async def test_another_history_with_calls_of_its_own_is_no_compaction(world):
    w = world()
    await send(w, history(3))
    other = await send(w, history(0, "Another task") + step(8, "bash"))
    assert await other.counts() == {"bash": 1}


@pytest.mark.parametrize("opening", [[], history(0)])
async def test_an_unannounced_compaction_is_known_by_the_calls_that_survive(world, opening):
    w = world()
    await send(w, history(6))
    agent = await send(w, [*opening, {"role": "user", "content": "So far: six files."}, *step(5), *step(6, "bash")])
    assert await agent.counts() == {"read": 6, "bash": 1}


@pytest.mark.parametrize("name", ["c1", None])
async def test_a_turn_that_went_past_us_loses_no_block(world, name):
    w = world(mode="append", refresh="always")
    agents = [await send(w, history(steps), name) for steps in (0, 1, 3)]
    assert extends(w.seen[2], w.seen[1]) and len({(agent.id, agent.thread) for agent in agents}) == 1


async def test_withdrawing_the_tools_loses_no_block(world):
    w = world(mode="append", constraints=["Be brief"])
    await send(w, history(1))
    await send(w, history(2), tools=())
    assert blocks_in(w.seen[1])[0] == blocks_in(w.seen[0])[0]


@pytest.mark.parametrize("survivors", [slice(0), slice(-2, None), slice(1, 3)])
@pytest.mark.parametrize("summariser", [[*history(4), SUMMARISE], [SUMMARISE]], ids=["with history", "given text"])
async def test_the_first_request_after_a_compaction_can_be_retried(world, survivors, summariser):
    w = world()
    for steps in range(5):
        await send(w, history(steps))
    await send(w, summariser, tools=())
    agents = [await send(w, [SUMMARY, *history(4)[survivors]]) for _ in range(2)]
    assert await agents[1].counts() == {"read": 4} and w.seen[-1].body == w.seen[-2].body


async def test_a_user_who_asks_for_a_summary_and_goes_on_has_compacted_nothing(world):
    w = world(mode="append")
    agent = w.agent(id="c1").user("Fix it")
    await agent.step()
    await agent.user(SUMMARISE["content"]).send("A summary.")
    await agent.user("Thanks").send()
    assert extends(w.seen[-1], w.seen[0])


async def test_a_replay_under_the_same_id_gets_the_same_bytes(world):
    w = world()
    for steps in (0, 1, 0, 1):
        w.now += 5
        await send(w, history(steps))
    assert w.seen[3].body == w.seen[1].body


@pytest.mark.parametrize("call_id", ["chatcmpl-tool-0001", "call_aB3dE5gH7jK9mN1pQ"])
@pytest.mark.parametrize("steps", [1, 3])
async def test_a_constant_call_id_proves_nothing(world, call_id, steps):
    w, say = world(), Say(calls=[ToolUse("read", {}, call_id)])
    for number in range(8):
        await send(w, history(number, "A private request", call_id=call_id), "one", say)
    other = await send(w, history(steps, "Hello", call_id=call_id), "two", say)
    assert await other.counts() == {"read": steps} and (await other.state())["goal"] == "Hello"


async def test_a_constant_response_id_does_not_cross_between_named_conversations(world):
    w = world(provider={"strict": False})
    agents = [w.agent("responses", id=name).user(f"The task of {name}") for name in ("one", "two")]
    for agent in agents:
        await agent.send(Say(calls=[ToolUse("read", {})], id="resp_1"))
    agents[0].history, agents[0].fields["previous_response_id"] = agents[0].history[1:], "resp_1"
    await agents[0].results("ok").send()  # The call is repeated beside its output, too.
    assert (await agents[0].state())["goal"] == "The task of one" and await agents[0].counts() == {"read": 1}


async def test_reasoning_and_text_sent_back_as_references_are_the_models_turn(world):
    w = world(mode="append", refresh="always", provider={"strict": False})
    agent = w.agent("responses").user("Fix it")
    for _ in range(3):
        await agent.step(text="Reading.", thinking="Hm.", call_id="call_0")
        agent.history[-4:-2] = [{"type": "item_reference", "id": item["id"]} for item in agent.history[-4:-2]]
    assert len(blocks_in(w.seen[-1])) == 3 and "step 3;" in w.block and "tools: read 2" in w.block


async def test_no_block_comes_between_the_results_of_one_turn(world):
    w = world(mode="append", refresh="always", provider={"strict": False}, placement="user")
    agent = w.agent(id="c1").user("Fix it")
    await agent.send(Say(calls=[ToolUse("read", {}), ToolUse("bash", {})]))
    late = agent.results("one", "two").history.pop()
    await agent.send(keep=False)
    agent.history.append(late)
    await agent.send()
    assert [item["role"] for item in w.seen[-1].items[-3:]] == ["tool", "tool", "user"]
