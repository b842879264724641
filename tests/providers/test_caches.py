"""What the proxy costs under each kind of cache, request by request."""

import pytest

from proxy.simulator.caches import EndCache, MarkerCache, PrefixCache
from tests.support.markers import HOUR, MARKER, markers_of, move_marker
from tests.support.provider import StrictProvider
from tests.support.world import blocks_in

INTERVAL = 128
BLOCK_OVERHEAD = 4  # A message's own tokens in the simulator, and its rounding.


async def excesses(w, agent, cache, mark=None):
    """For each request, the uncached tokens beyond direct's and beyond its fresh block; and one step's tokens."""
    direct, found = StrictProvider(cache=cache, clock=lambda: w.now), []
    agent.system = "Be useful. " * 400
    agent.user("Fix it")
    for number in range(14):
        if mark:
            mark(agent)
        own = agent.as_sent_directly(direct).tokens
        await agent.step(result=("Error: no luck " if number % 4 == 3 else "fine ") * 60)
        sent = w.seen[-1].tokens
        fresh = len(w.block) // 4 + BLOCK_OVERHEAD if agent.result == "injected" else 0
        found.append((sent.input - sent.read) - (own.input - own.read) - fresh)
        w.now += 20
    assert own.read > own.input * 0.8
    return found, own.input - direct.seen[-2].tokens.input


@pytest.mark.parametrize(
    ("cache", "dialect", "model", "marking", "replaces"),
    [
        (lambda: PrefixCache(INTERVAL), "chat", "gpt-4.1", None, True),
        (lambda: PrefixCache(INTERVAL), "responses", "gpt-5.5", None, True),
        (lambda: PrefixCache(1), "chat", "deepseek-v4", None, False),
        (EndCache, "responses", "gpt-5.6", None, False),
        (EndCache, "chat", "gpt-6.1", None, False),
        (EndCache, "chat", "azure-deployment", None, False),
        (MarkerCache, "messages", "claude-sonnet-4-6", "moving", True),
        (MarkerCache, "messages", "claude-sonnet-4-6", "automatic", True),
        (MarkerCache, "chat", "anthropic/claude-sonnet-4.6", "moving", True),
        (MarkerCache, "chat", "qwen3-coder-plus", "moving", False),
        (MarkerCache, "messages", "claude-opus-5-5", "moving", False),
        (MarkerCache, "messages", "claude-opus-5-5", "automatic", False),
        (MarkerCache, "chat", "anthropic/claude-opus-5.5", "moving", False),
    ],
)
async def test_auto_costs_no_more_than_the_fresh_block(world, cache, dialect, model, marking, replaces):
    w = world(provider={"cache": cache()}, tools={"read": {"limit": 99}})  # What is left is news at every step.
    agent = w.agent(dialect, model=model, **({"cache_control": MARKER} if marking == "automatic" else {}))
    found, step = await excesses(w, agent, cache(), move_marker if marking == "moving" else None)
    assert max(found) <= (step + INTERVAL if replaces else 0)
    assert (len(blocks_in(w.seen[-1])) == 1) == replaces


async def test_a_plain_replaced_tail_fails_that_bound_on_the_end_of_prompt_cache(world):
    w = world(mode="replace", provider={"cache": EndCache()}, refresh="always")
    found, step = await excesses(w, w.agent("responses", model="gpt-5.6"), EndCache())
    assert min(found[1:]) > step + INTERVAL
    assert not any(seen.tokens.read for seen in w.seen)


async def test_in_replace_an_automatic_marker_moves_to_the_clients_last_block_with_its_ttl(world):
    w = world(refresh="always")
    await w.agent("messages", model="claude-sonnet-4-6", cache_control=HOUR).user("Fix it").send()
    assert "cache_control" not in w.seen[-1].body
    ours = {"type": "text", "text": w.block}
    assert w.seen[-1].items[-1]["content"] == [{"type": "text", "text": "Fix it", "cache_control": HOUR}, ours]


@pytest.mark.parametrize("mode", ["replace", "append"])
async def test_four_markers_stay_four_and_keep_their_ttl(world, mode):
    w = world(mode=mode, cache_markers="add", refresh="always")
    agent = w.agent("messages", system=[{"type": "text", "text": text, "cache_control": HOUR} for text in "abc"])
    await agent.user([{"type": "text", "text": "Fix it", "cache_control": HOUR}]).send()
    assert markers_of(w.seen[-1]) == [HOUR] * 4 and w.seen[-1].blocks[-1].marker is None
    assert agent.result == "injected"


async def test_an_inline_block_inside_a_marked_block_is_kept(world):
    w = world(mode="replace", placement="inline", provider={"cache": MarkerCache()})
    found, _ = await excesses(w, w.agent("messages"), MarkerCache(), move_marker)
    assert max(found) <= 0


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "claude-opus-5-5"])
@pytest.mark.parametrize("dialect", ["messages", "chat"])
@pytest.mark.parametrize(("setting", "caches"), [("keep", False), ("add", True)])
async def test_markers_are_added_only_on_request(world, model, dialect, setting, caches):
    w = world(cache_markers=setting, provider={"cache": MarkerCache()})
    agent = w.agent(dialect, model=model, system="Be useful. " * 400).user("Fix it")
    for _ in range(3):
        await agent.step()
    assert (w.seen[-1].tokens.read > 1000) == caches and len(markers_of(w.seen[-1])) == caches


@pytest.mark.parametrize("options", [{"cache_control": MARKER}, {}])
@pytest.mark.parametrize("empty", ["", None, []])
async def test_an_empty_result_cannot_be_marked_and_stays(world, options, empty):
    w = world(cache_markers="add", refresh="always")
    agent = w.agent(model="anthropic/claude-sonnet-4.6", **options).user("Fix it")
    await agent.step(result=empty)
    await agent.send(keep=False)
    assert agent.result == "injected" and w.seen[-1].items[-2] == agent.history[-1]


async def test_a_marker_on_the_clients_stale_block_moves_to_the_part_before(world):
    w = world()
    stale = {"type": "text", "text": "<agent_status>old</agent_status>", "cache_control": HOUR}
    await w.agent("messages", system=[{"type": "text", "text": "Be useful."}]).user("Fix it").user([stale]).send()
    assert [(block.text, block.marker) for block in w.seen[-1].blocks[2:]] == [
        ("Be useful.", None),
        ("Fix it", HOUR),
        (w.block, None),
    ]


async def test_an_automatic_marker_goes_to_the_last_block_even_if_an_earlier_one_is_marked(world):
    w = world(refresh="always")
    parts = [{"type": "text", "text": "A document", "cache_control": MARKER}, {"type": "text", "text": "Fix it"}]
    await w.agent("messages", cache_control=MARKER).user(parts).send()
    assert [block.marker for block in w.seen[-1].blocks[-3:]] == [MARKER, MARKER, None]
