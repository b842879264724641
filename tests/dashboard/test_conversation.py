from urllib.parse import quote

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="module")
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
LONG_PROMPT = "Be useful. " * 500
# The lowest contrast of any text against what lies behind it, as WCAG reckons it.
LOWEST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4))
    .reduce((sum, value, at) => sum + value * [0.2126, 0.7152, 0.0722][at], 0.05);
  const ground = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? ground(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return Math.min(...[...document.querySelectorAll("body *")].filter(hasText).map((element) => {
    const both = [getComputedStyle(element).color, ground(element)].map(light);
    return Math.max(...both) / Math.min(...both);
  }));
}"""


async def test_each_step_shows_its_tokens_its_miss_and_the_exact_block(site):
    s = await site()
    agent, blocks = s.world.agent(id="c1", system=LONG_PROMPT).user("Fix it"), []
    todos = [{"content": "Find it", "status": "completed"}, {"content": "Mend it", "status": "in_progress"}]
    for number in range(3):
        agent.system = "It is 10:30.\n" * (number == 2) + LONG_PROMPT
        await agent.step("write_todos", {"todos": todos}, f"Updated {number}")
        blocks.append(s.world.block)
    await s.open()
    await s.page.get_by_label("Conversation id").fill("c1")
    await s.page.keyboard.press("Enter")

    steps = s.card("Steps").get_by_role("button")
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


async def test_a_step_without_a_fresh_block_says_so_and_stays_chosen(site):
    s = await site(mode="append")
    agent = s.world.agent(id="c1").user("Fix it")
    for _ in range(3):
        await agent.step()
    assert agent.result == "unchanged"
    kept = s.world.block
    await s.page.clock.install()
    await s.open("conversation=c1")
    await s.card("Steps").get_by_role("button").last.click()
    await agent.user("And more").send()
    await s.page.clock.fast_forward(10_000)
    await expect(s.card("Steps").get_by_role("button")).to_have_count(4)
    await expect(s.card("Chosen step")).to_contain_text("No fresh block")
    assert await s.page.locator("pre").text_content() == kept


async def test_threads_are_shown_one_at_a_time(site):
    s = await site()
    await s.world.agent(id="c1").user("The main task").step()
    await (helper := s.world.agent(id="c1", system="Search.", tools=["grep"])).user("A side task").step("grep")
    await s.open("conversation=c1")
    await expect(s.page.locator("main")).to_contain_text("The main task")
    await s.page.get_by_label("Thread").select_option(helper.thread)
    await expect(s.page.locator("main")).to_contain_text("A side task")


async def test_a_conversation_that_has_only_facts(site):
    s = await site()
    await s.world.admin("PATCH", "conversations/early", json={"goal": "Be ready", "slots": {"order": 7}})
    await s.open()
    await s.page.get_by_role("link", name="early").click()
    await expect(s.card("Steps")).to_contain_text("No request")
    await expect(s.card("Slots").get_by_role("cell")).to_have_text(["order", "7", "app"])


async def troubled(s, name, text):
    agent = s.world.agent(id=name, model=text, tools=[text], system=LONG_PROMPT).user(text)
    await agent.step("write_todos", {"todos": [{"content": text, "status": "pending"}]})
    for number in range(4):
        s.world.now += 400 * (number == 3)
        await agent.step(text, {"a": text}, f"Error: {text}")
    await s.world.admin("PATCH", f"conversations/{quote(name, safe='')}", json={"slots": {"note": text}})


async def test_markup_is_only_ever_text(site):
    s, name = await site(), '"><i>a/b?c#d&token=e+f%20'
    await troubled(s, name, MARKUP)
    await s.open()
    await expect(s.card("Conversations")).to_contain_text(MARKUP)
    assert await s.page.locator("main :is(img, b, a i)").count() == 0
    await s.card("Conversations").get_by_role("link").click()
    await expect(s.page.get_by_role("heading", level=1)).to_have_text(name)
    for title in ("Tools", "Plan", "Slots", "Chosen step"):
        await expect(s.card(title)).to_contain_text(MARKUP)
    assert await s.page.locator("pre").text_content() == s.world.block
    assert await s.page.locator("main :is(img, b, h1 i)").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_it_is_legible_and_fits_a_narrow_window(site, scheme):
    s = await site(window={"color_scheme": scheme, "viewport": {"width": 320, "height": 640}}, holdout=0.0001)
    await troubled(s, "x" * 100, "y" * 100)
    await s.open()
    for title in ("Conversations", "Steps"):
        await expect(s.card(title)).to_be_visible()
        assert await s.page.evaluate("document.documentElement.scrollWidth") <= 320
        assert await s.page.evaluate(LOWEST_CONTRAST) >= 4.5
        await s.page.goto(f"{s.url}#conversation={'x' * 100}")
    red = await s.page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")
    assert (red < 128) == (scheme == "dark")
