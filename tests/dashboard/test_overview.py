import pytest
from playwright.async_api import expect

from tests.accounting.upstream import report_usage

pytestmark = pytest.mark.asyncio(loop_scope="module")
PRICES = {"any-model": {"input": 1000, "read": 100, "output": 0}}


def reading(cached):
    return {"usage": {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": cached}}}


async def test_when_empty_it_says_what_to_do_and_shows_no_false_zero(site):
    s = await site()
    await s.open()
    for name in ("Hit rate", "Cost", "Input tokens"):
        await expect(s.tile(name)).to_have_text("unknown")
    await expect(s.card("Hit rate over time")).to_contain_text("No requests")
    await expect(s.card("Conversations")).to_contain_text(s.url.replace("/admin/", "/v1"))


async def test_what_the_provider_did_not_report_is_unknown(site):
    s = await site()
    report_usage(s.world, {"usage": {"prompt_tokens": 1000}})
    await s.world.agent(id="c1").user("Hi").send()
    await s.open()
    await expect(s.page.locator(".tiles .value")).to_have_text(["unknown", "unknown", "1K", "1"])
    await expect(s.card("Causes of misses")).to_contain_text("Unknown")
    assert "0.0%" not in (text := await s.page.inner_text("main")) and "$0" not in text
    await s.page.get_by_role("link", name="c1").click()
    await expect(s.card("Steps").get_by_role("button")).to_contain_text("unknown of 1,000")
    await expect(s.card("Chosen step")).to_contain_text("cached unknown, uncached unknown")


async def test_the_charts_tell_a_figure_a_zero_an_unknown_and_a_gap_apart(site):
    s = await site(prices=PRICES)
    for hours, body in [(0, reading(0)), (1, {}), (2, reading(900))]:
        s.world.now += hours * 3600
        report_usage(s.world, body)
        await s.world.agent().user("Hi").send()
    await s.open()
    await expect(s.page.locator(".tiles .value")).to_have_text(["45.0%", "$1.19", "2K", "3"])
    await expect(s.card("Causes of misses").get_by_role("listitem")).to_contain_text(["first request"])

    readings = {"Hit rate over time": ("90.0%", "0.0%"), "Cost over time": ("$0.19", "$1.00")}
    for title, (newest, oldest) in readings.items():
        await s.card(title).get_by_role("group").focus()
        for text in (f"11:00: {newest}, 1 request", "10:00: no requests", "9:00: unknown", f"8:00: {oldest}"):
            await expect(s.card(title).locator(".readout")).to_contain_text(text)
            await s.page.keyboard.press("ArrowLeft")

    await s.page.get_by_label("Period").select_option("1h")
    await expect(s.tile("Hit rate")).to_have_text("90.0%")
    await s.page.get_by_label("Period").select_option("30d")
    await expect(s.card("Cost over time").locator(".column")).to_have_count(31)


async def test_conversations_with_open_alerts_come_first_and_all_can_be_reached(site):
    s = await site()
    for number in range(103):
        agent = s.world.agent(id=f"c{number}").user("Hi")
        for _ in range(4 * (number == 5)):
            await agent.step("search", {}, "No results.")
        await agent.send()
        s.world.now += 1
    await s.open()
    links = s.card("Conversations").get_by_role("link")
    await expect(links).to_have_text(["c5", *(f"c{number}" for number in range(102, 93, -1))])
    await expect(s.card("Conversations").get_by_role("row").nth(1)).to_contain_text("repeat: search")
    for count in (100, 103):
        await s.page.get_by_role("button", name="Show more").click()
        await expect(links).to_have_count(count)
    await expect(s.page.get_by_role("button", name="Show more")).to_be_hidden()


async def test_a_timer_refreshes_all_but_the_holdout_and_keeps_the_focus(site):
    s = await site(holdout=0.5)
    await s.world.agent(id="c1").user("Hi").send()
    await s.page.clock.install()
    await s.open()
    await expect(s.card("Hold-out")).to_contain_text("too little data")
    await s.page.get_by_role("link", name="c1").focus()
    s.requested.clear()

    await s.world.agent(id="c2").user("Hi").send()
    await s.page.clock.fast_forward(10_000)
    await expect(s.tile("Requests")).to_have_text("2")
    assert {"holdout=off" in url for url in s.requested if "/stats" in url} == {True}
    await expect(s.card("Hold-out")).to_be_visible()
    await expect(s.page.get_by_role("link", name="c1")).to_be_focused()


async def test_the_holdout_shows_counts_and_intervals(site):
    s = await site(holdout=0.5)
    for number in range(90):
        await s.world.agent(id=f"c{number}").user("Hi").send()
    groups = (await s.world.get("stats"))["holdout"]["conversations"]
    await s.open()
    await expect(s.card("Hold-out")).to_contain_text(f"({groups['treated']})Held out ({groups['held_out']})")
    steps = s.card("Hold-out").get_by_role("row", name="steps").get_by_role("cell")
    await expect(steps).to_have_text(["steps", "1 1 to 1", "1 1 to 1", "0 0 to 0"], use_inner_text=True)


async def test_a_conversation_is_listed_with_its_directory_and_request(site):
    s = await site(environment={"cwd": "/srv/app"})
    await s.world.agent(id="c1").user("Fix the parser").send()
    await s.open()
    await expect(s.card("Conversations")).to_contain_text("/srv/app · Fix the parser")
