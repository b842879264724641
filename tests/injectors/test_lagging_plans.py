"""A client's plan that the work has overtaken is not listed as if it were current."""

import pytest

from injectors.calls.call import Call
from injectors.events import ModelReplied, ToolReturned
from injectors.options import StatusOptions
from tests.injectors.driving import after, begin, chores, lines, tell, todos
from tests.injectors.working import Work


async def test_an_idle_plan_shrinks_to_its_age_until_it_is_updated(world):
    agent = begin(world, stale_plan_after=4)
    assert "Task 2" in await after(agent, todos("completed", "in_progress"), *chores(3))
    block = await after(agent, ("bash", {}))
    assert lines(block, "todos") == ["1 of 2 done when last updated, 4 steps ago"] and "Task 2" not in block
    assert "Task 2" in await after(agent, todos("completed", "in_progress"))


def test_many_calls_in_few_steps_overtake_a_plan_too(monkeypatch):
    work = Work().call(*todos("in_progress"))
    calls = [Call(str(number), "read", {"path": number}, str(number)) for number in range(20)]
    work.state.fold([ModelReplied(), *calls, *(ToolReturned(call.id, "text") for call in calls)])
    monkeypatch.setattr(StatusOptions, "whole_bar", True)
    assert work.line("todos") == "0 of 1 done when last updated, 1 step ago"


async def test_a_new_request_puts_a_plan_in_doubt_at_once_and_assent_does_not(world):
    agent = begin(world)
    await after(agent, todos("in_progress"))
    await agent.send("Shall I go on?")
    assert "Task 1" in await after(agent.user("yes"))
    await agent.send("Nearly there.")
    block = await after(agent.user("Is the server up?"))
    assert "when last updated" in block and "Task 1" not in block


async def test_the_apps_plan_stays_however_idle(world):
    agent = begin(world, stale_plan_after=2)
    await after(agent, todos("in_progress"))
    await tell(agent, todos=[{"id": "1", "content": "Ship it", "status": "pending"}])
    await after(agent, *chores(4))
    await agent.send("Nearly there.")
    assert "Ship it" in await after(agent.user("Is the server up?"), *chores(7))


@pytest.mark.parametrize("words", ["Are you done? Commit it.", "What is left?"])
async def test_a_question_about_the_work_is_no_new_request_and_brings_the_plan_up(world, words):
    agent = begin(world)
    assert "Task 2" not in await after(agent, *chores(12), todos("completed", "in_progress", "pending"), *chores(4))
    for _ in range(2):
        await agent.send("That is fixed.")
        block = await after(agent.user(words))
        assert '2 [in_progress] "Task 2"' in block and '3 [pending] "Task 3"' in block
    await after(agent, *chores(12))
    await agent.send("That is fixed.")
    assert "1 of 3 done when last updated" in await after(agent.user(words))
