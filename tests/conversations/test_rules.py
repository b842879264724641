"""Each rule of lineage, as the steps route and the log name it."""

import logging

import pytest

from proxy.conversations.lineage import RULES


async def summariser(agent):
    await agent.user("CRITICAL: Respond with TEXT ONLY.").send()


async def compaction(agent):
    agent.history = []
    await agent.user("This session is being continued from another.").send()


async def retry(agent):
    await agent.send(keep=False)
    agent.world.now += 1
    await agent.send()


async def hand_over(agent):
    agent.system, agent.tools = "Review it.", ("comment",)
    await agent.send()


async def next_step(agent):
    await agent.send()


async def rewind(agent):
    del agent.history[3:]
    await agent.user("Try it another way").send()


async def same_opening(agent):
    del agent.history[1:]
    await agent.user("And be quick").send()


async def named_thread(agent):
    agent.history, agent.headers["x-agentbar-thread"] = [], agent.thread
    await agent.user("Now the tests").send()


async def fork(agent):
    agent.headers["x-claude-code-agent-id"] = "helper"
    await agent.send()


async def new_thread(agent):
    agent.history, agent.system, agent.tools = [], "Write a title.", ()
    await agent.user("Fix it").send()


@pytest.mark.parametrize("rule", [rule.__name__ for rule in RULES])
async def test_the_rule_that_chose_the_thread_is_named(world, caplog, rule):
    agent = world().agent(id="c1").user("Fix it")
    if rule == "same_opening":  # We came in midway.
        agent.history += [{"role": "assistant", "content": "Which?"}, {"role": "user", "content": "The parser"}]
    for _ in range(3):
        await agent.step()
        agent.world.now += 1
    with caplog.at_level(logging.INFO, "agentbar.requests"):
        await globals()[rule](agent)
    steps = (await agent.world.get("conversations/c1/steps", thread=agent.thread))["steps"]
    assert steps[-1]["rule"] == caplog.records[-1].fields["rule"] == rule
