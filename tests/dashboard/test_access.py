"""Signing in, and what the page does when it cannot have what it asks for."""

import pytest
from playwright.async_api import expect

from tests.support.world import TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="module")
TENANTS = {"tenants": {"acme": {"keys": ["acme-key"], "admin_keys": ["acme+admin/key="]}, "zeta": {}}}


async def test_the_links_token_leaves_the_address_and_lasts_as_long_as_the_tab(site):
    s = await site()
    await s.open()
    await expect(s.tile("Requests")).to_have_text("0")
    assert s.page.url == s.url
    await s.page.reload()
    await expect(s.tile("Requests")).to_have_text("0")
    assert await s.page.evaluate("[Object.values(sessionStorage), localStorage.length]") == [[TOKEN], 0]
    assert not any(TOKEN in url.partition("#")[0] for url in s.requested)


async def test_without_a_token_it_asks_for_one_until_it_is_right(site):
    s = await site()
    await s.page.goto(s.url)
    for wrong in ("wrong", "not latin: 鍵"):
        await expect(s.page.get_by_label("Admin token")).to_be_focused()
        await s.page.keyboard.insert_text(wrong)
        await s.page.keyboard.press("Enter")
        await expect(s.page.get_by_role("alert")).to_have_text("That token was refused.")
    await s.page.get_by_label("Admin token").fill(f" {TOKEN} ")
    await s.page.keyboard.press("Enter")
    await expect(s.tile("Requests")).to_have_text("0")
    await expect(s.page.get_by_role("alert")).to_be_hidden()

    await s.page.get_by_role("button", name="Sign out").click()
    await expect(s.page.locator("main")).to_be_empty()
    assert await s.page.evaluate("sessionStorage.length") == 0


async def test_a_tenants_admin_key_opens_that_tenant_alone(site):
    s = await site(top=TENANTS)
    await s.world.agent(id="ours", headers={"authorization": "Bearer acme-key"}).user("Hi").send()
    await s.world.agent(id="theirs").user("Hi").send(path="/t/zeta/v1/chat/completions")
    await s.open(token="acme+admin/key=")
    await expect(s.names()).to_have_text(["ours"])
    assert "zeta" not in await s.page.content()

    await s.page.goto(f"{s.url}#tenant=zeta")
    await expect(s.page.get_by_role("alert")).to_contain_text("its own tenant alone")
    await s.page.get_by_role("link", name="Back to the overview").click()
    await expect(s.names()).to_have_text(["ours"])


async def test_the_operator_sees_every_tenant_and_moves_between_them(site):
    s = await site(top=TENANTS)
    await s.world.agent(id="theirs").user("Hi").send(path="/t/zeta/v1/chat/completions")
    await s.open()
    await expect(s.card("Conversations")).to_contain_text("/t/acme/v1")
    await expect(s.card("Cost by")).to_contain_text("No requests")
    await s.page.get_by_role("link", name="Tenants").click()
    await expect(s.card("Cost by tenant").get_by_role("row")).to_contain_text(
        ["tenant", "acme0\N{EN DASH}$0.00", "zeta1"]
    )
    await expect(s.tile("Requests")).to_have_text("1")
    await s.card("Cost by tenant").get_by_role("link", name="zeta").click()
    await expect(s.names()).to_have_text(["theirs"])
    await s.page.get_by_role("combobox", name="Tenant").select_option("acme")
    await expect(s.tile("Requests")).to_have_text("0")


async def test_it_works_under_a_prefix(site):
    s = await site(prefix="/tools/bar", refresh="always")
    await s.open()
    await expect(s.card("Conversations")).to_contain_text("/tools/bar/v1")
    await s.world.agent(id="c1").user("Hi").send()
    await s.page.get_by_role("button", name="Refresh").click()
    await s.page.get_by_role("link", name="c1").click()
    await expect(s.page.locator("pre")).to_have_text(s.world.block)


async def test_an_outage_is_named_and_the_page_recovers_by_itself(site):
    s = await site()
    await s.world.agent().user("Hi").send()
    await s.page.clock.install()
    await s.open()
    s.is_down = True
    await s.tick()
    await expect(s.page.get_by_role("alert")).to_contain_text("502")
    await expect(s.page.get_by_role("alert")).to_contain_text("out of date")
    await expect(s.tile("Requests")).to_have_text("1")

    s.is_down = False
    await s.world.agent().user("Hi").send()
    await s.tick()
    await expect(s.tile("Requests")).to_have_text("2")
    await expect(s.page.get_by_role("alert")).to_be_hidden()


async def test_an_unknown_conversation_is_named_with_a_way_back(site):
    s = await site()
    await s.open("conversation=gone")
    await expect(s.page.get_by_role("alert")).to_contain_text("no such conversation")
    await s.page.get_by_role("link", name="Back to the overview").click()
    await expect(s.tile("Requests")).to_have_text("0")


async def test_after_signing_out_another_tenants_key_opens_its_own_overview(site):
    s = await site(top={"tenants": {name: {"admin_keys": [f"{name}-admin"]} for name in ("acme", "zeta")}})
    for name in ("acme", "zeta"):
        await s.world.agent(id=f"of-{name}").user("Hi").send(path=f"/t/{name}/v1/chat/completions")
    await s.open("tenant=acme&conversation=of-acme", token="acme-admin")
    await s.page.get_by_role("button", name="Sign out").click()
    await s.page.get_by_label("Admin token").fill("zeta-admin")
    await s.page.keyboard.press("Enter")
    await expect(s.names()).to_have_text(["of-zeta"])
    await expect(s.page.get_by_role("alert")).to_be_hidden()


async def test_a_removed_tenant_and_a_withdrawn_key_leave_a_way_on(site):
    s = await site(top={"tenants": {name: {"admin_keys": [f"{name}-admin"]} for name in ("acme", "beta", "zeta")}})
    await s.world.agent(id="of-zeta").user("Hi").send(path="/t/zeta/v1/chat/completions")
    await s.page.clock.install()
    for tenant, token, complaint in [("acme", TOKEN, "no such tenant"), ("beta", "beta-admin", "withdrawn")]:
        await s.page.goto("about:blank")
        await s.open(f"tenant={tenant}", token)
        del s.world.config["tenants"][tenant]
        s.world.reconfigure()
        await s.tick()
        await expect(s.page.get_by_role("alert")).to_contain_text(complaint)
        if token != TOKEN:
            await s.page.get_by_label("Admin token").fill("zeta-admin")
            await s.page.keyboard.press("Enter")
        await s.page.get_by_role("link", name="Back to the overview").click()
        await expect(s.tile("Requests")).to_be_visible()
        await expect(s.page.get_by_role("alert")).to_be_hidden()
    await expect(s.names()).to_have_text(["of-zeta"])
