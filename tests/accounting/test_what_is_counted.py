"""What the figures could pass over in silence: a last reply, our own errors, and input without reads."""

import csv

import pytest

from proxy.cli.tables import print_stats
from tests.accounting.upstream import report_usage
from tests.guards.desk import calling, start
from tests.support.agent import everywhere


@everywhere
@pytest.mark.parametrize("stream", [False, True])
async def test_a_violation_counts_with_its_reply_and_once(world, dialect, stream):
    w = world(tools={"phone": {"limit": 1}}, rules=[{"name": "no-mail", "on": "email", "dry_run": True}])
    agent = start(w, dialect, stream=stream)
    await agent.step("phone")
    await agent.send(calling("phone", "email"))
    assert (await w.get("stats"))["violations"] == {"limits": 1, "no-mail": 1}
    await agent.results("ok", "ok").send()
    assert (await w.get("stats"))["violations"] == {"limits": 1, "no-mail": 1}


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"requests_per_minute": 2}, "rate_limit_exceeded"), ({"budget": {"steps": 1}}, "budget_exceeded")],
)
async def test_our_own_429_is_a_request_and_an_error_that_lacks_no_usage(world, capsys, settings, code):
    agent = start(w := world(**settings))
    await agent.step()
    await agent.send()
    assert (await agent.user("More").send()).status_code == 429
    stats = await w.get("stats")
    assert (stats["requests"], stats["errors"], stats["requests_without_usage"]) == (3, 1, 0)
    assert stats["rejected"] == {code: 1}
    print_stats(stats)
    assert f"answered with {code}: 1." in capsys.readouterr().out


async def test_a_hit_rate_says_how_little_of_the_input_it_is_measured_on(world, capsys):
    report_usage(w := world(), {"usage": {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}})
    await start(w).send()
    print_stats(await w.get("stats"))
    assert "of input" not in capsys.readouterr().out
    report_usage(w, {"usage": {"prompt_tokens": 99_000}})
    await start(w, id="c2").send()
    print_stats(stats := await w.get("stats"))
    assert stats["hit_rate_coverage"] == 0.01 and "90.0% (on 1.0% of input)" in capsys.readouterr().out
    (row,) = csv.DictReader((await w.admin("GET", "stats?format=csv")).text.splitlines())
    assert (row["hit_rate"], row["hit_rate_coverage"]) == ("0.9", "0.01")


@pytest.mark.parametrize(("reason", "ending"), [("max_tokens", "cut_off"), ("end_turn", "answered")])
async def test_a_reply_that_ran_out_of_tokens_has_not_ended_its_turn(world, reason, ending):
    report_usage(w := world(), {"stop_reason": reason})
    await (agent := start(w, "messages")).send()
    assert (await agent.state())["ending"] == ending
