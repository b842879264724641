from proxy.simulator.replies import Say, ToolUse
from tests.injectors.driving import after, alerts, begin, chores, lines
from tests.support.agent import everywhere
from tests.support.world import extends

PER_MERCHANT = {"phone": {"limit": 2, "per": "merchant"}}


def call(merchant, topic):
    return "phone", {"merchant": merchant, "topic": topic}, f"about {topic}"


def results_in(seen):
    return [block.text for block in seen.blocks if block.kind == "result"]


@everywhere
async def test_calls_that_share_an_id_each_count_once_with_their_own_result(world, dialect):
    agent = begin(world, dialect, refresh="always")
    agent.world.provider.strict = False
    for name, result in [("read", "fine"), ("bash", "Exit code 1"), ("read", "fine too")]:
        await agent.step(name, result=result, call_id="call_0")
    for _ in range(2):
        assert lines(await after(agent), "tools") == ["read 2, bash 1 (1 failed)"]


@everywhere
async def test_results_out_of_order_go_to_their_own_calls(world, dialect):
    agent = begin(world, dialect, refresh="always")
    await agent.send(Say(calls=[ToolUse("read", {}), ToolUse("bash", {})]))
    agent.calls.reverse()
    assert lines(await after(agent.results("Exit code 1", "fine")), "tools") == ["bash 1 (1 failed), read 1"]


@everywhere
async def test_a_limit_shows_what_is_left_and_alerts_when_reached(world, dialect):
    agent = begin(world, dialect, tools={"read": {"limit": 3}})
    block = await after(agent, *chores(2))
    assert block == "<agent_status>\nstep 3\ntools: read 2 (1 more allowed)\n</agent_status>"
    assert "tools: read 3 (no more allowed)" in await after(agent, ("read", {}, "more"))
    assert await alerts(agent) == {"limit": 3}


async def test_a_limit_counts_each_value_apart(world):
    agent = begin(world, tools=PER_MERCHANT)
    block = await after(agent, call("Acme", 1), call("Bolt", 2))
    assert lines(block, "limit") == ['phone for "Bolt": 1 more allowed']
    assert await alerts(agent) == {}
    block = await after(agent, call("Acme", 3))
    assert lines(block, "limit") == ['phone for "Acme": no more allowed']
    assert await alerts(agent) == {"limit": 2}


@everywhere
async def test_a_rewind_forgets_plain_calls_but_not_limited_ones(world, dialect):
    agent = begin(world, dialect, tools=PER_MERCHANT, refresh="always")
    await agent.step("bash")
    rewound = agent.fork()
    await after(agent, call("Acme", 1), *chores(1))
    block = await after(rewound, call("Acme", 1))
    assert lines(block, "tools") == ["phone 1, bash 1"]
    assert lines(block, "limit") == ['phone for "Acme": no more allowed; 1 in a discarded branch']


async def test_recency_says_how_long_ago_and_how_often(world):
    agent = begin(world, tools={"phone": {"recency": True}})
    for topic, pause in enumerate([700, 30, 0]):
        await agent.step(*call("Acme", topic))
        await agent.step()
        agent.world.now += pause
    agent.world.now += 90
    assert lines(await after(agent), "last_call") == ["phone 2 steps ago (1m 30s), 2 seen in the last 10m"]


@everywhere
async def test_number_calls_marks_each_result_for_good(world, dialect):
    agent = begin(world, dialect, number_calls=True, mode="append")
    await after(agent, ("read", {}, "a"), ("bash", {}, "b"), ("read", {"n": 2}, "c"))
    seen = agent.world.seen
    assert results_in(seen[-1]) == ["a\n[read call #1]", "b\n[bash call #1]", "c\n[read call #2]"]
    assert extends(seen[-1], seen[-2])


async def test_results_are_unmarked_by_default(world):
    agent = begin(world)
    await after(agent, ("read", {}, "a"))
    assert results_in(agent.world.seen[-1]) == ["a"]
