"""Conversations with long results, and what `prune = "auto"` has made of them."""

import re

COLD = 4000
"""Seconds after which no cache is left."""


def output(number):
    return f"file {number:03}\n" + "a line of output\n" * 150


def results(seen):
    return [block.text.partition("\n\n<agent_status>")[0] for block in seen.blocks if block.kind == "result"]


def stubs(seen):
    return [text for text in results(seen) if text.startswith("[pruned: ")]


def ids_in(seen):
    return [re.search(r'"id":"(\w+)"} returns', text)[1] for text in stubs(seen)]


def tool_names(seen):
    listed = " ".join(block.text for block in seen.blocks if block.role == "tools")
    return set(re.findall(r'"name": ?"(\w+)"', listed))


async def worked(w, dialect="chat", *, steps, **options):
    agent = w.agent(dialect, **options).user("Go")
    for number in range(steps):
        await agent.step(result=output(number))
    return agent


async def pruned(w, dialect="chat", **options):
    """An agent whose first two results have just become stubs, and their ids."""
    agent = await worked(w, dialect, steps=10, **options)
    w.now += COLD
    await agent.step()
    return agent, ids_in(w.seen[-1])
