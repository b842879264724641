"""What stats say that pruning saved is what the bill shows."""

import pytest

from tests.support.pruning import worked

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
