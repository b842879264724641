"""What stats say that pruning saved is what the bill shows."""

import pytest

from proxy.accounting.counts import estimated_tokens
from tests.support.pruning import output, results, worked

PRICES = {"*": {"input": 2.0, "output": 0.0, "read": 0.2}}


async def test_the_saving_less_its_misses_is_the_difference_between_two_bills(world):
    figures = []
    for settings in ({}, {"prune": "auto"}):
        w = world(prices=PRICES, **settings)
        await worked(w, steps=60)
        figures.append(await w.get("stats"))
    whole, pruned = figures
    claimed = pruned["estimates"]["saved"]["prune"]["usd"] - pruned["losses"]["pruned"]["usd"]
    assert claimed == pytest.approx(whole["cost_usd"] - pruned["cost_usd"], abs=0.05 * whole["cost_usd"])


@pytest.mark.parametrize("prune", ["auto", {"after_tokens": 12000, "batch_tokens": 4000}])
async def test_each_step_counts_what_its_own_stubs_spare(world, prune):
    w = world(prices=PRICES, prune=prune)
    agent, counted = w.agent("chat", id="c1").user("Go"), 0
    for number in range(70):
        await agent.step(result=output(number))
        spared = sum(len(output(0).strip()) - len(text) for text in results(w.seen[-1]) if text.startswith("["))
        saved = (await w.get("stats"))["estimates"]["saved"].get("prune", {}).get("tokens", 0)
        assert saved - counted == estimated_tokens(spared)
        counted = saved
        if number == 50:  # Past the last stubs, which then no longer count.
            del agent.history[-40:]
    assert spared
