import asyncio

import pytest

from proxy.simulator.replies import Say
from tests.guards.desk import calling, got, start
from tests.support.agent import everywhere, streamed_and_not

A_DOLLAR_A_TOKEN = {"any-model": {"input": 0, "output": 1_000_000}}


async def patch(w, budget):
    return await w.admin("PATCH", "conversations/c1", json={"budget": budget})


@everywhere
@streamed_and_not
async def test_at_its_budget_a_conversation_sums_up_and_then_gets_429(world, dialect, stream):
    agent = start(w := world(budget={"steps": 2}), dialect, stream=stream)
    for _ in range(2):
        await agent.step("email")
    await agent.send(calling("email"))
    assert got(agent) == [] and "2 of 2 steps" in w.block and "sum up" in w.block and "budget" in agent.result
    response = await agent.user("More").send()
    assert (response.status_code, response.headers["x-should-retry"], len(w.seen)) == (429, "false", 3)
    assert "budget is used up" in response.text and (
        dialect == "messages" or "budget_exceeded" in response.text.lower()
    )


async def test_the_last_request_releases_no_call_whatever_the_model_does(world, insisting):
    await (agent := start(w := world(budget={"steps": 1}))).step("email")
    await agent.send(calling("email"))
    assert got(agent) == [] and len(w.seen) == 2 and "budget is used up" in str(agent.history[-1])


async def test_dollars_count_over_all_threads(world):
    w = world(budget={"usd": 15}, prices=A_DOLLAR_A_TOKEN)
    statuses = [
        (await start(w, system=f"Agent {n}").send("This reply is billed as 9 tokens.")).status_code for n in range(4)
    ]
    assert statuses == [200, 200, 200, 429] and "of $15" in w.block
    assert (await w.get("conversations/c1"))["spent"] == {"steps": 3, "usd": 27}


async def test_racing_requests_take_no_more_steps_than_there_are(world):
    w = world(budget={"steps": 5})
    responses = await asyncio.gather(*(start(w, system=f"Agent {n}").send() for n in range(20)))
    assert sum(response.is_success for response in responses) == 5 + 1


async def test_a_retry_after_a_failure_takes_no_step_even_as_the_last_request(world):
    agent = start(w := world(budget={"steps": 1}))
    await agent.send(Say("Busy", status=529))
    await agent.step("email")
    await agent.send(Say("Busy", status=529))
    assert (await agent.send(keep=False)).status_code == 200 and "sum up" in w.block
    assert (await agent.send()).status_code == 429


async def test_a_patch_sets_raises_and_lifts_a_budget_and_counts_what_came_before(world):
    agent = start(w := world())
    for _ in range(3):
        await agent.step("email")
    assert (await patch(w, {"steps": 2, "usd": 9})).json()["budget"] == {"steps": 2, "usd": 9}
    await agent.send()
    assert "3 of 2 steps" in w.block and (await agent.user("More").send()).status_code == 429
    assert (await patch(w, {"steps": 5})).json()["budget"] == {"steps": 5, "usd": 9}
    await agent.step("email")
    assert "budget: 4 of 5 steps used" in w.block
    assert (await patch(w, None)).json()["budget"] is None
    for _ in range(3):
        await agent.step("email")


@pytest.mark.parametrize("budget", [{"steps": 0}, {"steps": True}, {"usd": -1}, {"dollars": 1}, 5])
async def test_a_bad_budget_is_refused(world, budget):
    response = await patch(world(), budget)
    assert response.status_code == 422 and response.json()["error"]["field"].startswith("budget")


async def test_no_client_raises_its_own_budget(world):
    agent = start(world(budget={"steps": 1}), headers={"x-agentbar-facts": '{"budget": null}'})
    assert (await agent.send()).status_code == 400 and "only the admin API" in agent.response.text
