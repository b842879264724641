"""Filters, and erasure by label."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest

from injectors import Injector
from proxy.admin.parameters import Cause
from tests.support.reports import ask, listed, loop, requests_by
from tests.support.stored import everything_in


async def test_filters_find_old_conversations_and_count_them_all(world, store):
    w = world(top=store, labels=["user", "app"])
    stuck = await loop(await ask(w, "user=42,app=shop", id="old/stuck"))
    for number in range(6):
        w.now += 3600
        await ask(w, f"user={number % 2},app=shop", id=f"run-{number}")
    assert (
        await listed(w, alert="open") == await listed(w, label="user:42") == await listed(w, q="d/s") == ["old/stuck"]
    )
    assert await listed(w, label=["app:shop", "user:1"], since="150m", q="un-") == ["run-5", "run-3"]
    assert await listed(w, since="30m") == ["run-5"] and await listed(w, label="user:4") == []
    page = await w.get("conversations", label="app:shop", limit=2, offset=4)
    assert ([row["id"] for row in page["conversations"]], page["total"], page["next_offset"]) == (
        ["run-1", "run-0"],
        7,
        6,
    )
    assert page["conversations"][0]["labels"] == {"user": "1", "app": "shop"}
    await stuck.step("read", {"path": "another"}, "fine")
    await stuck.send()
    assert (await stuck.state())["alerts"] == [] and await listed(w, alert="open") == []


@pytest.mark.parametrize(
    "query", ["alert=yes", "label=user", "label=usr:42", "since=soon", "cause=expird", "month=2027-13"]
)
async def test_a_bad_filter_is_named(world, query):
    response = await world(labels=["user"]).admin("GET", f"conversations?{query}")
    assert (response.status_code, response.json()["error"]["field"]) == (422, query.partition("=")[0])


async def test_erasing_a_user_leaves_no_trace_of_them_and_the_same_bill(world, store):
    w = world(top=store, labels=["user"], handoff="full")
    for name in ("first", "second"):
        await w.agent(id=name, user="ann-1985", tools=()).user("My diagnosis is private").send("Noted, privately.")
        w.now += 7200
    heir = w.agent(id="heir", user="bo", headers={"x-agentbar-parent": "first"}).user("Go on")
    await heir.send()
    before = await w.get("stats")
    assert "private" in w.block and "ann-1985" in await everything_in(w.runtime.store)

    response = await w.admin("DELETE", "conversations?label=user:ann-1985")
    assert (response.status_code, response.json()["erased"]) == (200, 2)
    assert await w.get("stats") == before and await requests_by(w, "label:user") == {"bo": 1, "(none)": 2}
    left = await everything_in(w.runtime.store)
    assert await listed(w) == ["heir"] and "private" not in left and "ann-1985" not in left
    assert (await w.admin("DELETE", "conversations?label=user:ann-1985")).json()["erased"] == 0


class Turns(Injector[int]):
    name = "turns"
    slice_type = int

    def observe(self, mine, event, view):
        return mine + 1

    def render(self, mine, view):
        return []

    def report(self, mine, view):
        return {"events": mine}


async def test_an_erasure_without_the_config_leaves_an_heirs_own_sections_whole(world, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "counting", SimpleNamespace(Turns=Turns))
    top = {"store": f"sqlite:///{tmp_path}/state.db"}
    w = world(top=top, sections=["handoff", "counting:Turns"])
    await ask(w, id="first")
    heir = await loop(w.agent(id="heir", headers={"x-agentbar-parent": "first"}).user("Go on"))
    before = (await heir.state())["events"]
    assert (await world(top=top).admin("DELETE", "conversations/first")).status_code == 204
    assert (await heir.state())["events"] == before > 4


async def test_an_erased_user_who_comes_back_starts_from_nothing(world):
    w = world(labels=["user"])
    await ask(w, "user=42")
    await w.admin("DELETE", "conversations?label=user:42")
    await ask(w, "user=42")
    assert await requests_by(w, "label:user") == {"42": 1, "(none)": 1}


@pytest.mark.parametrize(
    "query", ["", "label=", "label=user:", "label=usr:42", "label=user:42&since=1h", "label=user:42&label=user:7"]
)
async def test_an_erasure_that_is_not_clear_erases_nothing(world, query):
    w = world(labels=["user"])
    await ask(w, "user=42", id="c1")
    assert (await w.admin("DELETE", f"conversations?{query}")).status_code == 422
    assert await listed(w) == ["c1"]


async def test_a_label_stays_within_its_tenant(world, store):
    w = world(top=store | {"tenants": {"acme": {"admin_keys": ["acme-admin"]}, "zeta": {}}}, labels=["user"])
    for tenant in ("acme", "zeta"):
        await w.agent(id="c1", user="42").user("Hi").send(path=f"/t/{tenant}/v1/chat/completions")
    key = {"authorization": "Bearer acme-admin"}
    assert (await w.admin("DELETE", "conversations?label=user:42&tenant=zeta", key)).status_code == 403
    assert (await w.admin("DELETE", "conversations?label=user:42", key)).json() == {"tenant": "acme", "erased": 1}
    assert await listed(w, tenant="zeta", label="user:42") == ["c1"]
    assert await requests_by(w, "label:user", tenant="zeta") == {"42": 1}


async def test_until_keeps_those_whose_last_request_came_before_it(world, store):
    w = world(top=store, labels=["user"])
    for name in "abcd":
        w.now += 3600
        await ask(w, "user=42", id=name)
    for filters in ({}, {"label": "user:42"}):
        assert await listed(w, since="150m", until="30m", **filters) == ["c", "b"]
        page = await w.get("conversations", until="30m", limit=1, offset=1, **filters)
        assert ([row["id"] for row in page["conversations"]], page["total"], page["next_offset"]) == (["b"], 3, 2)
    assert (await w.admin("GET", "conversations?since=1h&until=2h")).status_code == 422


async def test_a_tenants_key_gets_the_names_of_its_own_labels(world):
    w = world(top={"tenants": {"acme": {"admin_keys": ["acme-admin"], "labels": ["app"]}, "zeta": {}}})
    key = {"authorization": "Bearer acme-admin"}
    assert (await w.admin("GET", "labels", key)).json() == {"tenant": "acme", "labels": ["app"]}
    assert (await w.admin("GET", "labels?tenant=zeta", key)).status_code == 403


def test_the_filter_and_the_dashboard_know_every_documented_cause():
    root = Path(__file__).parents[2]
    section = (root / "docs/cache.md").read_text().partition("## Causes of misses")[2].partition("\n## ")[0]
    meanings = (root / "proxy/admin/dashboard/meanings.js").read_text().partition("]);")[0]
    assert (
        set(get_args(Cause))
        == set(re.findall(r"^\| `(\w+)`", section, re.M))
        == set(re.findall(r'\["(\w+)"', meanings))
    )


async def test_a_month_keeps_those_with_a_request_in_it_and_a_search_minds_no_case(world, store):
    w = world(top=store | {"retention": "90d"})
    for names in (["Över-1", "goes-on", "Skips"], ["goes-on"], ["Skips"]):
        for name in names:
            await ask(w, id=name) if name.isascii() else await w.admin("PATCH", f"conversations/{name}", json={})
        w.now += 30 * 86400
    w.now -= 30 * 86400
    assert sorted(await listed(w, month="2027-01")) == ["Skips", "goes-on"]
    assert await listed(w, month="2027-02") == await listed(w, q="GOES-") == ["goes-on"]
    assert await listed(w, q="sKI") == ["Skips"] and await listed(w, prefix="sk") == []
    assert await listed(w, q="öVER") == ["Över-1"]


async def test_what_an_earlier_release_tagged_is_found_by_rule_and_month(world, tmp_path, monkeypatch):
    w = world(top={"store": f"sqlite:///{tmp_path}/state.db"})
    with monkeypatch.context() as earlier:
        earlier.setattr("proxy.ledger.tags.COMPLETE", "tagged")
        earlier.setattr("proxy.ledger.tags.of_outcome", lambda outcome: {})
        await loop(w.agent(id="old").user("Go"))
    await w.restart()
    assert await listed(w, rule="loops", month="2027-01") == ["old"]
