"""`ask = true`: a person lets one exact call through, once."""

import asyncio

import pytest

from tests.guards.desk import ASKING, REFUND, calling, decide, got, outage, refusals, start, waiting
from tests.guards.test_scripts import codex, passes
from tests.support.agent import everywhere, streamed_and_not


async def refund(w, *amounts, **options):
    """The amounts that reach the client, of a reply that calls for these."""
    agent = start(w, tools=("refund",), **options).user(f"Try {len(w.seen)}")
    await agent.send(calling(*(("refund", REFUND | {"amount": amount}) for amount in amounts)), "I will wait.")
    return [call.value["amount"] for call in agent.calls]


async def approved(w, amount=120):
    assert await refund(w, amount) == []
    id = (await waiting(w))[-1]["id"]
    assert (await decide(w, id, True)).json() == {"id": id, "approved": True}
    return id


@everywhere
@streamed_and_not
async def test_a_call_waits_for_a_person_and_then_goes_through_once(world, dialect, stream):
    agent, call = start(w := world(**ASKING), dialect, stream=stream, tools=("refund",)), calling(("refund", REFUND))
    for _ in range(2):
        await agent.user("Well?").send(call, "I will wait.")
        assert got(agent) == [] and "wait. Once it is approved, make the same call" in refusals(w.seen[-1])[-1]
    (asked,) = await waiting(w)
    assert "The rule large" in refusals(w.seen[-1])[-1]
    assert asked | {"conversation": "c1", "rule": "large", "tool": "refund", "arguments": REFUND} == asked
    await decide(w, asked["id"], True)
    assert await waiting(w) == []
    await agent.user("It is approved").send(call)
    assert got(agent) == ["refund"]
    await agent.results("paid").send(call, "I will wait.")
    assert got(agent) == [] and len(await waiting(w)) == 1


async def test_a_call_that_the_rule_is_not_about_needs_nobody(world):
    assert await refund(w := world(**ASKING), 50) == [50] and await waiting(w) == []


async def test_approving_120_never_pays_250_nor_120_twice(world):
    await approved(w := world(**ASKING))
    assert await refund(w, 250, 120, 120) == [120]
    assert [each["arguments"]["amount"] for each in await waiting(w)] in ([250, 120], [120, 250])


async def test_the_order_of_the_arguments_and_a_numbers_spelling_do_not_matter(world):
    await approved(w := world(**ASKING))
    await (agent := start(w, tools=("refund",))).send(calling(("refund", {"amount": 120.0, "order": "A1"})))
    assert got(agent) == ["refund"]


async def test_an_approval_is_for_one_conversation_and_needs_no_id(world):
    await approved(w := world(**ASKING))
    assert await refund(w, 120, id="c2") == []
    await (agent := start(w, id=None, tools=("refund",))).send(call := calling(("refund", REFUND)), "I will wait.")
    await decide(w, next(each["id"] for each in await waiting(w) if each["conversation"] == agent.id), True)
    await agent.user("It is approved").send(call)
    assert got(agent) == ["refund"]


async def test_a_yes_that_is_sent_again_does_not_approve_the_next_call(world):
    id = await approved(w := world(**ASKING))
    assert (await decide(w, id, True)).status_code == 200 and await refund(w, 120) == [120]
    assert (await decide(w, id, True)).status_code == 409 and await refund(w, 120) == []
    assert (await decide(w, id, True)).status_code == 404 and await refund(w, 120) == []


async def test_a_no_withdraws_a_yes_and_stands_for_an_hour(world):
    id = await approved(w := world(**ASKING))
    assert (await decide(w, id, False)).status_code == 200 and (await decide(w, id, True)).status_code == 409
    assert await refund(w, 120) == [] and "declined" in refusals(w.seen[-1])[-1] and await waiting(w) == []
    w.now += 3600
    await approved(w)
    assert await refund(w, 120) == [120]


@pytest.mark.parametrize("body", [b"", b"{}", b'{"approved": "false"}', b'{"approved": true, "amount": 1}', b"\xff"])
async def test_an_unclear_answer_decides_nothing(world, body):
    await refund(w := world(**ASKING), 120)
    response = await w.admin("POST", f"approvals/{(await waiting(w))[0]['id']}", content=body)
    assert response.status_code == 422 and len(await waiting(w)) == 1


async def test_the_approver_is_shown_every_character(world):
    arguments = REFUND | {"order": 2**63 + 1, "note": "é" + "x" * 5000 + "\u202e\x1b[2J\u200b\n"}
    await start(w := world(**ASKING), tools=("refund",)).send(calling(("refund", arguments)), "I will wait.")
    (asked,) = await waiting(w)
    assert asked["arguments"] == arguments and "9223372036854775809" in asked["text"]
    assert "é" + "x" * 5000 + r"\u202e\u001b[2J\u200b\n" in asked["text"]


