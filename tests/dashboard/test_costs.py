import pytest
from playwright.async_api import expect

from tests.accounting.upstream import report_usage
from tests.support.reports import PRICES, ask

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_loss_has_its_amount_its_cure_and_its_conversations_and_totals_are_exact_on_demand(site):
    s = await site(prices=PRICES, refresh="always")
    await ask(s.world, id="well-made")
    agent = s.world.agent(id="clocked").user("Go")
    for minute in range(3):
        agent.system = f"It is 10:3{minute}.\n" + "Be useful. " * 500
        await agent.step()
    stats = await s.world.get("stats")
    loss = stats["losses"]["system_changed"]
    await s.page.clock.install()
    await s.open()
    row = s.card("Lost to cache misses").get_by_role("listitem").first
    await expect(row).to_contain_text(f"${loss['usd']:#.2g}{loss['tokens']:,} tokens")
    await expect(row.locator("code")).to_have_text('repair = ["clock"]')
    await expect(row).to_contain_text("The cure belongs under [defaults].")
    estimates = s.card("What agentbar cost and saved")
    await expect(estimates).to_contain_text(f"Status blocks cost{stats['estimates']['blocks']['tokens']:,}$")
    await expect(estimates).to_contain_text("These are estimates")

    await s.page.get_by_text("Exact figures").click()
    exact = [f"${stats['cost_usd']:.9f}".rstrip("0"), f"{stats['cache']['input_tokens']:,}"]
    await expect(s.page.locator(".exact dd")).to_contain_text([*exact, str(stats["output_tokens"])])
    await ask(s.world)
    await s.tick()
    await expect(s.tile("Requests")).to_have_text("5")
    await expect(s.page.get_by_text("written to cache")).to_be_visible()

    await row.get_by_role("link", name="system changed").click()
    await expect(s.names()).to_have_text(["clocked"])


async def test_last_months_cost_by_label_is_shown_saved_as_csv_and_leads_to_its_conversations(site):
    s = await site(prices=PRICES, labels=["user"], top={"retention": "90d"})
    for name, user in [("january-1", "42"), ("january-2", "=A1")]:
        await ask(s.world, f"user={user}", id=name)
    s.world.now += 20 * 86400
    await ask(s.world, "user=42", id="january-1")
    s.world.now += 1
    await ask(s.world, "user=42", id="february")
    await s.page.clock.install(time=s.world.now)
    await s.open()
    await s.page.get_by_label("Period").select_option("last-month")
    await expect(s.tile("Requests")).to_have_text("2")
    await expect(s.card("Cost over time").locator(".column")).to_have_count(31)
    await s.card("Cost by").get_by_role("button", name="user").click()
    await expect(s.card("Cost by").get_by_role("link")).to_have_text(["42", "=A1"])

    async with s.page.expect_download() as saving:
        await s.page.get_by_role("button", name="Download CSV").click()
    saved = await saving.value
    assert saved.suggested_filename == "agentbar-default-by-user-2027-01-01-to-2027-02-01.csv"
    rows = [line.split(",")[:2] for line in (await saved.path()).read_text().splitlines()]
    assert rows == [["user", "requests"], ["42", "1"], ["'=A1", "1"]]

    await s.card("Cost by").get_by_role("link", name="42").click()
    await expect(s.names()).to_have_text(["january-1"])
    for period, names in [("month", ["february", "january-1"]), ("all", ["february", "january-1"])]:
        await s.page.get_by_label("Period").select_option(period)
        await expect(s.names()).to_have_text(names)
    await s.page.get_by_role("link", name="Overview").click()
    await expect(s.card("Cost over time").locator(".column")).to_have_count(21)


@pytest.mark.parametrize("by", ["model", "label:user"])
async def test_the_tiles_and_the_table_agree_while_traffic_goes_on(site, by):
    s = await site(prices=PRICES, labels=["user"])

    async def after_more_traffic(route):
        await ask(s.world, "user=42")
        await route.continue_()

    await s.page.route("**/stats?*", after_more_traffic)
    await s.page.clock.install()
    await s.open(f"by={by}")
    both = s.tile("Requests").or_(s.card("Cost by").get_by_role("cell").nth(1))
    tile, cell = await both.all_inner_texts()
    assert tile == cell
    await s.tick()
    await expect(s.tile("Requests")).not_to_have_text(tile)
    tile, cell = await both.all_inner_texts()
    assert tile == cell


async def test_a_hit_rate_says_when_it_is_measured_on_part_of_the_input(site):
    s = await site()
    for usage in ({"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 900}}, {"prompt_tokens": 99_000}):
        report_usage(s.world, {"usage": usage})
        await s.world.agent().user("Hi").send()
    await s.open()
    await expect(s.page.get_by_text("on 1.0% of input")).to_have_count(2)  # The tile, and the model's row.
