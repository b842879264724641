import pytest
from playwright.async_api import expect

from tests.accounting.upstream import report_usage

pytestmark = pytest.mark.asyncio(loop_scope="module")
PRICES = {"any-model": {"input": 1000, "read": 100, "output": 0}}


def reading(cached):
    return {"usage": {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": cached}}}


async def test_when_empty_it_says_what_to_do_and_that_nothing_was_spent(site):
    s = await site()
    await s.open()
    await expect(s.page.locator(".tiles .value")).to_have_text(["\N{EN DASH}", "$0.00", "0", "0"])
    assert "unknown" not in (await s.page.text_content("main")).lower()
    await expect(s.card("Hit rate over time")).to_contain_text("No requests")
    await expect(s.card("Conversations")).to_contain_text(s.url.replace("/admin/", "/v1"))


async def test_what_the_provider_did_not_report_is_unknown(site):
    s = await site()
    report_usage(s.world, {"usage": {"prompt_tokens": 1000}})
    await s.world.agent(id="c1").user("Hi").send()
    await s.open()
    await expect(s.page.locator(".tiles .value")).to_have_text(["unknown", "unknown", "1K", "1"])
    await expect(s.card("Lost to cache misses")).to_contain_text("Unknown")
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
    await expect(s.card("Lost to cache misses").get_by_role("listitem")).to_contain_text(["first request"])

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


async def test_a_conversation_is_listed_with_its_directory_and_request(site):
    s = await site(environment={"cwd": "/srv/app"})
    await s.world.agent(id="c1").user("Fix the parser").send()
    await s.open()
    await expect(s.card("Conversations")).to_contain_text("/srv/app · Fix the parser")
