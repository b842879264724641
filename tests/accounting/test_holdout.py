import random
import re

import pytest

from proxy.accounting import holdout
from proxy.admin import statistics
from proxy.ledger.records import RequestStats
from proxy.simulator.replies import Say, ToolUse
from tests.guards.desk import calling, got
from tests.repair.test_moved_lines import system_of, tick
from tests.support.pruning import output


async def comparison(w, **query):
    return (await w.get("stats", **query))["holdout"]


async def held_out_among(w, count):
    names = set()
    for number in range(count):
        await (agent := w.agent(id=f"c{number}").user("Hi")).send()
        assert ("nothing_to_say" in agent.result) != ("holdout" in agent.result)
        names |= {agent.id} if "holdout" in agent.result else set()
    return names


async def test_a_tenth_is_held_out_and_it_is_the_same_tenth_everywhere(world):
    w = world(holdout=0.1)
    tenth = await held_out_among(w, 300)
    assert 15 <= len(tenth) <= 45  # Three standard deviations.
    assert await held_out_among(world(holdout=0.1), 300) == tenth
    assert (await comparison(w))["conversations"] == {"treated": 300 - len(tenth), "held_out": len(tenth)}


async def test_a_conversation_without_an_id_stays_in_its_group(world):
    w = world(holdout=0.5)
    for number in range(12):
        agent, has_block = w.agent().user(f"Task {number}"), set()
        for _ in range(3):
            await agent.step()
            has_block.add(w.block is not None)
        assert len(has_block) == 1


async def test_a_real_difference_is_measured_with_counts_and_intervals(world):
    w = world(holdout=0.5, prices={"*": {"input": 1, "output": 1}}, refresh="always")
    for number in range(90):
        agent = w.agent(id=f"c{number}").user(f"Task {number}. " * 100)
        await agent.send(Say(calls=[ToolUse("read", {})]))
        if w.block is None:  # This model gets stuck without a block.
            agent.results("Error: no such file")
            for _ in range(2):
                await agent.step("read", {}, "Error: no such file")
            await agent.send()
    found = await comparison(w)
    measures = found["measures"]
    assert found["enough_data"] and found["note"] is None
    assert measures["steps"]["held_out"] == {"mean": 4, "interval": [4, 4], "count": found["conversations"]["held_out"]}
    assert [measures[name]["difference"]["mean"] for name in ("steps", "failures")] == [-3, -3]
    for name in ("loops", "cost_usd", "hit_rate"):
        assert measures[name]["difference"]["interval"][1] < 0, name


def test_the_interval_of_a_difference_joins_both_groups_variances():
    def conversations(group, steps):
        return [holdout.measure([RequestStats(thread="t1", step=step, group=group)]) for step in steps]

    found = holdout.compare(conversations("treated", [1, 3] * 25) + conversations("held_out", [2, 6] * 25))
    # The sample variances are 50/49 and 200/49, so the standard error is the root of 5/49.
    assert found["measures"]["steps"]["difference"]["interval"] == pytest.approx([-2.6261, -1.3739], abs=1e-4)
    assert found["measures"]["hit_rate"] == {"treated": None, "held_out": None, "difference": None}


async def test_with_too_little_data_it_says_so_and_gives_no_difference(world):
    w = world(holdout=0.5)
    await held_out_among(w, 20)
    found = await comparison(w)
    assert not found["enough_data"] and "too little data" in found["note"]
    assert all(measure["difference"] is None for measure in found["measures"].values())


async def test_only_conversations_that_were_drawn_are_compared(world):
    w = world(holdout=0.5)
    await held_out_among(w, 4)
    w.now += 7200
    await w.agent(headers={"x-agentbar-mode": "append"}).user("Chose its mode").send()
    await w.agent(tools=()).user("Would get no block").send()
    assert sum((await comparison(w))["conversations"].values()) == 4
    assert sum((await comparison(w, since="1h"))["conversations"].values()) == 0


async def test_it_is_left_out_unless_configured_and_wanted(world):
    assert "holdout" not in await world().get("stats")
    assert "holdout" not in await world(holdout=0.1).get("stats", holdout="off")


async def test_in_observe_mode_nobody_counts_as_having_had_the_block(world):
    w = world(holdout=0.5, mode="observe")
    for _ in range(6):
        await w.agent().user("Hi").send()
    found = await comparison(w)
    assert found["conversations"] == {"treated": 0, "held_out": 0} and "observe" in found["note"]


