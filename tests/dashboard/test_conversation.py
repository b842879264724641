import re

import pytest
from playwright.async_api import expect

from proxy.simulator.replies import Say, ToolUse
from tests.support.reports import loop

pytestmark = pytest.mark.asyncio(loop_scope="module")
LONG_PROMPT = "Be useful. " * 500


async def test_each_step_shows_its_tokens_its_miss_and_the_exact_block(site):
    s = await site(refresh="always")
    agent, blocks = s.world.agent(id="c1", system=LONG_PROMPT).user("Fix it"), []
    todos = [{"content": "Find it", "status": "completed"}, {"content": "Mend it", "status": "in_progress"}]
    for number in range(3):
        agent.system = "It is 10:30.\n" * (number == 2) + LONG_PROMPT
        await agent.step("write_todos", {"todos": todos}, f"Updated {number}")
        blocks.append(s.world.block)
    await s.open()
    await s.names().click()

    steps = s.card("Steps").locator(".steps button")
    await expect(steps).to_contain_text([f"{seen.tokens.read:,} of {seen.tokens.input:,}" for seen in s.world.seen])
    await expect(s.card("Plan").get_by_role("listitem")).to_have_text(["completedFind it", "in progressMend it"])
    await expect(s.card("Chosen step")).to_contain_text("system changed (line 1). That line holds a date or a time")
    await steps.last.focus()
    for block in reversed(blocks):
        assert await s.page.locator("pre").text_content() == block
        await s.page.keyboard.press("ArrowUp")
    await expect(steps.first).to_be_focused()
    await s.page.go_back()
    await expect(s.tile("Requests")).to_have_text("3")


async def test_a_first_request_says_why_it_has_no_block(site):
    s = await site()
    await s.world.agent(id="c1").user("Fix it").send()
    await s.open()
    await s.names().click()
    await expect(s.card("Chosen step")).to_contain_text("No block was added to this request. There was nothing to say.")


async def test_a_step_without_a_fresh_block_says_so_and_stays_chosen(site):
    s = await site(mode="append", constraints=["Be brief"])
    agent = s.world.agent(id="c1").user("Fix it")
    for _ in range(3):
        await agent.step()
    assert agent.result == "unchanged"
    kept = s.world.block
    await s.page.clock.install()
    await s.open("conversation=c1")
    await s.card("Steps").get_by_role("button").last.click()
    await agent.user("And more").send()
    await s.tick()
    await expect(s.card("Steps").get_by_role("listitem")).to_have_count(4)
    await expect(s.card("Chosen step")).to_contain_text("No fresh block")
    assert await s.page.locator("pre").text_content() == kept


async def with_a_looping_helper(s):
    await s.world.agent(id="c1").user("The main task").step()
    return await loop(s.world.agent(id="c1", system="Search.", tools=["read"]).user("A side task"))


async def test_a_badged_row_opens_the_thread_that_has_the_alert_among_named_threads(site):
    s = await site()
    await with_a_looping_helper(s)
    await s.open()
    await s.names().click()
    await expect(s.card("Threads").get_by_role("link")).to_have_text(["main", "sub-agent: A side task"])
    await expect(s.card("Threads").locator("[aria-current=true]")).to_contain_text("sub-agent")
    await expect(s.card("What happened")).to_contain_text("alert: failing")
    await s.card("Threads").get_by_role("link", name="main").click()
    await expect(s.page.locator("main")).to_contain_text("Goal: The main task")


async def test_the_page_goes_on_updating_after_a_thread_is_picked(site):
    s = await site()
    helper = await with_a_looping_helper(s)
    await s.page.clock.install()
    await s.open("conversation=c1")
    await (picked := s.card("Threads").get_by_role("link", name="sub-agent")).click()
    await expect(s.card("Steps").get_by_role("listitem")).to_have_count(4)
    await helper.step()
    await s.tick()
    await expect(s.card("Steps").get_by_role("listitem")).to_have_count(5)
    await expect(picked).to_be_focused()


async def test_its_cost_is_its_rows_and_says_what_it_leaves_out(site):
    s = await site(prices={"any-model": {"input": 1000, "output": 1000}})
    await with_a_looping_helper(s)
    await s.world.agent(id="c1", system="Name it.", tools=(), model="unpriced").user("A title").send()
    cost = f"${(await s.world.get('conversations'))['conversations'][0]['cost_usd']:.2f}"
    await s.open()
    await expect(s.card("Conversations")).to_contain_text(f"{cost}or more")
    await s.names().click()
    await expect(s.page.locator(".tiles")).to_contain_text(f"{cost}over 3 threads; leaves out 1 request with no price")


async def test_the_story_leads_to_the_steps_of_refusals_and_alerts_and_the_block_shows_what_changed(site):
    flow = {"starts_on": ["read"], "steps": [{"name": "look", "tool": "read"}, {"name": "pay", "tool": "bash"}]}
    s = await site(
        enforce=["flows"], flows={"refund": flow}, budget={"steps": 20}, refresh="always", constraints=["Be brief"]
    )
    agent = s.world.agent(id="c1").user("Refund it")
    await agent.send(Say(calls=[ToolUse("bash", {})]), "I must look first.")
    await loop(agent.user("Look, then"))
    await agent.user("Stop").send()
    await s.open("conversation=c1")
    events = s.card("What happened").get_by_role("button")
    await expect(events).to_contain_text(
        ["Step 1refused: bash", "Step 2call failed", "Step 4alert: failing", "Step 6cleared: failing"]
    )
    await expect(s.card("Rules").get_by_role("row").last).to_have_text(re.compile("^refusedflowsbash.*1$"))
    await expect(s.card("Flows")).to_contain_text("at look")
    await expect(s.card("Budget")).to_contain_text("6 of 20")

    await events.filter(has_text="alert: failing").click()
    await expect(s.card("Chosen step")).to_contain_text("at step 4")
    await expect(s.card("Chosen step").locator("ins")).to_contain_text(["tools: read 2", "alert:"])
    await expect(s.card("Chosen step").locator("del")).to_contain_text(["tools: read 1"])
    await expect(s.card("Chosen step").locator("ins", has_text="constraints:")).to_have_count(0)

    await s.page.get_by_role("link", name="Overview", exact=True).click()
    await expect(s.card("Rules").get_by_role("row", name="flows").locator(".figure")).to_have_text(["1", "0"])


async def test_a_conversation_that_has_only_facts(site):
    s = await site()
    await s.world.admin("PATCH", "conversations/early", json={"goal": "Be ready", "slots": {"order": 7}})
    await s.open()
    await s.page.get_by_role("link", name="early").click()
    await expect(s.card("Steps")).to_contain_text("No request")
    await expect(s.card("Slots").get_by_role("cell")).to_have_text(["order", "7", "app"])


async def test_each_of_many_sub_agents_has_a_name_of_its_own(site):
    s = await site()
    await s.world.agent(id="c1").user("Review it all").step()
    for number in range(63):
        task = "You review one file of a large change. " * (3 if number < 60 else 30) + f"Yours is part{number}.py"
        await s.world.agent(id="c1", system="Review.", tools=["read"]).user(task).step()
    await s.open("conversation=c1")
    names = await s.card("Threads").get_by_role("link").all_inner_texts()
    assert len(set(names)) == 64
    assert all(f"part{number}.py" in names[number + 1] for number in range(60))
