"""What is remembered of an earlier rewriting changes nothing that the upstream gets."""

import json
from random import Random

import pytest

from proxy.planning import outgoing
from proxy.planning.rewrite_cache import NOTHING, resumed
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere

PLANNING = Say(calls=[ToolUse("rewrite_todo_list", {"todos": [{"content": "Read", "status": "pending"}]})])
READING = Say(calls=[ToolUse("read", {})])


@everywhere
@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "append", "refresh": "always", "placement": "inline", "timestamps": True},
        {"mode": "append", "refresh": "always", "serve_tools": ["todos"], "cache_markers": "add"},
        {"mode": "append", "prune": {"after_tokens": 12000, "batch_tokens": 4000}, "number_calls": True},
    ],
    ids=["inline", "hidden rounds", "pruning"],
)
async def test_every_request_is_as_if_nothing_were_remembered(world, monkeypatch, dialect, settings):
    short_cuts = []

    def checked(history, rewritten, located):
        short, long = (b",".join(resumed(history, run, located).finish()) for run in (rewritten, NOTHING))
        assert json.loads(b"[%b]" % short) == json.loads(b"[%b]" % long)
        short_cuts.append(len(rewritten.located))
        return resumed(history, rewritten, located)

    monkeypatch.setattr(outgoing, "resumed", checked)
    agent, random = world(**settings).agent(dialect, id="c1").user("Go"), Random(1)
    for step in range(60):
        says = [PLANNING, READING] if "serve_tools" in settings and random.random() < 0.3 else [READING]
        assert (await agent.send(*says)).status_code == 200
        agent.results(f"result {step} " + "words " * 400)
        if step == 35:
            del agent.history[-6:]
        if step == 45:  # The chain does not see a reminder, and the upstream must.
            edited = json.dumps(agent.history).replace(' words "', ' words <system-reminder>Hm</system-reminder>"', 1)
            agent.history = json.loads(edited)
    assert max(short_cuts) > 30
