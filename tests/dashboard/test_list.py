import pytest
from playwright.async_api import expect

from proxy.simulator.replies import Say, ToolUse
from tests.support.reports import ask, listed, loop

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_old_alerts_are_found_among_many_and_back_returns_to_the_list(site):
    s = await site()
    for number in range(4):
        await loop(s.world.agent(id=f"stuck-{number}").user("Go"))
        s.world.now += 1
    s.world.now += 2 * 86400
    for number in range(496):
        await ask(s.world, id=f"c{number}")
        s.world.now += 1
    stuck = [f"stuck-{number}" for number in (3, 2, 1, 0)]
    await s.open()
    await expect(s.names()).to_have_text([f"c{number}" for number in range(495, 487, -1)])
    await expect(s.card("Conversations")).to_contain_text("496 in this period")
    await expect(s.names("Older, with open alerts")).to_have_text(stuck)
    await s.page.get_by_role("link", name="4 conversations with open alerts").click()
    await expect(s.names()).to_have_text(stuck)
    await expect(s.card("Conversations")).to_contain_text("failing: The same call kept failing.")
    await s.names().first.click()
    await s.page.get_by_role("link", name="← Conversations").click()
    await expect(s.names()).to_have_text(stuck)

    await s.page.get_by_label("Open alerts").uncheck()
    await s.page.get_by_role("link", name="Older").click()
    await expect(s.card("Conversations")).to_contain_text("51 to 100 of 500")
    await s.names().last.click()
    await expect(s.card("Steps")).to_be_visible()
    await s.page.go_back()
    await expect(s.page.get_by_role("link", name="c396")).to_be_in_viewport()


async def test_part_of_an_id_is_searched_within_the_period_and_any_id_opens(site):
    s = await site()
    for name in ("job", "other", "job/steps"):
        s.world.now += 7200
        await ask(s.world, id=name)
    await s.open("page=list")
    await s.page.get_by_label("Part of an id").fill("jo")
    await s.page.keyboard.press("Enter")
    await expect(s.names()).to_have_text(["job/steps", "job"])
    await s.page.get_by_label("Period").select_option("1h")
    await expect(s.names()).to_have_text(["job/steps"])
    await s.names().click()
    await expect(s.page.get_by_role("heading", level=1)).to_have_text("job/steps")
    await expect(s.card("Steps").get_by_role("listitem")).to_have_count(1)

    await s.page.goto(f"{s.url}#page=list&period=1h&q=oth")
    await s.page.get_by_role("link", name="Look in all time").click()
    await expect(s.names()).to_have_text(["other"])


async def test_a_refresh_leaves_what_is_being_typed(site):
    s = await site()
    await s.page.clock.install()
    await s.open("page=list")
    await (field := s.page.get_by_label("Part of an id")).fill("half")
    await ask(s.world, id="c1")
    await s.tick()
    await expect(s.names()).to_have_text(["c1"])
    await expect(field).to_be_focused()
    await expect(field).to_have_value("half")


async def test_erasing_a_label_counts_past_the_other_filters_and_needs_it_typed(site):
    s = await site(labels=["user"])
    for name, user in [("a1", "42"), ("b1", "42"), ("a2", "7")]:
        await ask(s.world, f"user={user}", id=name)
    await s.open("page=list&q=a")
    await s.page.get_by_label("Label's value").fill("42")
    await s.page.keyboard.press("Enter")
    await expect(s.names()).to_have_text(["a1"])
    await s.page.get_by_role("button", name="Erase user:42").click()
    dialog = s.page.get_by_role("dialog")
    await expect(dialog).to_contain_text("erases 2 conversations of tenant default")
    await dialog.get_by_label("To confirm").fill("user:4")
    await s.page.keyboard.press("Enter")
    await expect(dialog.get_by_role("button", name="Erase")).to_be_disabled()
    assert len(await listed(s.world)) == 3

    await s.page.keyboard.type("2\n")
    await expect(dialog).to_contain_text("Erased 2 conversations.")
    await dialog.get_by_role("button", name="Close").click()
    await expect(s.names()).to_have_count(0)
    assert await listed(s.world) == ["a2"]


async def test_a_rules_count_leads_to_its_conversations_and_a_refusal_has_its_call_and_its_words(site):
    rules = [
        {"name": "no-push", "on": "Bash(git push *)", "otherwise": "open a pull request"},
        {"name": "no-rm", "on": "Bash(rm *)", "dry_run": True},
    ]
    s = await site(rules=rules)
    await ask(s.world, id="good")
    push = Say(calls=[ToolUse("bash", {"command": "git push origin"})])
    await s.world.agent(id="pusher").user("Have it pushed").step()
    await s.world.agent(id="pusher", system="You are a sub-agent.").user("Go").send(push, "I may not.")
    await (remover := s.world.agent(id="remover").user("Go")).step("bash", {"command": "rm a"})
    await remover.send()
    for rule, name, badge in [("no-rm", "remover", "violation: no-rm"), ("no-push", "pusher", "refused: no-push")]:
        await s.open()
        await s.card("Rules").get_by_role("link", name=rule).click()
        await expect(s.page.get_by_label("Rule that was broken")).to_have_value(rule)
        await expect(s.card("Conversations").locator(".named")).to_have_text([name + badge])
    await s.names().click()
    await expect(s.card("Threads")).to_contain_text("sub-agent: Gorefused: no-push")
    for title in ("What happened", "Rules"):
        await expect(s.card(title)).to_contain_text("git push origin")
        await expect(s.card(title)).to_contain_text("open a pull request")


async def test_a_conversation_of_two_users_shows_both_even_once_the_label_is_dropped(site):
    s = await site(labels=["user"])
    agent = await ask(s.world, "user=ann", id="shared")
    await agent.user("Me too").send(headers={"x-agentbar-labels": "user=bo"})
    await s.open()
    s.world.reconfigure(labels=[])
    await s.page.reload()
    await s.card("Cost by").get_by_role("button", name="user").click()
    await s.card("Cost by").get_by_role("link", name="ann").click()
    await expect(s.card("Conversations").locator("a.badge")).to_have_text(["user: ann", "user: bo"])
    await s.names().click()
    await expect(s.page.locator(".heading a.badge")).to_have_text(["user: ann", "user: bo"])


async def test_an_id_in_capitals_is_found(site):
    s = await site()
    await ask(s.world, id="7f3a-bc")
    await s.open("conversation=7F3A-BC")
    await s.page.get_by_role("link", name="Search for this id").click()
    await expect(s.names()).to_have_text(["7f3a-bc"])
