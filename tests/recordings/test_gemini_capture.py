"""Gemini CLI's real requests, through the proxy, against the strict simulated provider."""

from collections import Counter
from itertools import pairwise

import pytest

from proxy.replay.recordings import read_recordings
from tests.support.world import extends


@pytest.fixture
def steps(request):
    (recording,) = read_recordings(request.config.getoption("--recordings") / "captures-live" / "gemini-cli.jsonl.gz")
    return recording.steps


def tallies(body):
    """Counted from the request alone: a failure is an `error`, or a shell's line of an exit code."""
    given = [
        part["functionResponse"] for each in body["contents"] for part in each["parts"] if "functionResponse" in part
    ]
    failed = [each for each in given if "error" in each["response"] or "\nExit Code: " in each["response"]["output"]]
    return Counter(each["name"] for each in given), Counter(each["name"] for each in failed)


@pytest.mark.parametrize(("mode", "times"), [("auto", 1), ("auto", 2), ("replace", 1)])
async def test_counts_are_exact_and_the_prefix_only_grows(world, steps, mode, times):
    w, sent = world(mode=mode), {}
    for step in (each for each in steps for _ in range(times if len(each.body["contents"]) > 1 else 1)):
        w.now += 3
        w.provider.script = lambda seen, say=step.say: say
        response = await w.http.post(step.path, headers=step.headers, json=step.body)
        assert response.status_code == 200 and not w.seen[-1].refusal
        assert w.block or "nothing_to_say" in response.headers["x-agentbar-result"]
        sent.setdefault(conversation := response.headers["x-agentbar-conversation"], []).append(w.seen[-1])
        state = await w.get(f"conversations/{conversation}")
        calls, failures = tallies(step.body)
        failures["run_shell_command"] -= "test -f nope" in str(step.body["contents"])  # Its exit 1 is an answer.
        assert state["tools"] == {name: {"calls": count, "failures": failures[name]} for name, count in calls.items()}
    # The last two requests are of a resumed session, whose opening the client has rewritten.
    assert [len(each) for each in sent.values()][1:] == [2 * times]
    assert calls.total() == 19 and "resent" not in (await w.get("stats"))["reasons"]
    assert [check["command"] for check in state["checks"]] == ["pytest -q"] and "failed at" not in w.block
    assert state["goal"].startswith("Fix the bugs in calc.py")
    assert [item["status"] for item in state["todos"]] == ["completed", "in_progress", "pending"]
    assert mode == "replace" or all(
        extends(later, earlier) for each in sent.values() for earlier, later in pairwise(each)
    )