async def test_a_small_group_is_read_whole_however_large_the_other(world, monkeypatch):
    monkeypatch.setattr(statistics, "_MAX_COMPARED", 20)
    w = world(holdout=0.1)
    held_out = await held_out_among(w, 100)
    counts = (await comparison(w))["conversations"]
    assert counts["held_out"] == len(held_out) > 3 and 10 <= counts["treated"] <= 20


BESIDE = {
    "nothing": {},
    "repair": {"repair": ["clock"]},
    "pruning": {"prune": "auto"},
    "guards": {"enforce": ["limits"], "tools": {"bash": {"limit": 1}}},
    "finish": {
        "enforce": ["flows", "finish"],
        "flows": {"job": {"always": True, "steps": [{"name": "run", "tool": "bash"}]}},
    },
}


async def work(w, agent, steps):
    """The model reads no block. It stops early unless it is sent back, and calls `bash` once too often."""
    for _ in range(steps):
        tick(w, agent)
        await agent.step(result=output(len(agent.history)))
    for says in (["Done.", calling("bash")], *[[calling("bash"), "I cannot."]] * 2):
        await agent.send(*says)
        agent.results(*["ok"] * len(agent.calls)) if got(agent) else agent.user("Go on")


@pytest.mark.parametrize("beside", BESIDE)
async def test_the_two_sides_get_the_same_prompts_but_for_the_block(world, beside):
    async def prompts(**settings):
        w = world(timestamps=True, **settings)
        await work(w, w.agent(id="c1").user("Go"), 12)
        texts = (each.text for seen in w.seen for each in seen.blocks if "<agent_status>" not in each.text)
        return [re.sub(r'"id":"\w+"', "", text) for text in texts]  # A stub's id follows from random call ids.

    settings = BESIDE[beside] | {"placement": "user"}
    held_out = await prompts(holdout=1, **settings)
    assert held_out == await prompts(**settings)
    assert (held_out == await prompts(holdout=1, placement="user")) == (beside == "nothing")


async def test_a_held_out_conversation_keeps_its_clock_and_is_told_nothing_else(world):
    w = world(holdout=1, repair=["clock"])
    await work(w, agent := w.agent(id="c1").user("Go"), 9)
    clock = agent.system.splitlines()[0]
    assert w.block == f"<agent_status>\nprompt: {clock}\n</agent_status>" and clock not in system_of(w.seen[-1])


@pytest.mark.parametrize(("beside", "under_way"), [("repair", 0), *((each, 20) for each in BESIDE)])
async def test_a_block_that_does_nothing_makes_no_difference(world, beside, under_way):
    w, chance = world(prices={"*": {"input": 1, "read": 0.1, "output": 1}}, **BESIDE[beside]), random.Random(1)
    answer, block = w.provider.answer, re.compile(rb"(\\n)*<agent_status>.*?</agent_status>")
    # A block that is billed does something, so this provider drops it unread.
    w.provider.answer = lambda path, headers, body: answer(path, headers, block.sub(b"", body))
    early = [w.agent(id=f"early{number}").user(f"Early {number}") for number in range(under_way)]
    for agent in early:
        for _ in range(4):
            await agent.step()
    w.reconfigure(holdout=0.5)
    for agent in early:
        await agent.step()
        await w.agent(id=agent.id, system="Another agent.").user("Help").send()
        assert "holdout" not in agent.result
    for number in range(80):
        await work(w, w.agent(id=f"c{number}").user(f"Task {number}"), chance.randint(0, 2))
    found = await comparison(w)
    assert sum(found["conversations"].values()) == 80
    for name, measure in found["measures"].items():
        low, high = measure["difference"]["interval"]
        assert low <= 0 <= high, name


async def test_a_new_thread_stays_on_its_conversations_side_when_the_share_changes(world):
    w = world(holdout=0.001)
    await w.agent(id="c1").user("Hi").step()
    w.reconfigure(holdout=1)
    await (helper := w.agent(id="c1", system="Another agent.").user("Help")).send()
    assert "holdout" not in helper.result
    assert (await comparison(w))["conversations"] == {"treated": 1, "held_out": 0}


async def test_results_outlast_the_holdout_and_take_in_nothing_that_came_after_it(world):
    w = world(holdout=0.5)
    agents = [w.agent(id=f"c{number}").user("Hi") for number in range(10)]
    for agent in agents:
        await agent.step()
    before = await comparison(w)
    for share in (0, 0.5):
        w.reconfigure(holdout=share)
        for agent in agents:
            await agent.step()
            assert "holdout" not in agent.result
        assert await comparison(w) == before
