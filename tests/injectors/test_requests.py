"""Which of the user's requests the block quotes."""

import pytest

from tests.injectors.driving import after, begin, chores, lines, todos

LONG = "Mend the date parser so that it reads every form. " + "Keep the change small and tidy. " * 30


async def then(agent, words, steps=6):
    await agent.send("Done so far.")
    return await after(agent.user(words), *chores(steps))


@pytest.mark.parametrize(
    ("request_", "ending"), [(LONG, "Never push to main."), ("请修复解析器。" * 60, "不要改动测试。")]
)
async def test_a_long_request_keeps_its_ending(world, request_, ending):
    [quoted] = lines(await after(begin(world, request=request_ + ending), *chores(6)), "first_request")
    assert quoted.startswith('"' + request_[:20]) and quoted.endswith(ending + '"') and len(quoted) < 170


async def test_a_secret_that_reaches_into_the_ending_stays_hidden(world):
    block = await after(begin(world, request=LONG + "Use sk-" + "a1" * 60), *chores(6))
    assert "a1a1" not in block and block.count("[redacted]") == 1


@pytest.mark.parametrize(
    "words", ["continue", "Yes, please!", "ok go ahead", "B.", "继续", "продолжай", "yep, looks good"]
)
async def test_mere_assent_is_no_request(world, words):
    block = await then(begin(world), words)
    assert lines(block, "first_request") == ['"Fix it"'] and not lines(block, "latest_request")


@pytest.mark.parametrize("words", ["no", "stop", "commit", "go to bed", "yes, but not the tests", "好的，先提交"])  # noqa: RUF001
async def test_a_short_request_is_one_all_the_same(world, words):
    block = await then(begin(world), words)
    assert lines(block, "latest_request") == [f'"{words}"'] and "Fix it" not in block


async def test_an_older_request_stands_beside_the_newest_while_its_plan_is_open(world):
    agent = begin(world)
    await after(agent, todos("in_progress", "pending"), *chores(6))
    assert "Fix it" not in await then(agent, "Use tabs", 1)
    block = await after(agent, todos("completed", "in_progress"), *chores(5))
    assert (lines(block, "plan_began_with"), lines(block, "latest_request")) == (['"Fix it"'], ['"Use tabs"'])
    assert "Fix it" not in await after(agent, todos("completed", "completed"), *chores(1))


async def test_a_plan_that_a_newer_request_has_left_behind_goes_until_it_is_taken_up(world):
    agent = begin(world)
    await after(agent, todos("in_progress", "pending"))
    block = await then(agent, "Forget that, write the changelog")
    assert "Task 1" not in block and "Fix it" not in block
    assert "Task 2" in await after(agent, todos("completed", "in_progress"))


@pytest.mark.parametrize(("request_text", "is_quoted"), [("Which commit broke it?", False), ("Can you fix it?", True)])
async def test_a_question_is_over_once_the_user_agrees_to_what_followed(world, request_text, is_quoted):
    agent = begin(world, request=request_text)
    await agent.send()
    block = await after(agent.user("yes"), *chores(7))
    assert bool(lines(block, "first_request")) == is_quoted
