"""`agentbar stats` and `agentbar show`, from a store and from a running proxy."""

import json
import re

import httpx
import pytest

from proxy.cli import tables
from tests.accounting.upstream import report_usage
from tests.support.agent import PATHS, Agent
from tests.support.provider import StrictProvider
from tests.support.servers import dead_port, run_command

NAME = "team/run #1?"
TOOL = "[red]read[/red]\x1b[2J"


def row(text, first):
    return next(line.split() for line in text.splitlines() if line.split()[:1] == [first])


@pytest.fixture
async def filled(world, tmp_path):
    """A world with one troubled conversation, and a way to run a command on its store."""
    store = f"sqlite:///{tmp_path}/state.db"
    w = world(top={"store": store}, prices={"any-model": {"input": 3, "output": 15}})
    agent = w.agent(id=NAME, system="Be useful. " * 500).user("Fix the parser")
    await agent.step("write_todos", {"todos": [{"content": "Mend it", "status": "in_progress"}]})
    agent.system = f"It is 10:30.\n{agent.system}"
    for _ in range(4):
        w.now += 1
        await agent.step(TOOL, {}, "Error: no such file")
    await w.restart()
    return w, lambda *arguments: run_command(tmp_path, *arguments, "--store", store)


async def test_stats_prints_what_the_api_gives(filled):
    w, run = filled
    expected = await w.get("stats", by="model", since="2027-01-01")
    assert (
        json.loads(run("stats", "--by", "model", "--since", "2027-01-01", "--json").stdout)["cache"]
        == expected["cache"]
    )
    printed, cache = run("stats", "--by", "model").stdout, expected["cache"]
    tokens = [f"{cache['input_tokens']:,}", f"{cache['read_tokens']:,}", "unknown", f"{cache['hit_rate']:.1%}"]
    assert row(printed, "any-model")[1:] == [
        "5",
        *tokens,
        str(expected["output_tokens"]),
        f"${expected['cost_usd']:.4f}",
    ]
    assert row(printed, "system_changed")[1:3] == ["1", f"{expected['losses']['system_changed']['tokens']:,}"]
    assert "estimate" in printed


async def test_show_prints_the_plan_the_misses_and_the_block_as_plain_text(filled):
    w, run = filled
    printed = run("show", NAME).stdout
    for text in ("Fix the parser", "Mend it", "system_changed; line 1; that line holds a date", "failing", w.block):
        assert text in printed
    assert "[red]read[/red]" in printed and "\x1b" not in printed
    state = json.loads(run("show", NAME, "--json").stdout)
    assert (state["id"], state["block"], len(state["steps"])) == (NAME, w.block, 5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["show", "nobody"], "no such conversation"),
        (["show", NAME, "--thread", "t0"], "no such conversation or thread"),
        (["stats", "--by", "colour"], "by must be one of model"),
        (["stats", "--since", "lately"], "since must be a duration"),
    ],
)
async def test_a_mistake_is_named(filled, arguments, cause):
    result = filled[1](*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


async def test_a_store_alone_gives_every_tenant_that_is_named(world, tmp_path):
    store = f"sqlite:///{tmp_path}/state.db"
    w = world(top={"store": store, "tenants": {"acme": {}}})
    await w.agent().user("Hi").send(path="/t/acme/v1/chat/completions")
    await w.restart()
    assert row(run_command(tmp_path, "stats", "--store", store, "--tenant", "acme").stdout, "acme")[1] == "1"


def test_a_running_proxy_is_asked_with_the_token_that_it_made(serve, proxy_process, tmp_path):
    proxy = proxy_process("--upstream", serve(StrictProvider()), variables={"AGENTBAR_ADMIN_TOKEN": None})

    def run(*arguments, token=None):
        return run_command(tmp_path, *arguments, "--url", f"{proxy.url}/v1", AGENTBAR_ADMIN_TOKEN=token)

    assert run("stats").stdout == "No requests in this period.\n"
    body = Agent(None, "chat").user("Fix it").body()
    httpx.post(proxy.url + PATHS["chat"], json=body, headers={"x-conversation-id": "c1"}, timeout=60)
    assert row(run("stats").stdout, "default")[1] == "1"
    assert "Step 1 got no block (nothing_to_say)" in run("show", "c1").stdout
    assert "refused the admin token" in run("stats", token="a-token-that-is-not-the-right-one").stderr


def test_with_no_proxy_and_no_store_it_says_so_and_makes_none(tmp_path):
    result = run_command(tmp_path, "stats", AGENTBAR_PORT=str(dead_port()))
    assert result.returncode == 1 and re.search("no proxy answers at .* there is no store at", result.stderr)
    assert not list(tmp_path.rglob("*.db"))


async def test_unreported_figures_are_printed_as_unknown(world, capsys):
    w = world()
    report_usage(w, {})
    await w.agent().user("Hi").send()
    tables.print_stats(await w.get("stats"))
    printed = capsys.readouterr().out
    assert row(printed, "default") == ["default", "1", *["unknown"] * 6]
    assert "reported no usage" in printed


@pytest.mark.parametrize(("conversations", "note"), [(4, "too little data"), (90, "95% intervals")])
async def test_the_holdout_is_printed(world, capsys, conversations, note):
    w = world(holdout=0.5)
    for number in range(conversations):
        await w.agent(id=f"c{number}").user("Hi").send()
    tables.print_stats(stats := await w.get("stats"))
    printed = capsys.readouterr().out
    assert note in printed and f"held out ({stats['holdout']['conversations']['held_out']})" in printed
    assert ("[1.00, 1.00]" in printed) == stats["holdout"]["enough_data"]


def test_a_narrow_terminal_folds_no_figure(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "40")
    figures = [f"{number},234,567,890" for number in range(1, 5)]
    tables.print_table(("model", *"abcd"), [("a-model", *figures)])
    assert row(capsys.readouterr().out, "a-model") == ["a-model", *figures]
