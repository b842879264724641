"""A loss is seen across conversations too, and a cure is offered only where it would help."""

import tomllib

import pytest

from proxy.cli.tables import print_stats
from tests.accounting.test_misses import misses
from tests.repair.test_losses import run
from tests.repair.test_moved_lines import RULES, clock_line

CLOCK = 'repair = ["clock"]'
PRICES = {"*": {"input": 1, "read": 0.1, "output": 0}}


def clocked(number):
    return f"It is 9:0{number} AM.\n{RULES}"


async def questions(w, system_at, *, shuffles=False, pause=7):
    for number in range(6):
        w.now += pause
        tools = ("read", "bash")[:: -1 if number % 2 else 1] if shuffles else ()
        await w.agent(system=system_at(number), tools=tools).user(f"Question {number}").send()
    return await w.get("stats")


@pytest.mark.parametrize("habit", ["a clock", "a gauge", "both"])
async def test_conversations_of_one_request_show_their_loss_and_then_their_saving(world, habit):
    async def stats(**settings):
        w = world(prices=PRICES, **settings)
        systems = {"a gauge": lambda n: f"Load: {n}\n{RULES}"}
        return await questions(w, systems.get(habit, lambda n: f"{clock_line(w)}\n{RULES}"), shuffles=habit == "both")

    before = await stats()
    (loss,) = before["losses"].values()
    after = await stats(**tomllib.loads(loss["cure"]))
    assert loss["requests"] == 5 and not after["losses"]
    gained = before["cost_usd"] - after["cost_usd"]
    assert loss["usd"] == pytest.approx(gained, rel=0.15) == after["estimates"]["saved"]["repair"]["usd"]


@pytest.mark.parametrize(
    ("system_at", "pause"),
    [(clocked, 3600), (lambda n: f"You are helper {n}.\n{RULES}", 7), (lambda n: f"It is 9:0{n} AM.", 7)],
    ids=["expired anyway", "other prompts", "too short"],
)
async def test_a_first_request_that_could_have_read_nothing_has_lost_nothing(world, system_at, pause):
    assert (await questions(world(), system_at, pause=pause))["losses"] == {}


async def test_a_cure_says_where_it_belongs_and_is_not_offered_once_it_is_there(world, capsys):
    w = world()
    agent = w.agent(id="c1").user("Go")
    for number in range(3):
        if number == 2:
            print_stats(await w.get("stats"))
            assert "the cure belongs under [defaults]" in capsys.readouterr().out
            w.reconfigure(repair=["clock"])
        agent.system = clocked(number)
        await agent.step()
    last, loss = (await misses(w, agent))[-1], (await w.get("stats"))["losses"]["system_changed"]
    assert "cure" not in last and "began before it was set" in last["hint"]
    assert (loss["requests"], loss["cure"], loss["cures"]) == (2, None, {}) and "in the config now" in loss["note"]


@pytest.mark.parametrize(("repair", "cure"), [([], CLOCK), (["clock"], None)])
async def test_observing_is_named_as_what_keeps_a_cure_from_working(world, repair, cure):
    miss, _ = await run(w := world(mode="observe", repair=repair), "chat", clocked, False)
    loss = (await w.get("stats"))["losses"]["system_changed"]
    assert miss.get("cure") == loss["cure"] == cure
    assert "observe" in miss["hint"] and "observe" in loss["note"]


async def test_no_cure_is_offered_where_a_header_overrules_it(world):
    w = world()
    agent = w.agent(id="c1", headers={"x-agentbar-mode": "observe"}).user("Go")
    for number in range(2):
        agent.system = clocked(number)
        await agent.step()
    miss = (await misses(w, agent))[-1]
    assert "cure" not in miss and "X-Agentbar-Mode: observe" in miss["hint"]
