import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"X-Conversation-Id": "ours", "thread-id": "theirs"}, "ours"),
        ({"X-Claude-Code-Session-Id": "a", "x-session-id": "b"}, "a"),
        ({"thread-id": "a", "session-id": "b"}, "a"),
        ({"x-parent-session-id": "p", "x-acme-session-id": "a"}, "a"),
        ({"X-Conversation-Id": "注文/42".encode()}, "注文/42"),
    ],
)
async def test_the_id_comes_from_the_first_header_that_gives_one(world, headers, expected):
    agent = world().agent(headers=headers).user("Hi")
    await agent.send()
    assert agent.id == (await agent.state())["id"] == expected


async def test_user_and_cache_key_and_a_parents_id_name_no_conversation(world):
    w = world()
    agents = [w.agent(user="u", prompt_cache_key="k", headers={"x-parent-session-id": "p"}) for _ in range(2)]
    for agent in agents:
        await agent.user("Hi").send()
    assert len({"u", "k", "p", *(agent.id for agent in agents)}) == 5


@pytest.mark.parametrize(
    ("header", "value", "cause"),
    [
        ("x-agentbar-mode", "sometimes", "X-Agentbar-Mode must be one of"),
        ("x-conversation-id", "x" * 201, "X-Conversation-Id must be at most"),
        ("x-agentbar-facts", "{", "X-Agentbar-Facts: expected a JSON object"),
        ("x-agentbar-facts", '{"gaol": "x"}', "gaol: unknown field"),
        ("x-agentbar-facts", '{"flow": "x"}', "flow: no such flow"),
    ],
)
async def test_a_bad_header_of_ours_is_named_and_nothing_is_sent(world, header, value, cause):
    w = world()
    response = await w.agent(headers={header: value}).user("Hi").send()
    assert response.status_code == 400 and cause in response.json()["error"]["message"]
    assert not w.seen


@everywhere
async def test_without_an_id_a_history_is_followed_and_a_branch_becomes_a_new_conversation(world, dialect):
    w = world(mode="append", refresh="always")
    agent = w.agent(dialect).user("Fix it")
    first = (await agent.step(call_id="call_0")).headers["x-agentbar-conversation"]
    await agent.send(Say(calls=[ToolUse("bash", {}, "call_0")]))
    branch, shared = agent.fork(), w.seen[-1]
    await agent.results("one").step(call_id="call_0")
    await agent.send()
    await branch.results("another").send()
    assert agent.id == first != branch.id
    assert extends(w.seen[-1], shared)
    assert await agent.counts() == {"read": 2, "bash": 1}
    assert await branch.counts() == {"read": 1, "bash": 1}


async def test_the_same_opening_tomorrow_is_a_new_conversation_with_tomorrows_time(world):
    w = world(mode="append")
    ids = []
    for day in (15, 16):
        agent = w.agent().user("Hello")
        await agent.step(arguments={}, call_id="call_0")
        await agent.send("Hi.")
        assert all(f"time: 2027-01-{day}" in block for block in blocks_in(w.seen[-1]))
        ids.append(agent.id)
        w.now += 86400
    assert ids[0] != ids[1]


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("told_by", ["facts", "system", "message"])
async def test_strangers_who_open_alike_share_no_private_value(world, mode, told_by):
    w = world(mode=mode, refresh="always")
    agents = {}
    for name in ("first-secret", "second-secret"):
        facts = {"x-agentbar-facts": f'{{"slots": {{"account": "{name}"}}}}'} if told_by == "facts" else {}
        system = f"Working directory: /home/{name}" if told_by == "system" else "Be useful."
        place = f"<environment_context><cwd>/{name}</cwd></environment_context>" if told_by == "message" else ""
        agents[name] = w.agent(headers=facts, system=system).user(f"{place}Hello")
    for _ in range(3):
        for name, agent in agents.items():
            await agent.step(arguments={}, call_id="call_0")
            assert all(name in block and block.count("secret") == 1 for block in blocks_in(w.seen[-1]))


async def test_strangers_who_get_the_same_greeting_each_keep_a_growing_history(world):
    w = world(mode="append", refresh="always")
    agents, openings = [w.agent().user("Hello") for _ in range(3)], []
    for agent in agents:
        await agent.send("How can I help?")
        openings.append(w.seen[-1])
        w.now += 5
    for number, agent in enumerate(agents):
        await agent.user(f"Order {number}").step()
        assert extends(w.seen[-1], openings[number])
    assert len({agent.id for agent in agents}) == 3


async def test_a_client_may_send_back_the_id_that_it_was_given(world):
    w = world(mode="append", refresh="always")
    agent = w.agent().user("Fix it")
    await agent.step(call_id="call_0")
    thread, agent.headers = agent.thread, {"x-conversation-id": agent.id}
    await agent.send()
    assert extends(w.seen[-1], w.seen[0]) and agent.thread == thread
    assert (await w.admin("PATCH", f"conversations/{agent.id}", json={"goal": "x"})).status_code == 200


@pytest.mark.parametrize(
    ("call_id", "headers", "crosses"),
    [("call_0", {}, False), (None, {}, True), ("call_0", {"x-codex-parent-thread-id": "c1"}, True)],
)
async def test_blocks_cross_to_another_id_only_on_proof_or_from_a_named_parent(world, call_id, headers, crosses):
    w = world(mode="append", constraints=["Be brief"])
    agent = w.agent(id="c1").user("Fix it")
    await agent.step(call_id=call_id)
    w.now += 5
    other = agent.fork(headers={"x-conversation-id": "c2", **headers})
    await other.send()
    assert extends(w.seen[-1], w.seen[0]) == crosses
    assert await other.counts() == {"read": 1}
    await w.admin("DELETE", "conversations/c1")
    w.runtime.ledger_cache.kept = type(w.runtime.ledger_cache.kept)(0)
    await other.user("More").send()
    assert extends(w.seen[-1], w.seen[-2])


async def test_a_rotated_key_and_a_new_date_in_the_system_prompt_split_nothing(world):
    w = world()
    for name in ("c1", None):
        agent = w.agent(id=name, system="Today is the 1st.", headers={"authorization": "Bearer a"}).user("Fix it")
        await agent.step()
        before = agent.id, agent.thread
        agent.system = "Today is the 2nd."
        await agent.send(headers={"authorization": "Bearer b"})
        assert (agent.id, agent.thread) == before


async def test_the_same_request_again_gets_the_same_bytes_until_facts_change_or_ten_minutes_pass(world):
    w = world(refresh="always")
    agent = w.agent(id="c1").user("Fix it")
    await agent.step()
    await agent.send(keep=False)
    first = w.block
    w.now += 590
    await agent.send(keep=False)
    assert w.block == first and await agent.counts() == {"read": 1}
    w.now += 20
    await agent.send(keep=False)
    assert "08:10:10" in w.block
    await w.admin("PATCH", "conversations/c1", json={"goal": "Ship"})
    await agent.send(keep=False)
    assert "goal: Ship" in w.block


async def test_state_outlasts_idling_and_a_restart(world, tmp_path):
    w = world(mode="append", top={"store": f"sqlite:///{tmp_path}/state.db"}, refresh="always")
    agent = w.agent(id="c1").user("Fix it")
    await agent.step()
    await w.admin("PATCH", "conversations/c1", json={"goal": "Ship"})
    w.now += 31 * 60
    await w.restart()
    await agent.send()
    assert extends(w.seen[-1], w.seen[0])
    assert "31m since start" in w.block and "goal: Ship" in w.block and "tools: read 1" in w.block
