"""Real clients' requests, through the proxy, against the strict simulated provider."""

import json
import re
from collections import Counter

import pytest

from proxy.replay.recordings import read_recordings
from proxy.simulator.prompt import Segment
from tests.support.provider import StrictProvider
from tests.support.world import blocks_in, extends

SUMMARISERS = (
    "CRITICAL: Respond with TEXT ONLY",
    "You are performing a CONTEXT CHECKPOINT",
    "compaction_trigger",
    "Here is the conversation so far:",
)
SUMMARIES = (
    "What did we do so far?",
    "This session is being continued",
    "Another language model started",
    '"type": "compaction"',
)


def pytest_generate_tests(metafunc):
    files = sorted(metafunc.config.getoption("--recordings").glob("captures*/*.jsonl.gz"))
    metafunc.parametrize("capture", files, ids=[file.name.partition(".jsonl")[0] for file in files])


def calls_in(blocks: list[Segment]):
    """A sub-agent's own history begins with its task."""
    start = max((index for index, block in enumerate(blocks) if "Message Type: NEW_TASK" in block.text), default=0)
    return Counter(name for block in blocks[start:] if block.kind == "call" for name in names_in(block.text))


def names_in(call):
    """A script counts as the calls in it, and one that maps a list as a call for each member."""
    mapped = re.search(r"\[([^\[]*)\]\.map\(", call)
    inner = re.findall(r"\btools\.(\w+)\(", call) * (mapped[1].count(",") + 1 if mapped else 1)
    return inner or [call.partition(" ")[0]]


def says(seen, phrases):
    return any(phrase in block.text for block in seen.blocks if block.role == "user" for phrase in phrases)


async def replayed(w, capture, times=1):
    """Each request as the provider sees it directly and through the proxy, with the reply's headers and the state."""
    direct = StrictProvider()
    (recording,) = read_recordings(capture)
    for step in (step for step in recording.steps for _ in range(times)):
        w.now += 3
        direct.script = w.provider.script = lambda seen, say=step.say: say
        direct.answer(step.path, step.headers, json.dumps(step.body).encode())
        response = await w.http.post(step.path, headers=step.headers, json=step.body)
        assert response.status_code == step.say.status, response.text
        assert "resent" not in response.headers["x-agentbar-result"], w.seen[-2].refusal
        thread = response.headers["x-agentbar-conversation"], response.headers["x-agentbar-thread"]
        yield direct.seen[-1], w.seen[-1], thread, await w.get(f"conversations/{thread[0]}", thread=thread[1])


@pytest.mark.parametrize(("mode", "times"), [("auto", 1), ("auto", 2), ("replace", 1), ("append", 1)])
async def test_requests_stay_valid_and_counts_are_exact(world, capture, mode, times):
    before_compaction, compacted, so_far = {}, {}, {}
    w = world(mode=mode)
    async for own, _, thread, state in replayed(w, capture, times):
        say = w.provider.script(own)
        if says(own, SUMMARISERS):
            before_compaction[thread] = calls_in(own.blocks) or so_far[thread]  # opencode sends the history as text.
            continue
        so_far[thread] = calls_in(own.blocks) + Counter(call.name for call in say.calls)
        if says(own, SUMMARIES):
            compacted[thread] = before_compaction.get(thread) or next(iter(compacted.values()))  # Or a fork of it.
        if not capture.name.startswith("smolagents"):
            counts = {name: tally["calls"] for name, tally in state["tools"].items()}
            # The simulator's calls lack the namespace that Codex gives its tools for sub-agents.
            counts = {name.removeprefix("collaboration__"): count for name, count in counts.items()}
            assert counts == calls_in(own.blocks) + compacted.get(thread, Counter())
    assert compacted.keys() >= before_compaction.keys()


async def test_in_append_mode_a_history_grows_wherever_the_clients_does(world, capture):
    last, compared = {}, 0
    async for own, sent, thread, _ in replayed(world(mode="append", refresh="always", inject="all"), capture):
        if thread in last and extends(own, last[thread][0]) and not last[thread][0].refusal:
            assert extends(sent, last[thread][1])
            compared += 1
        assert blocks_in(sent) or says(own, SUMMARISERS)
        last[thread] = own, sent
    assert compared or capture.name.startswith(("aider", "qwen-code-0.15-memory-fork"))


async def test_an_agents_requests_stay_in_one_thread(world, capture):
    """Whatever extends a request directly belongs to its thread, unless it is a sub-agent's that says otherwise."""
    earlier, threads = [], set()
    async for own, _, thread, state in replayed(world(), capture):
        failures = sum(tally["failures"] for tally in state["tools"].values())
        lane = [own.headers.get(name) for name in ("thread-id", "x-claude-code-session-id", "x-claude-code-agent-id")]
        parents = [each for before, its_lane, each in earlier if its_lane == lane and extends(own, before)]
        assert parents[-1:] in ([], [thread])
        earlier.append((own, lane, thread))
        threads.add(thread)
    if capture.name.startswith("smolagents"):
        assert len(threads) == 1 and failures >= 3