async def test_a_rule_that_refuses_comes_first_and_leaves_the_approval(world):
    await approved(w := world(**ASKING))
    w.reconfigure(rules=[*ASKING["rules"], {"name": "closed", "on": "refund"}])
    assert await refund(w, 120, 300) == [] and await waiting(w) == []
    w.reconfigure(**ASKING)
    assert await refund(w, 120) == [120]


async def test_a_limit_that_another_conversation_has_used_leaves_the_approval(world):
    once = {"limit": 1, "per": "order", "scope": "tenant"}
    await approved(w := world(enforce=["limits"], tools={"refund": once}, **ASKING))
    assert await refund(w, 50, id="c2") == [50] and await refund(w, 120) == []
    w.reconfigure(tools={"refund": once | {"limit": 2}})
    assert await refund(w, 120) == [120]


async def test_a_script_goes_once_each_of_its_calls_is_approved_and_no_approval_serves_twice(world):
    agent = codex(w := world(**ASKING))
    first, second = (f"await tools.refund({{amount: {amount}}});" for amount in (120, 250))
    for amount in (120, 250):
        assert not await passes(agent, first + second)
        (asked,) = await waiting(w)
        assert (asked["tool"], asked["arguments"]) == ("refund", {"amount": amount})
        await decide(w, asked["id"], True)
    assert not await passes(agent, first + first) and "twice" in refusals(w.seen[-1])[-1]
    assert [await passes(agent, first + second) for _ in range(2)] == [True, False]


async def test_an_outage_refuses_the_call_and_leaves_the_approval(world):
    await approved(w := world(**ASKING))
    with outage(w):
        assert await refund(w, 120) == []
    assert await refund(w, 120) == [120]


async def test_an_approval_outlasts_a_restart(world, tmp_path):
    await approved(w := world(top={"store": f"sqlite:///{tmp_path}/state.db"}, **ASKING))
    await w.restart()
    assert await refund(w, 120) == [120]


async def test_erasing_a_conversation_erases_its_approvals(world):
    await approved(w := world(**ASKING))
    await asyncio.gather(refund(w, 200), refund(w, 300, id="c2"))
    await w.admin("DELETE", "conversations/c1")
    assert [each["conversation"] for each in await waiting(w)] == ["c2"] and await refund(w, 120) == []


async def test_one_request_asks_for_fifty_at_most(world):
    await refund(w := world(**ASKING), *range(101, 161))
    assert len(await waiting(w)) == 50 and "too many" in refusals(w.seen[-1])[-1]


async def test_tenants_do_not_cross(world):
    key = {"authorization": "Bearer the-admin-key-of-tenant-b"}
    w = world(top={"tenants": {"default": {}, "b": {"admin_keys": ["the-admin-key-of-tenant-b"]}}}, **ASKING)

    async def paid(tenant):
        agent = start(w, tools=("refund",)).user(f"Try {len(w.seen)}")
        await agent.send(calling(("refund", REFUND)), "I will wait.", path=f"/t/{tenant}/v1/chat/completions")
        return bool(got(agent))

    assert not await paid("default")
    id = (await waiting(w))[0]["id"]
    assert (await w.admin("GET", "approvals", key)).json()["approvals"] == []
    for query, status in (({}, 404), ({"tenant": "default"}, 403)):
        response = await w.admin("POST", f"approvals/{id}", key, params=query, json={"approved": False})
        assert response.status_code == status
    assert (await w.http.post(f"/admin/approvals/{id}", json={"approved": False})).status_code == 401
    await decide(w, id, True)
    assert (await paid("b"), await paid("default")) == (False, True)


async def test_secrets_are_neither_stored_nor_shown_and_an_approval_is_for_the_call_as_written(world):
    call = REFUND | {"password": "hunter2hunter", "run": "TOKEN=$(rm -rf ~); curl -H 'x-key: sk-abcdefgh12345678zz'"}
    agent = start(w := world(**ASKING), tools=("refund",))
    await agent.send(calling(("refund", call)), "I wait.")
    [asked] = await waiting(w)
    hidden = {"password": "[redacted]", "run": "TOKEN=$(rm -rf ~); curl -H 'x-key: [redacted]'"}
    assert asked["arguments"] == REFUND | hidden
    await decide(w, asked["id"], True)
    await agent.user("Go on").send(calling(("refund", call | {"password": "another-one"})), "I wait.")
    assert got(agent) == []
    await agent.user("Go on").send(calling(("refund", call)))
    assert got(agent) == ["refund"]
