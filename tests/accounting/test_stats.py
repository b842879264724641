"""Periods, groupings, tenants, and totals that outlast a process or an outage."""

import pytest

from state_store import StoreError
from tests.support.world import START

TENANTS = {"tenants": {"acme": {"admin_keys": ["acme-admin"]}, "zeta": {}}}


def requests_by_key(stats):
    return {group["key"]: group["requests"] for group in stats["groups"]}


async def ask(w, tenant=None, **options):
    await w.agent(**options).user("Hi").send(path=tenant and f"/t/{tenant}/v1/chat/completions")


@pytest.mark.parametrize(
    ("since", "requests"),
    [
        ("", 5),
        ("1m", 1),
        ("24h", 3),
        ("2027-01-15", 5),
        ("2027-01-15T08:00:59Z", 5),
        ("2027-01-15T08:30:00Z", 4),
        ("2027-01-15T09:31:00+01:00", 3),
        (str(int(START) + 1800), 4),
        ("2030-01-01", 0),
    ],
)
async def test_since_is_exact_to_the_minute_however_it_is_grouped(world, since, requests):
    w = world()
    for minutes in (0, 30, 59, 60, 24 * 60 + 45):
        w.now = START + minutes * 60
        await ask(w)
    for by in ("minute", "hour", "day", "conversation"):
        stats = await w.get("stats", since=since, by=by)
        assert stats["requests"] == requests, by
        assert by == "conversation" or sum(requests_by_key(stats).values()) == requests


async def test_groups(world):
    w = world()
    await ask(w, model="gpt-4o", id="c1")
    w.now += 3660
    await ask(w, model="deepseek-chat", id="c2")
    await ask(w, model="deepseek-chat", id="c2")
    expected = {
        "model": {"deepseek-chat": 2, "gpt-4o": 1},
        "mode": {"append": 2, "replace": 1},
        "conversation": {"c1": 1, "c2": 2},
        "minute": {"2027-01-15T08:00:00Z": 1, "2027-01-15T09:01:00Z": 2},
        "hour": {"2027-01-15T08:00:00Z": 1, "2027-01-15T09:00:00Z": 2},
        "day": {"2027-01-15T00:00:00Z": 3},
    }
    assert {by: requests_by_key(await w.get("stats", by=by)) for by in expected} == expected


async def test_the_blocks_tokens_are_estimated_and_unknown_by_conversation(world):
    w = world(refresh="always")
    await ask(w)
    stats = await w.get("stats", by="conversation")
    assert stats["block_tokens_estimate"] == pytest.approx(len(w.block) / 4, abs=1)
    assert stats["groups"][0]["block_tokens_estimate"] is None


@pytest.mark.parametrize("field", ["since", "by", "holdout"])
@pytest.mark.parametrize("value", ["whenever", "-1h", "nan"])
async def test_a_bad_parameter_is_named(world, field, value):
    response = await world().admin("GET", "stats", params={field: value})
    assert (response.status_code, response.json()["error"]["field"]) == (422, field)


async def test_no_figure_crosses_tenants(world):
    w = world(top=TENANTS)
    for tenant in ("acme", "zeta", "zeta"):
        await ask(w, tenant, id="same-id")
    assert requests_by_key(await w.get("stats", by="tenant")) == {"acme": 1, "zeta": 2}
    assert (await w.get("stats", tenant="zeta"))["requests"] == 2
    groups = (await w.get("stats", by="conversation"))["groups"]
    assert [(group["tenant"], group["requests"]) for group in groups] == [("acme", 1), ("zeta", 2)]

    key = {"authorization": "Bearer acme-admin"}
    own = (await w.admin("GET", "stats?by=tenant", key)).json()
    assert (own["requests"], requests_by_key(own)) == (1, {"acme": 1})
    assert (await w.admin("GET", "stats?tenant=zeta", key)).status_code == 403


async def test_totals_outlast_a_restart_and_a_clock_that_goes_back(world, tmp_path):
    w = world(top={"store": f"sqlite:///{tmp_path}/state.db"})
    for number, change in enumerate((0, 7200, -7200), 1):
        w.now += change
        await ask(w)
        assert (await w.get("stats"))["requests"] == number
    await ask(w)
    await w.restart()
    await ask(w)
    assert (await w.get("stats"))["cache"]["input_tokens"] == sum(seen.tokens.input for seen in w.seen)


@pytest.mark.parametrize("lands", [False, True])
async def test_a_write_that_fails_is_made_again_and_counts_once(world, monkeypatch, lands):
    w = world()
    await ask(w)
    write = w.runtime.store.write

    async def failing(*arguments):
        if lands:
            await write(*arguments)
        raise StoreError("no answer")

    with monkeypatch.context() as patch:
        patch.setattr(w.runtime.store, "write", failing)
        assert (await w.admin("GET", "stats")).status_code == 503
    w.now += 7200
    await ask(w)
    assert [(await w.get("stats", by=by))["requests"] for by in ("minute", "hour")] == [2, 2]
