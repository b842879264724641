import httpx

from proxy.cli.replay_report import print_violations
from proxy.replay.findings import Findings, refusals
from proxy.replay.steps import Step
from proxy.simulator.replies import Say

RESPONSE = httpx.Response(200, headers={"x-agentbar-conversation": "c", "x-agentbar-thread": "main"})


def run(outcome, *states):
    findings = Findings("runs.jsonl", "a run", outcome, is_many=False)
    for steps in states:
        violations = [{"tool": "refund", "rule": "limits", "step": step} for step in steps]
        findings.see(Step("", {}, {}, Say()), RESPONSE, {"step": 9, "violations": violations}, "")
    return findings


def test_each_violation_is_counted_once_though_states_repeat_and_forget_them(capsys):
    rows = refusals([run("failed", [2], [2, 3, 3], [3, 3, 4]), run("solved", [2], [2]), run("solved", [])])
    assert rows == [{"rule": "limits", "tool": "refund", "calls": 5, "runs": {"solved": 1, "failed": 1, "unknown": 0}}]
    print_violations({"violations": rows, "outcomes": {"solved": 2, "failed": 1, "unknown": 0}})
    assert "solved runs failed runs" in (words := " ".join(capsys.readouterr().out.split()))
    assert "limits refund 5 1/2 1/1" in words
