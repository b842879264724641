"""Losses, the blocks' cost, savings and refusals: priced, summed and shown."""

import logging

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from proxy.cli import tables
from proxy.exchange import settlement
from proxy.ledger.records import Miss
from tests.accounting.upstream import report_usage
from tests.accounting.usage_shapes import claude
from tests.support.reports import PRICES, ask, loop
from tests.support.world import ADMIN, blocks_in

CLOCK, LINES = 'repair = ["clock"]', 'volatile_lines = ["^Queue:"]'


@pytest.fixture
def finding(monkeypatch):
    """Sets what is found of the next requests, so that only the pricing and the sums are under test."""
    found, write = {}, settlement._priced

    async def explain(*_):
        return found.get("miss")

    monkeypatch.setattr(settlement, "explain_miss", explain)
    monkeypatch.setattr(settlement, "_priced", lambda *given: replace(write(*given), **found))
    return found


async def metrics(w):
    families = text_string_to_metric_families((await w.http.get("/metrics", headers=ADMIN)).text)
    samples = (sample for family in families for sample in family.samples)
    return {(each.name, *(v for k, v in sorted(each.labels.items()) if k != "tenant")): each.value for each in samples}


async def test_a_loss_costs_what_was_paid_less_what_a_read_would_have(world, finding, capsys):
    w = world(prices=PRICES)
    for name, usage, miss in (
        ("written", claude(0, 0, 10_000, 5), Miss("system_changed", tokens=9000, cure=CLOCK)),
        ("plain", claude(10_000, 0, 0, 5), Miss("system_changed", tokens=1000, cure=LINES)),
        ("idle", claude(10_000, 0, 0, 5), Miss("expired", tokens=500)),
        ("new", claude(10_000, 0, 0, 5), Miss("first_request")),
    ):
        report_usage(w, {"usage": usage})
        finding["miss"] = miss
        await ask(w, dialect="messages", id=name)
    stats = await w.get("stats")
    loss = stats["losses"]["system_changed"]
    assert list(stats["losses"]) == ["system_changed", "expired"] and stats["losses"]["expired"]["cure"] is None
    assert (loss["requests"], loss["tokens"], loss["usd"], loss["cure"]) == (2, 10_000, 0.0225, CLOCK)
    assert loss["cures"][LINES] == {"requests": 1, "tokens": 1000, "usd": 0.0018}
    linked = (await w.http.get(loss["conversations"], headers=ADMIN)).json()
    assert {row["id"] for row in linked["conversations"]} == {"written", "plain"}
    assert (await w.get("conversations/written/steps"))["steps"][0]["lost_usd"] == 0.0207
    exposed = await metrics(w)
    assert exposed["agentbar_loss_usd_total", "system_changed", CLOCK] == 0.0207
    assert exposed["agentbar_loss_tokens_total", "system_changed", LINES] == 1000
    tables.print_stats(stats)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("$0.0225", CLOCK, LINES, "list --cause system_changed"))


async def test_without_a_price_a_loss_has_tokens_and_no_dollars(world, finding):
    w, finding["miss"] = world(), Miss("expired", tokens=500)
    await ask(w)
    loss = (await w.get("stats"))["losses"]["expired"]
    assert (loss["tokens"], loss["usd"]) == (500, None)


async def test_savings_and_refusals(world, finding):
    w = world(prices=PRICES)
    report_usage(w, {"usage": claude(0, 9000, 1000, 5)})
    finding |= {"saved": {"repair": 8000, "prune": 5000}, "refused": ["limits"] * 2, "violations": ["flows"]}
    await ask(w, dialect="messages")
    stats, exposed = await w.get("stats"), await metrics(w)
    assert {means: of["usd"] for means, of in stats["estimates"]["saved"].items()} == {"repair": 0.0184, "prune": 0.001}
    assert (stats["refused"], stats["violations"]) == ({"limits": 2}, {"flows": 1})
    assert (exposed["agentbar_refused_calls_total", "limits"], exposed["agentbar_violations_total", "flows"]) == (2, 1)
    assert exposed["agentbar_saved_usd_estimate_total", "prune"] == 0.001


@pytest.mark.parametrize("mode", ["replace", "append"])
async def test_the_blocks_estimate_is_near_what_they_add_to_the_bill(world, mode):
    bills = {}
    for each in (mode, "observe"):
        w = world(mode=each, refresh="always", prices=PRICES)
        agent = w.agent(system="Be useful. " * 1000).user("Fix it")
        for _ in range(20):
            await agent.step()
        bills[each] = stats = await w.get("stats")
        sent = sum(len(block) for seen in w.seen for block in blocks_in(seen)) / 4
        assert stats["estimates"]["blocks"]["tokens"] == pytest.approx(sent, rel=0.05)
    added = bills[mode]["cost_usd"] - bills["observe"]["cost_usd"]
    assert bills[mode]["estimates"]["blocks"]["usd"] == pytest.approx(added, rel=0.25)


async def test_the_log_line_has_the_cost_and_the_open_alerts_and_no_label(world, caplog):
    w = world(prices=PRICES, labels=["user"])
    with caplog.at_level(logging.INFO, "agentbar.requests"):
        await loop(w.agent(user="someone-special").user("Fix it"))
    lines = [record.fields for record in caplog.records if record.name == "agentbar.requests"]
    assert sum(line["cost_usd"] for line in lines) == pytest.approx((await w.get("stats"))["cost_usd"])
    assert lines[0]["alerts"] == [] and "failing" in lines[-1]["alerts"] and "someone-special" not in str(lines)
