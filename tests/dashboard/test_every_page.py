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


async def troubled(s, name, text):
    labels = {"x-agentbar-labels": f"user={quote(text)}"}
    agent = s.world.agent(id=name, model=text, tools=[text], system=LONG_PROMPT, headers=labels).user(text)
    await agent.step("write_todos", {"todos": [{"content": text, "status": "pending"}]})
    for number in range(4):
        s.world.now += 400 * (number == 3)
        await agent.step(text, {"a": text}, f"Error: {text}")
    await s.world.admin("PATCH", f"conversations/{quote(name, safe='')}", json={"slots": {"note": text}})


async def test_markup_is_only_ever_text(site):
    s, name = await site(labels=["user"]), '"><i>a/b?c#d&token=e+f%20'
    await troubled(s, name, MARKUP)
    await s.open("by=label:user")
    await expect(s.card("Cost by")).to_contain_text(MARKUP)
    await expect(s.card("Conversations")).to_contain_text(MARKUP)
    assert await s.page.locator("main :is(img, b, a i)").count() == 0
    await s.names().click()
    await expect(s.page.get_by_role("heading", level=1)).to_have_text(name)
    for title in ("Tools", "Plan", "Slots", "Chosen step"):
        await expect(s.card(title)).to_contain_text(MARKUP)
    assert await s.page.locator("pre").text_content() == s.world.block
    assert await s.page.locator("main :is(img, b, h1 i)").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_it_is_legible_and_fits_a_narrow_window(site, scheme):
    s = await site(
        window={"color_scheme": scheme, "viewport": {"width": 320, "height": 640}}, holdout=0.0001, labels=["user"]
    )
    await troubled(s, "x" * 100, "y" * 100)
    pages = {
        "by=label:user": "Cost by",
        f"page=list&label=user:{'y' * 100}": "Conversations",
        "page=tenants": "Cost by tenant",
        f"conversation={'x' * 100}": "Steps",
    }
    for place, title in pages.items():
        await s.page.goto("about:blank")
        await s.open(place)
        await expect(s.card(title)).to_be_visible()
        assert await s.page.evaluate("document.documentElement.scrollWidth") <= 320
        assert await s.page.evaluate(LOWEST_CONTRAST) >= 4.5
    red = await s.page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")
    assert (red < 128) == (scheme == "dark")
