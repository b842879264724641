import pytest
from playwright.async_api import expect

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
    await expect(s.names()).to_have_text([*stuck, "c495", "c494", "c493", "c492"])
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
