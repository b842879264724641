"""`budgets`: a tenant's dollars for a day, a week or a month. Each reply here costs one."""

import asyncio

import pytest
from pydantic import ValidationError

from tests.guards.desk import A_DOLLAR_A_TOKEN, embed, outage, start
from tests.support.agent import everywhere, streamed_and_not

HOUR, DAY = 3600, 86400


def budgeted(world, *budgets, **options):
    return world(budgets=list(budgets), prices=A_DOLLAR_A_TOKEN, **options)


async def statuses(w, count, user=None, **options):
    """Of requests that each begin a conversation."""
    headers = {"x-agentbar-labels": f"user={user}"} if user else {}
    agents = (start(w, id=f"c{len(w.seen)}", headers=headers, **options) for _ in range(count))
    return [(await agent.send("Ok")).status_code for agent in agents]


@everywhere
@streamed_and_not
async def test_past_a_budget_no_request_is_sent(world, dialect, stream):
    w = budgeted(world, {"usd": 2, "period": "month"})
    assert await statuses(w, 2, dialect=dialect, stream=stream) == [200, 200]
    response = await start(w, dialect, stream=stream).send()
    assert (response.status_code, response.headers["x-should-retry"], len(w.seen)) == (429, "false", 2)
    assert "$2 a month is used up; it starts again at 2027-02-01T00:00:00+00:00" in response.text
    assert dialect == "messages" or "budget_exceeded" in response.text.lower()


# The clock starts on Friday 15 January at 08:00 UTC, which is 17:00 in Tokyo and midnight in Los Angeles.
@pytest.mark.parametrize(
    ("period", "zone", "seconds_left"),
    [
        ("day", "UTC", 16 * HOUR),
        ("day", "Asia/Tokyo", 7 * HOUR),
        ("week", "Asia/Tokyo", 2 * DAY + 7 * HOUR),
        ("month", "America/Los_Angeles", 17 * DAY),
    ],
)
async def test_a_period_ends_at_the_tenants_midnight(world, period, zone, seconds_left):
    w = budgeted(world, {"usd": 1, "period": period}, timezone=zone)
    assert await statuses(w, 1) == [200]
    w.now += seconds_left - 1
    assert await statuses(w, 1) == [429]
    w.now += 1
    assert await statuses(w, 2) == [200, 429]


async def test_each_user_has_a_budget_and_those_without_the_label_share_one(world):
    w = budgeted(world, {"usd": 7, "period": "month"}, {"usd": 2, "period": "day", "per": "user"})
    for user in ("ann", "bo", None):
        assert await statuses(w, 3, user) == [200, 200, 429]
    assert (await start(w, user="ann").send()).status_code == 429  # The body's own field.
    assert await statuses(w, 2, "cy") == [200, 429]
    month, day = (await w.get("budgets", limit=3))["budgets"]
    assert (month["spent_usd"], month["since"], month["values"]) == (7, "2027-01-01T00:00:00+00:00", [])
    assert {each["value"]: each["spent_usd"] for each in day["values"]} == {"ann": 2, "bo": 2, "(none)": 2}
    assert day["values_total"] == 4


async def test_an_erasure_takes_the_name_and_leaves_the_amount(world):
    w = budgeted(world, {"usd": 1, "period": "day", "per": "user"})
    await statuses(w, 1, "ann")
    assert (await w.admin("DELETE", "conversations", params={"label": "user:ann"})).json()["erased"] == 1
    assert await statuses(w, 1, "ann") == [429]
    assert (await w.get("budgets"))["budgets"][0]["values"] == [{"value": None, "spent_usd": 1}]


async def test_a_short_retention_and_a_restart_refill_nothing(world, tmp_path):
    top = {"store": f"sqlite:///{tmp_path}/state.db", "retention": "1h", "stats_retention": "1h"}
    await statuses(w := budgeted(world, {"usd": 1, "period": "month"}, top=top), 1)
    w.now += 16 * DAY
    await w.runtime.store.maintain()
    await w.restart()
    assert (await w.get("conversations"))["total"] == 0 and await statuses(w, 1) == [429]


async def test_a_budget_that_is_raised_keeps_what_was_used(world):
    await statuses(w := budgeted(world, {"usd": 1, "period": "day"}), 2)
    w.reconfigure(budgets=[{"usd": 2, "period": "day"}])
    assert await statuses(w, 2) == [200, 429]


@pytest.mark.parametrize("failing", [("write",), ("write", "get", "find", "scan")], ids=["full", "down"])
async def test_it_holds_through_an_outage_and_is_charged_afterwards(world, failing):
    await statuses(w := budgeted(world, {"usd": 3, "period": "day"}), 1)
    with outage(w, failing):
        assert await statuses(w, 3) == [200, 200, 429]
    await w.runtime.ledger_cache.catch_up()
    assert (await w.get("budgets"))["budgets"][0]["spent_usd"] == 3


async def test_requests_that_end_together_are_all_charged(world):
    w = budgeted(world, {"usd": 100, "period": "day"})
    await asyncio.gather(*(start(w, id=f"c{n}").send("Ok") for n in range(40)))
    assert (await w.get("budgets"))["budgets"][0]["spent_usd"] == 40


async def test_tenants_have_their_own(world):
    w = budgeted(world, {"usd": 1, "period": "day"}, top={"tenants": {"a": {}, "b": {}}})
    responses = [await start(w).send("Ok", path=f"/t/{name}/v1/chat/completions") for name in "aab"]
    assert [response.status_code for response in responses] == [200, 429, 200]


async def test_a_tenant_that_only_observes_is_counted_and_not_refused(world):
    w = budgeted(world, {"usd": 1, "period": "day"}, mode="observe")
    assert await statuses(w, 2) == [200, 200] and (await w.get("budgets"))["budgets"][0]["spent_usd"] == 2


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
async def test_a_request_that_could_not_be_charged_is_refused(world, path):
    response = await (w := budgeted(world, {"usd": 1, "period": "day"})).http.post(path, content=b'{"model": "m", ')
    assert response.status_code == 400 and "cannot_guard" in response.text and not w.seen


@pytest.mark.parametrize("wrong", [{"usd": 0}, {"usd": "inf"}, {"usd": True}, {"period": "year"}, {"per": "A b"}])
def test_a_bad_budget_does_not_load(world, wrong):
    with pytest.raises(ValidationError, match=f"budgets.0.{next(iter(wrong))}"):
        budgeted(world, {"usd": 1, "period": "day"} | wrong)


@pytest.mark.parametrize("reply", [{"usage": {"prompt_tokens": 1, "total_tokens": 1}}, {"data": []}])
async def test_embeddings_are_charged_to_their_label_and_refused_past_it(world, monkeypatch, reply):
    prices = {"m": {"input": 1_000_000, "output": 0}, "any-model": {"input": 0, "output": 0}}
    w = world(budgets=[{"usd": 1, "period": "day", "per": "user"}], labels=["user"], prices=prices)
    answers = [await embed(w, monkeypatch, reply, **{"x-agentbar-labels": f"user={user}"}) for user in "aab"]
    assert [each.status_code for each in answers] == [200, 429, 200]
    assert await statuses(w, 1, "a") + await statuses(w, 1, "c") == [429, 200]
    assert (await embed(w, monkeypatch, reply, "unheard-of")).json()["error"]["code"] == "no_price"
