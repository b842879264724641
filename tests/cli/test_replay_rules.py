import json

import pytest

from proxy.cli import replaying
from tests.support.servers import run_command

CONFIG = """
[defaults]
enforce = ["limits", "requires"]
budget = { steps = 1 }
tools.refund = { limit = 1, requires = [{ tool = "look_up" }] }
"""


def run(*turns, **score):
    """Each turn names the tools that the model calls in it."""
    messages = [{"role": "user", "content": "Refund me"}]
    for turn in turns:
        ids = [f"c{len(messages)}-{number}" for number in range(len(turn.split()))]
        calls = [
            {"id": each, "type": "function", "function": {"name": name, "arguments": json.dumps({"order": each})}}
            for each, name in zip(ids, turn.split(), strict=True)
        ]
        messages.append({"role": "assistant", "tool_calls": calls})
        messages += ({"role": "tool", "tool_call_id": each, "content": "ok"} for each in ids)
    return {"messages": messages, "tools": [{"type": "function", "function": {"name": "refund"}}], **score}


@pytest.fixture
def replayed(tmp_path, capsys):
    def replay(*entries, as_json=True):
        (config := tmp_path / "rules.toml").write_text(CONFIG)
        (file := tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, entries)))
        replaying.replay([file], None, (None, None), config, None, as_json, all_ways=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if as_json else " ".join(printed.split())

    return replay


def test_what_each_rule_would_have_refused_is_split_by_outcome_and_nothing_is_refused(replayed):
    runs = run("look_up", "refund", reward=1), run("refund", reward=1), run("look_up", "refund refund refund", reward=0)
    figures = replayed(*runs)
    assert figures["violations"] == [
        {"rule": "limits", "tool": "refund", "calls": 2, "runs": {"solved": 0, "failed": 1, "unknown": 0}},
        {"rule": "requires", "tool": "refund", "calls": 1, "runs": {"solved": 1, "failed": 0, "unknown": 0}},
    ]
    assert {way["requests"] for way in figures["ways"].values()} == {8}
    assert "limits refund 2 0/2 1/1 requires refund 1 1/2 0/1" in replayed(*runs, as_json=False)


def test_more_violations_are_counted_than_a_state_keeps(replayed):
    (row,) = replayed(run("look_up", *["refund refund"] * 30))["violations"]
    assert (row["calls"], row["runs"]["unknown"]) == (59, 1)


def test_a_budget_in_a_recorded_header_is_not_applied(replayed):
    headers = {"x-conversation-id": "c", "x-agentbar-facts": '{"budget": {"steps": 1}}'}
    bodies = (run(*["look_up"] * count) for count in range(4))
    figures = replayed(*({"path": "/v1/chat/completions", "headers": headers, "body": body} for body in bodies))
    assert figures["ways"]["default"]["requests"] == 4 and figures["alerts"] == []


@pytest.mark.parametrize(("turn", "status"), [("refund", 3), ("look_up", 0)])
def test_strict_fails_if_a_rule_would_have_refused_a_call(tmp_path, turn, status):
    (tmp_path / "rules.toml").write_text('[[defaults.rules]]\nname = "no-refunds"\non = "refund"')
    (tmp_path / "runs.jsonl").write_text(json.dumps(run("look_up", turn, "look_up")))
    done = run_command(tmp_path, "replay", "runs.jsonl", "--config", "rules.toml", "--strict", "--main-ways")
    assert done.returncode == status and ("no-refunds" in done.stdout) == bool(status)
