"""A clock splits no conversation and joins no strangers, and a thread keeps the repairs that it began with."""

import re
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from proxy.history.preamble import Preambles
from proxy.planning.repair import POINTER
from proxy.simulator.replies import Say
from tests.repair.test_moved_lines import RULES, clock_line, system_of, tick
from tests.support.agent import everywhere
from tests.support.world import extends, prompt_of

ALL = {"repair": ["clock", "tool_order"], "volatile_lines": ["^Queue"]}
NONE = {"repair": [], "volatile_lines": []}


@everywhere
@pytest.mark.parametrize("settings", [ALL, NONE])
@pytest.mark.parametrize("tools", [(), ("read", "bash")])
async def test_unnamed_requests_with_a_clock_are_one_thread(world, dialect, settings, tools):
    w = world(**settings)
    agent, places = w.agent(dialect, tools=tools), set()
    for number in range(4):
        agent.tools = agent.tools[::-1]
        await tick(w, agent).user(f"Question {number}").send(f"Answer {number}")
        places.add((agent.id, agent.thread))
    assert len(places) == 1


@everywhere
@pytest.mark.parametrize(
    "prompts",
    [
        ("Now: 9:05 AM, with Ann", "Now: 9:05 AM, with Bob"),
        ("Now: 9:05 AM CET", "Now: 3:05 AM EST"),
        ("Now: 9:05 AM\nQueue of Ann", "Now: 9:05 AM\nQueue of Bob"),
        ("Now: 9:05 AM\nWebinar: 2027-01-15 11:00", "Now: 9:05 AM\nWebinar: 2027-01-15 12:00"),
    ],
)
async def test_nothing_passes_between_users_who_say_the_same(world, dialect, prompts):
    w = world(mode="append", **ALL)
    ann, bob = (w.agent(dialect, system=prompt) for prompt in prompts)
    for words in ("Hi", "Thanks"):
        await bob.user(words).send("Hello.")
        await ann.user(words).send("Hello.")
    await bob.user("Bye").send()
    assert ann.id != bob.id and prompts[0][-5:] not in str(prompt_of(w.seen[-1]))


@everywhere
@pytest.mark.parametrize(("first", "then"), [(ALL, NONE), (NONE, ALL)])
async def test_a_change_of_config_reaches_only_new_threads(world, dialect, first, then):
    w = world(mode="append", **first)
    agent = tick(w, w.agent(dialect, id="c1"), "Queue depth: 1\n").user("Fix it")
    await agent.step()
    w.reconfigure(**then)
    await agent.step()
    assert extends(w.seen[-1], w.seen[-2])
    await w.agent(dialect, id="c2", system=agent.system).user("Fix it").send()
    assert (system_of(w.seen[-1]) == agent.system) == (then is NONE)


def thinker(w, **options):
    return w.agent("messages", model="any-model", **options)


BINDS = {"profiles": {"any": {"models": "^any-model$", "binds_thinking": True}}, "provider": {"binds_thinking": True}}


async def test_thinking_that_was_signed_without_repair_keeps_its_prompt(world):
    w = world(mode="observe", **BINDS)
    agent = tick(w, thinker(w)).user("Fix it")
    await agent.step(thinking="Hm.")
    w.reconfigure(mode="auto", **ALL)
    await w.restart()
    await agent.step(thinking="Hm.")
    assert system_of(w.seen[-1]) == agent.system and not any(seen.refusal for seen in w.seen)


async def test_thinking_that_was_signed_after_a_plain_resend_keeps_its_prompt(world):
    w = world(**ALL, **BINDS)
    agent = tick(w, thinker(w, id="c1")).user("Hi")
    await agent.send(Say("Invalid request", status=400), Say("Hello.", thinking="Hm."))
    await agent.user("Go on").send()
    assert extends(w.seen[-1], w.seen[-2]) and agent.result == "skipped; reason=nothing_to_say"


