import asyncio
import json

import httpx
import pytest
from starlette.responses import StreamingResponse

from proxy.simulator.replies import Say
from state_store import Batch, Scope
from tests.guards.desk import A_DOLLAR_A_TOKEN, calling, got, outage, start
from tests.operations.rigs import PATIENT, write_config
from tests.support.agent import everywhere, streamed_and_not
from tests.support.servers import wait_for

FREE = {"any-model": {"input": 0, "output": 0}}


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
    agent = start(w := world(prices=FREE))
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


async def test_a_compaction_does_not_use_up_the_last_request(world):
    await (agent := start(w := world(budget={"steps": 1}), "responses")).step("email")
    assert (await agent.send(keep=False, path="/v1/responses/compact")).status_code == 200
    assert "tool_choice" not in w.seen[-1].body
    assert (await agent.send()).status_code == 200 and "sum up" in w.block
    assert (await agent.send(path="/v1/responses/compact")).status_code == 429


def codex(thread, parent=None):
    return {"thread-id": thread} | ({"x-codex-parent-thread-id": parent} if parent else {})


def opencode(session, parent=None):
    return {"x-session-id": session} | ({"x-parent-session-id": parent} if parent else {})


async def status_of(w, headers):
    return (await start(w, id=None, headers=headers).user(f"Request {len(w.seen)}").send("Ok")).status_code


@pytest.mark.parametrize("client", [codex, opencode])
async def test_sub_agents_with_ids_of_their_own_spend_the_first_agents_budget(world, client):
    w = world(budget={"usd": 3}, prices=A_DOLLAR_A_TOKEN)
    family = [("c1",), ("child", "c1"), ("grandchild", "child"), ("other", "c1"), ("last", "grandchild"), ("c1",)]
    assert [await status_of(w, client(*ids)) for ids in family] == [200, 200, 200, 429, 429, 200]
    assert await status_of(w, client("stranger")) == 200
    for name in ("c1", "grandchild"):
        assert (await w.get(f"conversations/{name}"))["spent"] == {"steps": 4, "usd": 4}


async def test_a_patch_covers_sub_agents_and_counts_what_they_spent_before(world):
    w = world(prices=A_DOLLAR_A_TOKEN)
    for ids in (("c1",), ("child", "c1"), ("child", "c1")):
        await status_of(w, codex(*ids))
    assert (await patch(w, {"usd": 3})).json()["spent"] == {"steps": 3, "usd": 3}
    assert [await status_of(w, codex("child", "c1")) for _ in range(2)] == [429, 429]


@pytest.mark.parametrize("budget", [{"usd": 3}, {"steps": 3}])
@pytest.mark.parametrize("damaged", [1, 3])
async def test_a_patch_counts_the_steps_whose_records_are_damaged(world, budget, damaged):
    w = world(prices=A_DOLLAR_A_TOKEN)
    for ids in (("c1",), ("child", "c1"), ("c1",)):
        await status_of(w, codex(*ids))
    scopes = Scope("default", "child"), Scope("default", "c1")
    outcomes = [(scope, each) for scope in scopes for each in (await w.runtime.store.scan(scope, "outcome/")).items()]
    for scope, (key, record) in outcomes[:damaged]:
        await w.runtime.store.write(scope, Batch(put={key: record[:-3]}))
    assert (await patch(w, budget)).json()["spent"]["steps"] == 3
    assert await status_of(w, codex("child", "c1")) == 429


async def test_the_request_to_sum_up_is_kept_for_the_parent(world):
    parent = start(w := world(budget={"steps": 2}))
    await parent.step("email")
    await (helper := start(w, system="You help.", headers={"x-claude-code-agent-id": "helper"})).step("phone")
    assert (await helper.send()).status_code == 429
    assert (await parent.send()).status_code == 200
    assert "sum up" in w.block


async def test_a_history_without_an_id_gets_no_new_budget_by_being_shortened(world):
    agent = start(w := world(budget={"steps": 3}), id=None)
    for number in range(3):
        await agent.step("email", result="long " * 50, call_id=f"call_9fK2mQ7xLp4Zt8Rw3Vb6Nc{number}")
    await agent.send("I stop here.")
    agent.history[2]["content"] = "[collapsed]"
    assert (await agent.user("Go on").send()).status_code == 429
    del agent.history[:5]
    assert (await agent.send()).status_code == 429
    assert (await start(w, id=None).send()).status_code == 200


@pytest.mark.parametrize("name", ["c1", None])
async def test_steps_during_an_outage_count(world, name):
    await (agent := start(w := world(budget={"steps": 6}), id=name)).step("email")
    with outage(w):
        for _ in range(3):
            await agent.step("email")
    for _ in range(2):
        await agent.step("email")
    await agent.send()
    assert "6 of 6 steps" in w.block and (await agent.user("More").send()).status_code == 429


async def test_dollars_hold_through_an_outage_and_are_written_afterwards(world):
    await status_of(w := world(budget={"usd": 2}, prices=A_DOLLAR_A_TOKEN), codex("c1"))
    with outage(w):
        assert [await status_of(w, codex(*ids)) for ids in [("child", "c1")] * 2 + [("c1",)]] == [200, 429, 200]
    await w.runtime.ledger_cache.catch_up()
    assert (await w.get("conversations/c1"))["spent"] == {"steps": 3, "usd": 3}


@pytest.mark.parametrize("options", [{"budget": {"usd": 5}}, {"budgets": [{"usd": 5, "period": "day"}]}])
async def test_under_a_budget_in_dollars_a_model_needs_a_price(world, options):
    response = await start(w := world(**options)).send()
    assert response.status_code == 400 and "'any-model'; add it under `prices`" in response.text and not w.seen
    assert (await start(w, model="gpt-5.1").send()).status_code == 200


def streaming(usage_follows):
    """An upstream whose reply costs a dollar, which it says only once the client has left."""

    async def events():
        finish = '"stop"' if usage_follows else "null"
        yield f'data: {{"choices": [{{"index": 0, "delta": {{"content": "Ok"}}, "finish_reason": {finish}}}]}}\n\n'
        await asyncio.sleep(0.2 if usage_follows else 60)
        yield 'data: {"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 100}}\n\ndata: [DONE]\n\n'

    return StreamingResponse(events(), media_type="text/event-stream")


@pytest.mark.parametrize(("usage_follows", "usd"), [(True, 1), (False, 0.1)], ids=["at its end", "half way"])
def test_a_client_that_leaves_a_stream_still_pays(serve, proxy_process, tmp_path, usage_follows, usd):
    prices = {"m": {"input": 1000, "output": 1000}}
    defaults = {"upstream": serve(streaming(usage_follows)), "budget": {"usd": 5}, "prices": prices}
    proxy = proxy_process("--config", write_config(tmp_path / "a.toml", PATIENT | {"defaults": defaults}))
    body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Go"}]}).ljust(400)
    url, headers = f"{proxy.url}/v1/chat/completions", {"x-conversation-id": "c1"}
    with httpx.stream("POST", url, content=body, headers=headers, timeout=60) as response:
        assert "Ok" in next(response.iter_lines())
    assert wait_for(lambda: proxy.get("/admin/conversations/c1").json()["spent"]["usd"]) == pytest.approx(usd)
