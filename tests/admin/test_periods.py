"""Periods with an end, and totals that outlive conversations."""

import pytest

from tests.support.reports import ask, listed, requests_by
from tests.support.world import START

DAY = 86400


@pytest.mark.parametrize(
    ("since", "until", "requests"),
    [
        ("", "2027-01-15T08:00:00Z", 0),
        ("", "2027-01-15T08:00:01Z", 1),
        ("2027-01-15T08:30:00Z", "2027-01-15T08:59:00Z", 1),
        ("2027-01-15T08:01:00Z", "2027-01-15T10:00:00+01:00", 2),
        ("2027-01-15", "2027-01-16", 4),
        ("2027-01-16", "2027-02-01", 1),
        ("20270115", "20270116", 4),
        ("48h", "1h", 4),
    ],
)
async def test_a_period_is_exact_to_the_minute_however_it_is_grouped(world, store, since, until, requests):
    w = world(top=store, labels=["user"])
    for minutes in (0, 30, 59, 60, 24 * 60 + 45):
        w.now = START + minutes * 60
        await ask(w, "user=42")
    for by in ("minute", "hour", "day", "model", "conversation", "label:user"):
        groups = await requests_by(w, by, since=since, until=until)
        assert sum(groups.values()) == requests and "(none)" not in groups, by


@pytest.mark.parametrize("query", ["until=whenever", "since=1h&until=2h", "format=xlsx", "by=label:", "by=label:a/b"])
async def test_a_bad_parameter_is_named(world, query):
    response = await world().admin("GET", f"stats?{query}")
    assert (response.status_code, response.json()["error"]["field"]) == (422, query.split("&")[-1].partition("=")[0])


@pytest.mark.parametrize(("top", "days"), [({}, 400), ({"stats_retention": "90d"}, 90)])
async def test_totals_outlive_conversations_until_stats_retention(world, store, top, days):
    w = world(top=store | {"retention": "1d"} | top, labels=["user"])
    await ask(w, "user=42")
    await w.get("stats")
    for passed, expected in ((days - 1, {"42": 1}), (days + 1, {})):
        w.now = START + passed * DAY
        await w.runtime.store.maintain()
        assert await listed(w) == []
        assert await requests_by(w, "label:user", since="2027-01-01", until="2027-02-01") == expected


@pytest.mark.parametrize("since", ["2026", "202612", "20261301", "202612011200", "1800000000000"])
async def test_digits_that_are_neither_a_day_nor_seconds_are_refused(world, since):
    response = await world().admin("GET", "stats", params={"since": since})
    assert (response.status_code, response.json()["error"]["field"]) == (422, "since")


async def test_once_the_minutes_are_gone_an_hour_counts_in_one_period_alone(world):
    w = world()
    w.now += 2700
    await ask(w)
    await w.get("stats")
    w.now += 60 * DAY
    edge = "2027-01-15T08:30:00Z"
    assert [(await w.get("stats", **{name: edge}))["requests"] for name in ("until", "since")] == [1, 0]
    assert await requests_by(w, "minute", since="2027-01-01") == {"2027-01-15T08:00:00Z": 1}


async def test_replicas_add_up_by_label(world, tmp_path):
    replicas = [world(top={"store": f"sqlite:///{tmp_path}/state.db"}, labels=["user"]) for _ in range(2)]
    for w in replicas * 2:
        await ask(w, "user=42")
        await w.runtime.stats.flush()
    assert await requests_by(replicas[0], "label:user") == {"42": 4}
