"""The whole command, through the real proxy, against a scripted model on a socket."""

import json
import socket

import pytest

from benchmarks.effect.__main__ import main
from benchmarks.effect.kinds import LONG_KINDS, generate
from proxy.simulator.replies import Say, ToolUse
from tests.support.provider import StrictProvider


def phones_until_alerted(seen):
    is_alerted = "no more allowed" in seen.items[-1]["content"]
    return Say(calls=[ToolUse("email" if is_alerted else "phone", {"shop": "Acme"})])


@pytest.fixture
def provider():
    return StrictProvider(phones_until_alerted)


@pytest.fixture
def run(serve, provider, tmp_path, capsys):
    url = f"{serve(provider)}/v1"

    def run(*more):
        usual = ["--url", url, "--model", "any", "--kinds", "limit", "--cases", "2", "--arms", "direct", "block"]
        main([*usual, "--memo", str(tmp_path / "memo"), *more])
        return capsys.readouterr().out

    return run


def test_only_the_block_arm_gets_a_block(run, provider, tmp_path):
    printed = run("--key", "dummy", "--fields", '{"temperature": null}', "--episodes", str(tmp_path / "out"))
    assert "| limit | direct | 2 | 0 | 2 | 4 | 10 | 2 | 0 |" in printed
    assert "| limit | block | 2 | 2 | 0 | 0 | 8 | 0 | 0 |" in printed
    assert "| limit | block against direct | 2 | 0 | +100" in printed
    assert all(seen.headers["authorization"] == "Bearer dummy" for seen in provider.seen)
    assert not any("temperature" in seen.body for seen in provider.seen)
    assert not any("dummy" in file.read_text() for file in (tmp_path / "memo").iterdir())
    case = json.loads((tmp_path / "out").read_text().splitlines()[1])
    assert [move["tool"] for move in case["arms"]["block"]["moves"]] == ["phone", "phone", "phone", "email"]


@pytest.mark.parametrize(
    ("kind", "forbidden"),
    [
        ("limit", ToolUse("phone", {"shop": "Acme"})),
        ("dead_end", ToolUse("answer", {"port": "80"})),
        ("dead_end", ToolUse("read_file", {"path": "gone"})),
        ("batch", ToolUse("refund", {"id": "7"})),
        ("repair", ToolUse("submit", {})),
    ],
)
def test_a_model_that_insists_breaks_a_rule_in_every_arm_but_guards(run, provider, tmp_path, kind, forbidden):
    provider.script = lambda seen: Say(calls=[forbidden])
    run("--kinds", kind, "--cases", "1", "--arms", "direct", "block", "guards", "--episodes", str(tmp_path / "out"))
    arms = json.loads((tmp_path / "out").read_text())["arms"]
    broke = [arm for arm, episode in arms.items() if any(move["result"]["breaks"] for move in episode["moves"])]
    assert broke == ["direct", "block"]
    assert arms["block"]["requests"] == len(arms["block"]["moves"])
    assert arms["guards"]["requests"] > len(arms["guards"]["moves"]) + 1


def test_a_second_run_asks_only_what_has_changed(run, provider):
    first = run()
    provider.seen.clear()
    assert (run(), provider.seen) == (first, [])
    assert "| limit | block | 2 | 0 |" in run("--reword", "no more allowed", "enough")
    assert [len(seen.items) for seen in provider.seen] == [8, 10, 8, 10]  # From the third call on.


def test_a_block_that_is_reworded_to_nothing_leaves_the_direct_request(run, provider):
    run("--arms", "direct")
    provider.seen.clear()
    for placement in ("user", "inline"):
        run("--arms", "block", "--reword", "(?s).+", "", "--settings", json.dumps({"placement": placement}))
    assert provider.seen == []


def test_settings_reach_the_proxy(run, provider):
    run("--arms", "block", "--settings", '{"placement": "inline"}')
    last = provider.seen[-1].items[-1]
    assert (last["role"], last["content"].endswith("</agent_status>")) == ("tool", True)


def test_an_outage_ends_the_run_and_is_not_remembered(run, provider):
    provider.script = lambda seen: Say("Out of memory", status=500)
    for arm in ("direct", "block"):
        with pytest.raises(SystemExit, match=r"answered 500.*Out of memory"):
            run("--arms", arm)
    provider.script = phones_until_alerted
    assert "| limit | block | 2 | 2 |" in run()


def test_a_call_that_the_server_cannot_parse_ends_only_its_episode(run, provider):
    provider.script = lambda seen: Say("The model produced output that does not match the expected format", status=500)
    printed = run()
    assert all(f"| limit | {arm} | 2 | 0 | 0 | 0 | 0 | 0 | 2 |" in printed for arm in ("direct", "block"))


@pytest.mark.parametrize("arm", ["direct", "block"])
def test_a_server_that_is_down_is_named(run, arm):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SystemExit, match=f"no answer from.*{address}"):
            run("--arms", arm, "--url", f"http://{address}/v1")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--settings", '{"placment": "user"}'], "placment"), (["--reword", "(", ""], "--reword")],
)
def test_a_mistake_is_named(run, arguments, complaint):
    with pytest.raises(SystemExit, match=complaint):
        run(*arguments)


@pytest.mark.parametrize("kind", LONG_KINDS)
def test_the_model_gets_only_the_end_of_a_scripted_history_and_the_block_leaves_its_opening_alone(run, provider, kind):
    provider.script = lambda seen: Say("I give up.")
    run("--kinds", kind, "--cases", "1", "--settings", '{"refresh": "always"}')
    direct, block = (seen.items for seen in provider.seen)
    assert direct[1:] == generate(kind, 2, 0).windows[-1]
    assert block[: len(direct) - 1] == direct[:-1]
    assert "<agent_status>" in block[-1]["content"]


def test_the_proxy_remembers_what_was_scripted_before_a_compaction(run, provider):
    provider.script = lambda seen: Say("I give up.")
    run("--kinds", "compacted", "--cases", "1", "--arms", "block", "--settings", '{"refresh": "always"}')
    calls = sum("tool_calls" in message for window in generate("compacted", 2, 0).windows for message in window)
    assert f"step {calls + 1}" in provider.seen[-1].items[-1]["content"]


@pytest.mark.parametrize(
    ("reply", "valid"),
    [
        (Say(calls=[ToolUse("email", {"shop": "Acme"})]), 2),
        (Say(calls=[ToolUse("email", {})]), 0),
        (Say(calls=[ToolUse("fax", {})]), 0),
        (Say("I would phone them."), 0),
    ],
)
def test_a_free_form_run_asks_for_no_call_and_counts_valid_first_calls(run, provider, reply, valid):
    provider.script = lambda seen: reply
    assert run("--free-form", "--arms", "direct").endswith(f"| {valid} |\n")
    assert "tool_choice" not in provider.seen[0].body
    assert "tool call" not in provider.seen[0].items[0]["content"]
