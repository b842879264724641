"""When a webhook is sent, and what it says."""

import asyncio
import json

import pytest
from standardwebhooks import Webhook

from proxy.cli import replaying
from tests.guards.desk import A_DOLLAR_A_TOKEN, ASKING, ONE_CALL, REFUND, calling, embed, start, waiting
from tests.monitoring.receivers import SECRET, URL, delivered
from tests.support.agent import everywhere, streamed_and_not

PRIVATE = "private words"


async def repeat(agent, times):
    for _ in range(times):
        await agent.step("read", {"path": PRIVATE}, PRIVATE)
    return agent


async def heard(route, *worlds):
    await delivered(*worlds)
    return [Webhook(SECRET).verify(call.request.content, dict(call.request.headers)) for call in route.calls]


async def steps_heard(route, *worlds):
    return [each["data"]["step"] for each in await heard(route, *worlds)]


@everywhere
async def test_an_alert_is_sent_as_it_opens_and_not_while_it_stands(hooked, oncall, dialect):
    agent = await repeat((w := hooked()).agent(dialect, id="c1", system=PRIVATE).user(PRIVATE), 7)
    (notice,) = await heard(oncall, w)
    subject = {"tenant": "default", "conversation": "c1", "thread": agent.thread, "step": 4}
    alert = {"kind": "repeat", "tool": "read", "count": 3, "rule": None}
    data = subject | {"model": "any-model", "mode": "replace"} | alert
    assert notice == {"type": "alert", "timestamp": "2027-01-15T08:00:00Z", "data": data}
    assert (await w.get("stats"))["alerts"]["repeat"] == 4


async def test_a_cycle_is_one_alert_whichever_of_its_tools_came_last(hooked, oncall):
    agent = (w := hooked()).agent().user("Go")
    for tool in ("read", "bash") * 6:
        await agent.step(tool, {})
    assert [each["data"]["kind"] for each in await heard(oncall, w)] == ["cycle"]


async def test_an_alert_that_has_closed_is_sent_when_it_opens_again(hooked, oncall):
    agent = await repeat((w := hooked()).agent().user("Go"), 4)
    await agent.step("bash")
    await repeat(agent, 4)
    assert await steps_heard(oncall, w) == [4, 9]


async def test_retries_and_branches_do_not_send_it_again(hooked, oncall):
    agent = await repeat((w := hooked()).agent(id="c1").user("Go"), 3)
    at_the_opening = agent.fork()
    await agent.send(keep=False)
    await agent.step("read", {"path": PRIVATE}, PRIVATE)
    branch = agent.fork()
    for _ in range(2):
        await agent.step("bash")
    await at_the_opening.send()
    await repeat(branch, 2)
    assert (await branch.state())["alerts"] and await steps_heard(oncall, w) == [4]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_nor_do_racing_replicas_or_a_new_process(hooked, oncall, store, tmp_path, request):
    url = request.getfixturevalue("redis_server").url if store == "redis" else f"sqlite:///{tmp_path}/state.db"
    worlds = [hooked(top={"store": url, "store_timeout": "60s"}) for _ in range(3)]
    agent = await repeat(worlds[0].agent(id="c1").user("Go"), 3)
    await asyncio.gather(*(agent.fork(world=w).send(keep=False) for w in worlds[:2] * 2))
    await repeat(agent.fork(world=worlds[2]), 3)
    assert await steps_heard(oncall, *worlds) == [4]


async def test_observing_sends_the_rule_that_would_have_refused(hooked, oncall):
    agent = start(w := hooked(mode="observe", **ONE_CALL))
    for tool in ("phone", "phone", "email", "email"):
        await agent.step(tool)
    alerts = [each["data"] for each in await heard(oncall, w)]
    assert [(each["tool"], each["rule"]) for each in alerts if each["kind"] == "violation"] == [("phone", "limits")]


@everywhere
@pytest.mark.parametrize("goes_on", [False, True])
async def test_a_violation_is_sent_once_as_its_reply_ends(hooked, oncall, dialect, goes_on):
    w = hooked(rules=[{"name": "no-calls", "on": "phone", "dry_run": True}])
    await (agent := start(w, dialect)).step("email")
    await agent.send(calling("phone", "phone"), keep=False)
    await agent.send(calling("phone", "phone"))
    if goes_on:
        await agent.results("rang", "rang").step("phone")
        await agent.send()
    (notice,) = await heard(oncall, w)
    assert {"kind": "violation", "rule": "no-calls", "tool": "phone", "count": 2, "step": 2}.items() <= notice[
        "data"
    ].items()


