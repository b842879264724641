from itertools import pairwise

import pytest

from tests.support.agent import DIALECTS
from tests.support.world import prompt_of

PRUNE = {"after_tokens": 3000, "batch_tokens": 2000, "keep_steps": 3}
OUTPUT = "a line of output\n" * 100


def results(seen):
    return [block.text.partition("\n\n<agent_status>")[0] for block in seen.blocks if block.kind == "result"]


def stubs(seen):
    return [text for text in results(seen) if text.startswith("[old result removed")]


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_old_results_become_stubs_in_rare_batches_and_stay_so(world, tmp_path, dialect):
    w = world(prune=PRUNE, top={"store": f"sqlite:///{tmp_path}/state.db"})
    agent = w.agent(dialect).user("A long request. " * 100)
    for number in range(24):
        await agent.step(result=f"{number}: {OUTPUT}")
        if number == 15:
            await w.restart()
    pairs = list(pairwise(w.seen))
    breaks = [
        later for earlier, later in pairs if prompt_of(later)[: len(earlier.blocks) - 1] != prompt_of(earlier)[:-1]
    ]
    assert 2 <= len(breaks) <= 4
    assert all(len(stubs(later)) - len(stubs(earlier)) in (0, 5) for earlier, later in pairs)
    assert all(stubs(later)[: len(stubs(earlier))] == stubs(earlier) for earlier, later in pairs)
    assert all(text.endswith(OUTPUT) for seen in w.seen for text in results(seen)[-3:])
    assert "\n" not in stubs(w.seen[-1])[0] and "A long request. " * 100 in [b.text for b in w.seen[-1].blocks]
    assert await agent.counts() == {"read": 23}


async def test_an_open_failure_is_not_pruned(world):
    w = world(prune=PRUNE)
    agent = w.agent().user("Go")
    for number in range(10):
        await agent.step("bash" if number == 2 else "read", result=("Error: " if number == 2 else "") + OUTPUT)
    assert stubs(w.seen[-1]) and f"Error: {OUTPUT}" in results(w.seen[-1])


@pytest.mark.parametrize(("options", "model"), [({}, "any"), ({"prune": PRUNE}, "claude-opus-5-6")])
async def test_nothing_is_pruned_by_default_or_in_a_bound_history(world, options, model):
    w = world(**options)
    agent = w.agent("messages", model=model).user("Go")
    for _ in range(16):
        await agent.step(result=OUTPUT)
    assert not stubs(w.seen[-1])


async def test_a_stub_says_that_an_image_went_with_its_result(world):
    w = world(prune=PRUNE)
    agent = w.agent("messages").user("Go")
    await agent.step(result=OUTPUT)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    agent.history[-1]["content"][0]["content"] = [{"type": "text", "text": OUTPUT}, image]
    for _ in range(10):
        await agent.step(result=OUTPUT)
    assert ["an image" in stub for stub in stubs(w.seen[-1])[:2]] == [True, False]