async def test_thinking_that_was_signed_with_repair_keeps_the_pointer_where_no_block_fits(world):
    w = world(**ALL, **BINDS)
    agent = tick(w, thinker(w, id="c1")).user("Fix it")
    await agent.step(thinking="Hm.")
    await tick(w, agent).send(Say("Done.", thinking="Hm."))
    last_reading = clock_line(w)
    await tick(w, agent).send(keep=False)
    assert POINTER in system_of(w.seen[-1]) and last_reading in w.block and not any(seen.refusal for seen in w.seen)


@pytest.mark.parametrize("label", ["Current time:", "Context refreshed"])
@pytest.mark.parametrize("name", ["c1", None])
async def test_a_clock_that_is_written_once_stays_moved_as_it_ages(world, name, label):
    w = world(mode="append", **ALL)
    agent = w.agent(id=name, system=f"{label} 2027-01-15 08:00:00\n{RULES}").user("Fix it")
    await agent.step(call_id="call_1")
    first = agent.id
    w.now += 90_000
    await agent.step(call_id="call_2")
    assert agent.id == first and POINTER in system_of(w.seen[-1]) and extends(w.seen[-1], w.seen[-2])


async def test_other_times_do_not_become_clocks_in_a_thread_under_way(world):
    w = world(**ALL)
    agent, others = w.agent(id="c1").user("Fix it"), "Current time: 2024-05-15 15:00\nWebinar: 2027-01-15 08:10\n"
    for _ in range(3):
        await tick(w, agent, others).step()
        assert others in system_of(w.seen[-1])
        w.now += 300


@everywhere
async def test_a_conversation_that_was_filed_with_its_clock_goes_on(world, dialect, monkeypatch):
    """So did every version that knew no clocks."""
    w, read = world(mode="append"), Preambles.read

    def without_clocks(*arguments):
        system, tools = read(*arguments)
        return replace(system, steady=system.digest, timeless=system.digest), tools

    agent = tick(w, w.agent(dialect)).user("Hi")
    with monkeypatch.context() as patch:
        patch.setattr(Preambles, "read", without_clocks)
        await agent.send("Hello.")
    before = agent.id, agent.thread
    await agent.user("Go on").send()
    assert (agent.id, agent.thread) == before and extends(w.seen[-1], w.seen[-2])


def local_clock(w, hours):
    return f"Current time: {datetime.fromtimestamp(w.now + hours * 3600, UTC):%H:%M}"


@everywhere
@pytest.mark.parametrize("hours", [-8, 0.25, 12])
async def test_a_local_time_without_a_zone_is_not_shown_to_another_user(world, dialect, hours):
    w = world(mode="append", **ALL)
    users, readings = {0: w.agent(dialect), hours: w.agent(dialect)}, {0: [], hours: []}
    for words in ("Hi", "Thanks", "Bye"):
        for zone, agent in users.items():
            agent.system = local_clock(w, zone)
            readings[zone].append(agent.system)
            await agent.user(words).send("Hello.")
            shown = re.findall(r"Current time: \d\d:\d\d", str(prompt_of(w.seen[-1])))
            assert shown[-1] == agent.system and set(shown) <= set(readings[zone])
        w.now += 70


async def test_a_local_time_keeps_its_thread_over_midnight_and_while_it_is_not_renewed(world):
    w = world(mode="append", **ALL)
    agent, places = w.agent(), set()
    for pause, is_renewed in [(0, True), (3000, False), (60, True), (30_000, True)]:
        w.now += pause
        agent.system = local_clock(w, 9) if is_renewed else agent.system
        await agent.user(f"After {pause}").send("Hello.")
        places.add((agent.id, agent.thread))
    assert len(places) == 1


async def test_a_random_call_id_keeps_the_thread_of_a_user_who_changes_zone(world):
    w = world(mode="append", **ALL)
    agent = w.agent(system=local_clock(w, 0)).user("Fix it")
    await agent.step(call_id="call_Zq81LmXv03KdPw7TbN5cRy2H")
    await agent.send("Done.")
    first, agent.system = agent.id, local_clock(w, 1)
    await agent.user("Go on").send()
    assert agent.id == first and extends(w.seen[-1], w.seen[-2])
