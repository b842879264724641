import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_timer_refreshes_all_but_the_holdout_and_keeps_the_focus(site):
    s = await site(holdout=0.5)
    await s.world.agent(id="c1").user("Hi").send()
    await s.page.clock.install()
    await s.open()
    await expect(s.card("Hold-out")).to_contain_text("too little data")
    await s.page.get_by_role("link", name="c1").focus()
    s.requested.clear()

    await s.world.agent(id="c2").user("Hi").send()
    await s.tick()
    await expect(s.tile("Requests")).to_have_text("2")
    assert {"holdout=off" in url for url in s.requested if "/stats" in url} == {True}
    await expect(s.card("Hold-out")).to_be_visible()
    await expect(s.page.get_by_role("link", name="c1")).to_be_focused()


async def test_the_holdout_shows_counts_intervals_and_which_sign_is_good_on_a_phone(site):
    s = await site(
        holdout=0.5,
        prices={"*": {"input": 2, "output": 10}},
        window={"viewport": {"width": 320, "height": 640}},
        refresh="always",
    )
    for number in range(90):
        await s.world.agent(id=f"c{number}").user("Hi").send()
    groups = (await s.world.get("stats"))["holdout"]["conversations"]
    await s.open()
    await expect(s.card("Hold-out")).to_contain_text(f"({groups['treated']})Held out ({groups['held_out']})")
    steps = s.card("Hold-out").get_by_role("row", name="steps").get_by_role("cell")
    await expect(steps).to_have_text(
        ["steps lower is better", "1 1 to 1", "1 1 to 1", "0 0 to 0 may be chance"], use_inner_text=True
    )
    await expect(s.card("Hold-out").get_by_role("row", name="cost")).to_contain_text("worse")
    assert await s.card("Hold-out").locator(".scrolls").evaluate("box => box.scrollWidth - box.clientWidth") == 0

    s.world.reconfigure(holdout=0)
    await s.page.reload()
    await expect(s.card("Hold-out")).to_contain_text(f"Held out ({groups['held_out']})")


async def test_the_holdout_comes_with_the_timer_if_the_first_load_failed(site):
    s = await site(holdout=0.5)
    await s.world.agent().user("Hi").send()
    await s.page.clock.install()
    await s.page.route("**/stats?*holdout=on", lambda route: route.fulfill(status=503), times=1)
    await s.open()
    await expect(s.page.get_by_role("alert")).to_contain_text("503")
    await s.tick()
    await expect(s.card("Hold-out")).to_contain_text("too little data")
