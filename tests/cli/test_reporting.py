"""A month's report, filtered lists and erasure, from the command line."""

import csv
import json
from datetime import date

import pytest

from proxy.cli.commands import month_bounds
from proxy.terminal import money
from tests.support.reports import PRICES, loop
from tests.support.servers import run_command


@pytest.mark.parametrize(
    ("month", "since", "until"),
    [
        ("last", "2026-12-01", "2027-01-01"),
        ("this", "2027-01-01", "2027-02-01"),
        ("2028-02", "2028-02-01", "2028-03-01"),
    ],
)
def test_months(month, since, until):
    assert month_bounds(month, date(2027, 1, 31)) == (since, until)


@pytest.mark.parametrize(
    ("amount", "shown"),
    [(0, "$0.0000"), (0.000021, "$0.000021"), (3e-9, "$0.0000000030"), (1234.5, "$1,234.5000"), (None, "unknown")],
)
def test_a_cost_is_never_rounded_to_nothing(amount, shown):
    assert money(amount) == shown


async def test_a_store_alone_gives_a_month_by_tenant_and_user_and_erases_one(world, tmp_path):
    store = f"sqlite:///{tmp_path}/state.db"
    w = world(top={"store": store, "tenants": {"acme": {"keys": ["k-acme"]}}}, labels=["user"], prices=PRICES)
    key = {"authorization": "Bearer k-acme"}
    await loop(w.agent(id="stuck", user="ann", headers=key).user("Fix it"))
    await w.agent(id="fine", user="bo", headers=key).user("Hi").send()
    w.now += 20 * 86400
    await w.agent(id="later", user="bo", headers=key).user("Hi").send()
    await w.restart()

    def run(*arguments):
        return run_command(tmp_path, *arguments, "--store", store)

    def january(by):
        rows = csv.reader(run("stats", "--month", "2027-01", "--by", by, "--csv").stdout.splitlines()[1:])
        return [row[:2] for row in rows]

    assert january("tenant") == [["acme", "5"]] and january("label:user") == [["ann", "4"], ["bo", "1"]]
    printed = run("list", "--alerts").stdout
    assert "stuck" in printed and "failing" in printed and "fine" not in printed
    in_january = json.loads(run("list", "--until", "2027-02-01", "--json").stdout)["conversations"]
    assert {row["id"] for row in in_january} == {"stuck", "fine"}
    assert "Erase 2 conversations of user:bo" in run("erase", "--label", "user:bo").stderr
    assert "Erased 2 conversations" in run("erase", "--label", "user:bo", "--yes").stdout
    assert january("label:user") == [["(none)", "1"], ["ann", "4"]]
    assert run("erase", "stuck", "--yes").returncode == 0 and json.loads(run("list", "--json").stdout)["total"] == 0
