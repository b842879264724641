"""A change is named whenever it cost tokens, its cure works, and what repair saved is near what it did save."""

import tomllib

import pytest

from proxy.exchange.report import Report
from tests.accounting.test_misses import misses
from tests.repair.test_moved_lines import RULES, clock_line
from tests.support.agent import everywhere

HABITS = {
    "a clock on the last line": (lambda n: f"{RULES}\nIt is 9:0{n} AM.", False, 'repair = ["clock"]'),
    "an epoch": (lambda n: f"{RULES}\nnow={1_800_000_000 + n}", False, 'repair = ["clock"]'),
    "shuffled tools": (lambda n: RULES, True, 'repair = ["tool_order"]'),
    "both": (lambda n: f"It is 9:0{n} AM.\n{RULES}", True, 'repair = ["clock", "tool_order"]'),
    "a gauge": (
        lambda n: f"{RULES}\n- **Queue depth**: {n}",
        False,
        r'volatile_lines = ["^- \\*\\*Queue depth\\*\\*:"]',
    ),
    "a gauge and a clock": (
        lambda n: f"It is 9:0{n} AM.\nLoad: {n}\n{RULES}",
        False,
        'repair = ["clock"]\nvolatile_lines = ["^Load:"]',
    ),
}


async def run(w, dialect, system_at, shuffles):
    agent = w.agent(dialect, id="c1").user("Fix it. " * 50)
    for number in range(3):
        agent.system, agent.tools = system_at(number), agent.tools[::-1] if shuffles else agent.tools
        await agent.step()
    return (await misses(w, agent))[1:]


@everywhere
@pytest.mark.parametrize("habit", HABITS)
async def test_a_miss_says_what_it_cost_and_its_cure_works(world, dialect, habit):
    system_at, shuffles, cure = HABITS[habit]
    first, second = await run(w := world(mode="append"), dialect, system_at, shuffles)
    assert first["cure"] == second["cure"] == cure
    assert second["tokens"] == w.seen[-2].tokens.input - w.seen[-1].tokens.read > 0
    assert await run(world(**tomllib.loads(cure)), dialect, system_at, shuffles) == [None, None]


@pytest.mark.parametrize("settings", [{}, {"repair": ["clock"]}])
async def test_no_cure_is_offered_for_a_prompt_that_is_rewritten(world, settings):
    found = await run(world(**settings), "chat", lambda n: f"It is 9:0{n} AM.\n{RULES}\nBe {'very ' * n}brief.", False)
    assert [(miss["cause"], miss.get("cure")) for miss in found] == [("system_changed", None)] * 2
    assert found[0]["place"] == ("line 4" if settings else "line 1")


@everywhere
async def test_a_late_edit_of_the_history_is_named_though_most_was_read(world, dialect):
    w = world()
    agent = w.agent(dialect, id="c1", system=RULES).user("Fix it. " * 40)
    await agent.step()
    await agent.step()
    agent.history[0] = w.agent(dialect).user("Mend it. " * 40).history[0]
    await agent.step()
    miss = (await misses(w, agent))[-1]
    assert miss["cause"] == "history_changed" and 90 < miss["tokens"] < w.seen[-1].tokens.read / 2


@everywhere
@pytest.mark.parametrize("clock_is_first", [True, False])
async def test_the_saving_is_near_the_difference_that_repair_makes(world, dialect, clock_is_first, monkeypatch):
    saved, close = [], Report.close
    monkeypatch.setattr(Report, "close", lambda report: (saved.append(report.stats.saved), close(report)))
    reads = []
    for w in (world(), world(repair=["clock"])):
        agent = w.agent(dialect, id="c1").user("Fix it. " * 500)
        for _ in range(2):
            w.now += 7
            agent.system = f"{clock_line(w)}\n{RULES}" if clock_is_first else f"{RULES}\n{clock_line(w)}"
            await agent.step()
        reads.append(w.seen[-1].tokens.read)
    await agent.step()  # The clock has not moved, so this one would have been read anyway.
    assert saved == [{}, {}, {}, {"repair": pytest.approx(reads[1] - reads[0], rel=0.05)}, {}]
