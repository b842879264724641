import pytest
from playwright.async_api import expect

from proxy.simulator.replies import Say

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
        address = s.page.url
        await s.page.goto("about:blank")
        await s.page.goto(address)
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
