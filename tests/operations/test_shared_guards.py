"""Approvals, limits and budgets, over two replicas on a real Redis."""

import asyncio
import json
from collections import Counter

import httpx
import pytest

from proxy.simulator.replies import Say
from tests.guards.desk import A_DOLLAR_A_TOKEN, ASKING, REFUND, calling
from tests.monitoring.receivers import Receiver
from tests.operations.rigs import PATIENT, client_of, write_config
from tests.support.agent import Agent
from tests.support.provider import StrictProvider
from tests.support.servers import wait_for
from tests.support.world import ADMIN

AT_ONCE = 8


@pytest.fixture
def replicas(serve, proxy_process, redis_server, tmp_path):
    def start(model, **defaults):
        defaults["upstream"] = serve(StrictProvider(model))
        config = write_config(tmp_path / "a.toml", PATIENT | {"store": redis_server.url, "defaults": defaults})
        return [proxy_process("--config", config) for _ in range(2)]

    return start


async def ask(proxy, conversation, words):
    agent = Agent(None, "chat", id=conversation, system=words, tools=("refund",)).user(words)
    async with client_of(proxy.url) as http:
        return await http.post(agent.path, json=agent.body(), headers=agent.headers)


async def test_two_replicas_release_an_approved_call_once(replicas):
    def model(seen):
        return Say("I will wait.") if any(b.kind == "result" for b in seen.blocks) else calling(("refund", REFUND))

    both = replicas(model, **ASKING)
    for turn in range(6):
        replies = await asyncio.gather(*(ask(both[n % 2], "c1", f"Agent {n} in turn {turn}") for n in range(AT_ONCE)))
        assert sum("tool_calls" in reply.json()["choices"][0]["message"] for reply in replies) == min(turn, 1)
        (asked,) = both[turn % 2].get("/admin/approvals").json()["approvals"]
        url = f"{both[1 - turn % 2].url}/admin/approvals/{asked['id']}"
        httpx.post(url, json={"approved": True}, headers=ADMIN, timeout=60).raise_for_status()


async def test_two_replicas_release_each_of_many_limited_calls_once(replicas):
    def model(seen):
        refunds = (("refund", {"order": n}) for n in range(40))
        return Say("Done.") if any(b.kind == "result" for b in seen.blocks) else calling(*refunds)

    both = replicas(model, enforce=["limits"], tools={"refund": {"limit": 1, "per": "order"}})
    replies = await asyncio.gather(*(ask(both[n % 2], "c1", f"Agent {n}") for n in range(AT_ONCE)))
    calls = (call for reply in replies for call in reply.json()["choices"][0]["message"].get("tool_calls", ()))
    assert sorted(json.loads(call["function"]["arguments"])["order"] for call in calls) == list(range(40))


async def test_two_replicas_pass_a_monthly_budget_by_no_more_than_the_requests_under_way(replicas, serve):
    receiver = Receiver()
    hooks, budgets = [{"url": serve(receiver)}], [{"usd": 50, "period": "month"}]
    both = replicas(lambda seen: Say("Ok"), budgets=budgets, prices=A_DOLLAR_A_TOKEN, webhooks=hooks)

    async def client(number):
        return [(await ask(both[n % 2], f"c{number}-{n}", "Go")).status_code for n in range(number, number + 12)]

    statuses = Counter(status for each in await asyncio.gather(*map(client, range(AT_ONCE))) for status in each)
    assert statuses.keys() == {200, 429} and 50 <= statuses[200] < 50 + AT_ONCE
    assert [proxy.get("/admin/budgets").json()["budgets"][0]["spent_usd"] for proxy in both] == [statuses[200]] * 2
    wait_for(lambda: len(receiver.requests) >= 2)
    assert sorted(json.loads(body)["data"]["percent"] for body, _ in receiver.requests) == [80, 100]
