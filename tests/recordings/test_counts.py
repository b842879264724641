"""Tool counts at every turn of every recorded run, sent without an id."""

import gzip
import json
import random
from collections import Counter
from itertools import zip_longest

import pytest

from proxy.simulator.caches import Tokens
from proxy.simulator.replies import Say, ToolUse

FILES = ["taubench_airline", "tau2", "miniswe_swebench"]
TOOLS = [{"type": "function", "function": {"name": "any"}}]


@pytest.fixture(params=FILES)
def runs(request, pytestconfig):
    with gzip.open(pytestconfig.getoption("--recordings") / "trajectories" / f"{request.param}.jsonl.gz") as lines:
        return [json.loads(line)["messages"] for line in lines]


def turns(messages):
    return [index for index, message in enumerate(messages) if index and message["role"] == "assistant"]


async def check(w, messages, index):
    history, reply = messages[:index], messages[index]
    calls = [ToolUse(c["function"]["name"], c["function"]["arguments"], c["id"]) for c in reply.get("tool_calls") or ()]
    w.provider.script = lambda seen: Say(reply.get("content") or "", calls)
    w.now += 0.01
    response = await w.http.post("/v1/chat/completions", json={"model": "m", "tools": TOOLS, "messages": history})
    w.seen.clear()
    headers = response.headers
    state = await w.get(f"conversations/{headers['x-agentbar-conversation']}", thread=headers["x-agentbar-thread"])
    expected = Counter(call["function"]["name"] for each in history for call in each.get("tool_calls") or ())
    assert {name: tally["calls"] for name, tally in state["tools"].items()} == expected
    assert state["pending"] == [call.name for call in calls]
    assert state["step"] == sum(message["role"] == "assistant" for message in history) + 2


class NoCache:
    def use(self, model, blocks, now):
        return Tokens(0, 0, None)


async def test_interleaved(world, runs):
    w = world(provider={"strict": False, "cache": NoCache()})
    for round_ in zip_longest(*([(messages, index) for index in turns(messages)] for messages in runs)):
        for messages, index in filter(None, round_):
            await check(w, messages, index)


async def test_started_midway_sent_twice_and_rewound(world, runs):
    w, draw = world(mode="append", provider={"strict": False, "cache": NoCache()}), random.Random(1)
    for messages in runs:
        indexes = turns(messages)
        middle = len(indexes) // 2
        for index in indexes[middle : middle + 6]:
            await check(w, messages, index)
            await check(w, messages, index)
        back = draw.randrange(len(indexes))
        for index in indexes[back : back + 4]:
            await check(w, messages, index)
