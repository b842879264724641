import pytest
from playwright.async_api import expect

from proxy.simulator.replies import Say
from tests.support.reports import loop

pytestmark = pytest.mark.asyncio(loop_scope="module")
# The first row that can be seen in the list of steps, and how far the list is from its end.
PLACE = """box => [
  [...box.querySelectorAll("button")].find((row) => row.offsetTop >= box.scrollTop).dataset.key,
  Math.round(box.scrollHeight - box.scrollTop - box.clientHeight),
]"""


async def test_the_address_holds_the_chosen_step_even_among_retries(site):
    s = await site()
    agent = s.world.agent(id="c1").user("Go")
    for number in range(1, 7):
        if number == 5:
            await agent.send(Say("Overloaded", status=503))
        await agent.step()
    for position, step in [(4, 4), (5, 5), (6, 5)]:
        await s.open("conversation=c1")
        await (row := s.page.locator(".steps button").nth(position - 1)).click()
        await s.reopen()
        await expect(row).to_have_attribute("aria-current", "true")
        await expect(s.card("Chosen step")).to_contain_text(f"at step {step}")
        await s.page.goto("about:blank")


async def test_a_long_thread_is_followed_at_its_end_keeps_its_place_elsewhere_and_can_all_be_reached(site):
    s = await site()
    agent = s.world.agent(id="c1").user("Go")
    for _ in range(495):
        await agent.step()
    await s.page.clock.install()
    await s.open("conversation=c1")
    steps, box = s.card("Steps"), s.page.locator(".steps")

    async def grow(shown):
        for _ in range(3):
            await agent.step()
        await s.tick()
        await expect(steps).to_contain_text(f"Requests {shown}")

    await grow("299 to 498 of 498")
    assert (await box.evaluate(PLACE))[1] == 0
    await expect(s.card("Chosen step")).to_contain_text("at step 498")

    await box.evaluate("box => box.scrollTo(0, 1000)")
    place = await box.evaluate(PLACE)
    await grow("299 to 498 of 501")
    assert await box.evaluate(PLACE) == place

    for name, step in [("Earlier", 298), ("Later", 398), ("First", 1), ("Newest", 501)]:
        await steps.get_by_role("button", name=name).click()
        await expect(s.card("Chosen step").get_by_role("heading")).to_have_text(f"What the model saw at step {step}")
        await expect(box.locator("[aria-current=true]")).to_be_in_viewport()
    await grow("305 to 504 of 504")
    assert (await box.evaluate(PLACE))[1] == 0


@pytest.mark.parametrize("width", [390, 1280])
async def test_a_chosen_step_and_the_readers_place_outlast_new_requests(site, width):
    s = await site(window={"viewport": {"width": width, "height": 500}}, refresh="always")
    agent = s.world.agent(id="c1").user("Go")
    for _ in range(30):
        await agent.step()
    await s.page.clock.install()
    await s.open("conversation=c1")
    rows, box = s.page.locator(".steps button"), s.page.locator(".steps")
    await rows.nth(28).click()
    await s.card("Steps").evaluate("card => scrollBy(0, card.getBoundingClientRect().top + 60)")
    scrolled, within = await s.page.evaluate("scrollY"), await box.evaluate("box => box.scrollTop")
    seen_at = await rows.nth(28).bounding_box()
    assert scrolled > 300 and within > 0

    await agent.step()
    await s.tick()
    await expect(rows).to_have_count(31)
    assert await s.page.evaluate("scrollY") == scrolled
    assert await box.evaluate("box => box.scrollTop") == within

    await loop(agent)  # The page grows above the steps.
    await s.tick()
    await expect(rows).to_have_count(35)
    assert await s.page.evaluate("scrollY") > scrolled
    assert await rows.nth(28).bounding_box() == pytest.approx(seen_at, abs=1)
    await expect(s.card("Chosen step")).to_contain_text("at step 29")


async def test_selected_text_pauses_updates_and_the_page_says_so(site):
    s = await site()
    await (agent := s.world.agent(id="c1").user("Go")).step()
    await s.page.clock.install()
    await s.open("conversation=c1")
    await s.page.get_by_role("heading", level=1).select_text()
    await agent.step()
    await s.tick()
    await expect(sign := s.page.get_by_text("Updates are paused")).to_be_in_viewport()
    await expect(s.tile("Requests")).to_have_text("1")
    await s.page.evaluate("getSelection().removeAllRanges()")
    await expect(sign).to_be_hidden()
    await s.tick()
    await expect(s.tile("Requests")).to_have_text("2")


async def test_a_link_from_the_story_opens_that_runs_step_in_view_after_another_run(site):
    s = await site(window={"viewport": {"width": 390, "height": 600}})
    await loop(s.world.agent(id="c1").user("The first run"))
    await s.open("conversation=c1")
    await s.card("What happened").get_by_role("button", name="alert: failing").click()
    await expect(s.card("Chosen step")).to_contain_text("at step 3")
    s.world.now += 60
    await loop(s.world.agent(id="c1").user("The second run"))
    await s.reopen()
    await expect(s.page.locator("main")).to_contain_text("Goal: The first run")
    await expect(s.page.locator(".steps [aria-current=true]")).to_be_in_viewport()
    await expect(s.card("Chosen step").get_by_text("at step 3")).to_be_in_viewport()


async def test_after_a_retry_and_a_rewind_a_link_leads_to_the_request_that_made_the_call(site):
    s = await site()
    agent = s.world.agent(id="c1").user("Go")
    await agent.send(Say("Overloaded", status=503))
    await agent.step()
    rewound = agent.fork()
    for _ in range(3):
        await agent.step()
    s.world.now += 60
    await rewound.user("Test it instead").step("bash", {"command": "pytest"}, "Exit code 1\n1 failed in 0.1s")
    await rewound.send()
    rows = s.page.locator(".steps button")
    for event in ("check: failed", "call failed"):
        await s.open("conversation=c1")
        await s.card("What happened").get_by_role("button", name=event).click()
        await expect(rows.nth(5)).to_have_attribute("aria-current", "true")
        await s.reopen()
        await expect(rows.nth(5)).to_have_attribute("aria-current", "true")
        await s.page.goto("about:blank")