async def test_a_stop_that_breaks_a_rule_on_trial_is_sent(hooked, oncall):
    w = hooked(rules=[{"name": "tests-first", "on": "Stop", "require": "checks.green", "dry_run": True}])
    await start(w).send("Done.")
    assert [(each["data"]["tool"], each["data"]["rule"]) for each in await heard(oncall, w)] == [
        ("Stop", "tests-first")
    ]


async def test_embeddings_that_use_up_a_tenants_budget_send_its_webhooks(hooked, oncall, monkeypatch):
    w = hooked(budgets=[{"usd": 2, "period": "day"}], prices={"*": {"input": 1_000_000, "output": 0}})
    assert (await embed(w, monkeypatch, {"usage": {"prompt_tokens": 2}})).is_success
    assert sorted(each["data"]["percent"] for each in await heard(oncall, w)) == [80, 100]


@everywhere
@streamed_and_not
async def test_a_reply_s_refused_calls_are_one_webhook(hooked, oncall, dialect, stream):
    w = hooked(webhooks=[{"url": URL, "secret": SECRET, "events": ["refused"]}], **ONE_CALL)
    await (agent := start(w, dialect, stream=stream)).step("phone")
    await agent.send(calling(("phone", {"to": PRIVATE}), "phone"), "I cannot.")
    await agent.user("Fine").send()
    (notice,) = await heard(oncall, w)
    expected = {"conversation": "c1", "step": 2, "count": 2, "rules": ["limits"], "tools": ["phone"]}
    assert notice["type"] == "refused" and expected.items() <= notice["data"].items()
    assert PRIVATE not in str(notice)


async def test_a_budget_is_sent_once_each_time_that_it_is_used_up(hooked, oncall):
    agent = start(w := hooked(budget={"steps": 2}))
    assert [(await agent.user("More").send()).status_code for _ in range(5)] == [200, 200, 200, 429, 429]
    (notice,) = await heard(oncall, w)
    expected = {"step": 3, "budget": {"steps": 2, "usd": None}, "spent": {"steps": 2, "usd": 0}}
    assert notice["type"] == "budget" and expected.items() <= notice["data"].items()
    await w.admin("PATCH", "conversations/c1", json={"budget": {"steps": 4}})
    assert [(await agent.user("More").send()).status_code for _ in range(3)] == [200, 200, 429]
    assert [each["data"]["spent"]["steps"] for each in await heard(oncall, w)] == [2, 4]


def test_a_replay_sends_none(oncall, tmp_path, capsys):
    messages = [{"role": "user", "content": "Go"}]
    for number in range(6):
        call = {"id": f"c{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "ok"},
        ]
    (config := tmp_path / "agentbar.toml").write_text(f'defaults.webhooks = [{{ url = "{URL}" }}]')
    (file := tmp_path / "run.json").write_text(json.dumps({"messages": messages}))
    replaying.replay([file], None, (None, None), config, None, True, all_ways=False)
    assert '"repeat"' in capsys.readouterr().out and not oncall.called


async def test_a_periods_budget_is_announced_once_at_80_percent_and_once_at_100(hooked, oncall):
    w = hooked(budgets=[{"usd": 5, "period": "day", "per": "user"}], prices=A_DOLLAR_A_TOKEN)
    for _ in range(2):
        await asyncio.gather(*(start(w, id=f"c{n}", user="ann").send("Ok") for n in range(8)))
    notices = sorted((each["data"] for each in await heard(oncall, w)), key=lambda data: data["percent"])
    assert [(each["percent"], each["spent"]["usd"], each["value"]) for each in notices] == [
        (80, 4, "ann"),
        (100, 5, "ann"),
    ]
    assert notices[0]["budget"] == {"usd": 5, "period": "day", "per": "user"}


async def test_a_call_that_waits_is_announced_once_and_without_its_arguments(hooked, oncall):
    agent = start(w := hooked(webhooks=[{"url": URL, "secret": SECRET, "events": ["approval"]}], **ASKING))
    for _ in range(2):
        await agent.user("Well?").send(calling(("refund", REFUND | {"note": PRIVATE})), "I will wait.")
    (notice,), (asked,) = await heard(oncall, w), await waiting(w)
    expected = {"id": asked["id"], "conversation": "c1", "rule": "large", "tool": "refund"}
    assert notice["type"] == "approval" and notice["data"] | expected == notice["data"] and PRIVATE not in str(notice)
