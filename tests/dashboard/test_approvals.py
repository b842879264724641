import pytest
from playwright.async_api import expect

from tests.guards.desk import A_DOLLAR_A_TOKEN, ASKING, REFUND, calling, decide, got, start, waiting

pytestmark = pytest.mark.asyncio(loop_scope="module")
MARKUP = "<img src=x onerror=alert(1)>"


async def refund(world, **arguments):
    agent = start(world, tools=("refund",)).user(f"Try {len(world.seen)}")
    await agent.send(calling(("refund", REFUND | arguments)), "I will wait.")
    return got(agent)


@pytest.mark.parametrize("width", [360, 1280])
async def test_a_person_reads_each_call_whole_and_answers_it(site, width):
    s = await site(window={"viewport": {"width": width, "height": 800}}, **ASKING)
    odd = {"order": 2**63 + 1, "note": f"{MARKUP}\u202e{'x' * 300}"}
    for arguments in (odd, {"amount": 250}):
        await refund(s.world, **arguments)
        s.world.now += 1
    await s.open()
    await s.page.get_by_role("link", name="2 calls waiting for approval").click()
    first, second = (s.card("refund").nth(number) for number in range(2))
    await expect(first).to_contain_text(f'"{MARKUP}\\u202e{"x" * 300}",\n  "order": 9223372036854775809')
    assert await s.page.evaluate("document.documentElement.scrollWidth") <= width
    await first.get_by_role("button", name="Approve").click()
    await second.get_by_role("button", name="Decline").click()
    await expect(s.page.get_by_role("status")).to_have_text(["Approved.", "Declined."])
    assert (await refund(s.world, amount=250), await refund(s.world, **odd)) == ([], ["refund"])


async def test_a_call_that_somebody_else_has_declined_keeps_its_place_and_says_so(site):
    await refund((s := await site(**ASKING)).world)
    await s.open("page=approvals")
    await decide(s.world, (await waiting(s.world))[0]["id"], False)
    await refund(s.world, amount=250)
    await s.page.get_by_role("button", name="Refresh").click()
    await expect(s.card("refund")).to_have_count(2)
    await s.page.get_by_role("button", name="Approve").first.click()
    await expect(s.page.get_by_role("status").first).to_contain_text("has been declined")


async def test_the_overview_shows_what_is_used_of_each_budget(site):
    budgets = [{"usd": 500, "period": "month"}, {"usd": 5, "period": "day", "per": "user"}]
    s = await site(budgets=budgets, prices=A_DOLLAR_A_TOKEN)
    for user in (MARKUP, MARKUP, "bo"):
        await start(s.world, user=user).send("Ok")
    await s.open()
    meters = [
        "Budgets",
        "This month$3.00 of $500.00",
        f"Today, user {MARKUP}$2.00 of $5.00",
        "Today, user bo$1.00 of $5.00",
    ]
    await expect(s.card("Budgets").locator(".heading")).to_have_text(meters)
