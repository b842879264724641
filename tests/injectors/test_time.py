import pytest

from tests.injectors.driving import after, alerts, begin, chores, lines, tell
from tests.support.agent import everywhere
from tests.support.world import extends


async def taking(agent, *durations, tool="bash"):
    for seconds in durations:
        await agent.step(tool)
        agent.world.now += seconds
    return await after(agent)


def clients_texts(seen):
    return [block.text for block in seen.blocks if block.role == "user" or block.kind == "result"]


async def test_time_is_in_the_tenants_zone_with_the_age_of_the_run_and_a_long_gap(world):
    agent = begin(world, timezone="Asia/Tokyo", refresh="always")
    assert lines(await after(agent), "time") == ["2027-01-15 17:00:00 JST"]
    assert lines(await taking(agent, 12, 350), "time") == ["2027-01-15 17:06:02 JST, 6m since start, 5m since reply"]


async def test_a_deadline_paces_then_warns_then_ends_the_work(world):
    agent = begin(world)
    await tell(agent, deadline="2027-01-15T09:00:00Z")
    [line] = lines(await taking(agent, 600), "deadline")
    assert "09:00:00 UTC, 50m left" in line and "essential" in line
    assert await alerts(agent) == {}
    assert "wrap up" in await taking(agent, 2400)
    assert await alerts(agent) == {"deadline": None}
    block = await taking(agent, 900)
    assert "passed 5m ago" in block and "report what you have" in block


@everywhere
async def test_timestamps_say_when_we_first_saw_a_message_and_never_change(world, dialect):
    agent = begin(
        world, dialect, timestamps=True, mode="append", timezone="Europe/Paris", refresh="always", placement="user"
    )
    await taking(agent, 61, 61)
    texts, seen = clients_texts(agent.world.seen[-1]), agent.world.seen
    stamped = ["[2027-01-15 09:00:00] Fix it", "[2027-01-15 09:01:01] ok", "[2027-01-15 09:02:02] ok"]
    assert [text for text in texts if not text.startswith("<agent_status>")] == stamped
    assert extends(seen[2], seen[1]) and extends(seen[1], seen[0])


@everywhere
async def test_what_predates_us_gets_no_timestamp_and_no_age(world, dialect):
    elsewhere = begin(world, dialect)
    await after(elsewhere, *chores(2))
    agent = elsewhere.fork(world=world(timestamps=True, refresh="always", placement="user"))
    block = await taking(agent, 90)
    texts = clients_texts(agent.world.seen[-1])
    assert texts[:4] == ["Fix it", "contents 0", "contents 1", "[2027-01-15 08:01:30] ok"]
    assert "read 2" in block and "since start" not in block


@pytest.mark.parametrize(("user_speaks", "clocks"), [(False, 1), (True, 0)])
async def test_an_hour_of_work_without_the_user_brings_the_time_once(world, user_speaks, clocks):
    agent = begin(world, mode="replace")
    for step in range(30):
        await agent.step("read", {"path": f"{step}.txt"})
        agent.world.now += 150
        if user_speaks and step == 15:
            await agent.send("Shall I go on?")
            agent.user("Yes")
    assert sum("since start" in str(seen.body) for seen in agent.world.seen) == clocks
