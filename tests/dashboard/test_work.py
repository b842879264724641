import pytest
from playwright.async_api import expect

from proxy.simulator.replies import Say
from tests.injectors.runner_outputs import PYTEST_RED

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_checks_files_and_jobs_appear_once_there_are_some(site):
    s = await site()
    agent = s.world.agent(id="c1").user("Fix it")
    await agent.step()
    await s.open("conversation=c1")
    await expect(s.card("Tools")).to_be_visible()
    for title in ("Checks", "Files", "Jobs"):
        await expect(s.card(title)).to_have_count(0)

    await agent.step("bash", {"command": "pytest -q | tail"}, PYTEST_RED)
    await agent.step("edit", {"path": "<b>a.py"}, "Done")
    await agent.step("Bash", {"command": "npm run dev"}, "Command running in background with ID: b7")
    await agent.step()
    await s.page.reload()
    await expect(s.card("Checks").get_by_role("cell")).to_have_text(["pytest -qtest_add", "failed", "2", "1"])
    await expect(s.card("Files").get_by_role("cell")).to_have_text(["<b>a.py"])
    await expect(s.card("Jobs").get_by_role("cell")).to_have_text(["npm run dev", "not seen to end", "4"])


async def test_a_run_that_went_badly_says_so_and_how_it_ended(site):
    s = await site(keep_history=2)
    agent = s.world.agent(id="c1").user("Fix it")
    await agent.step("bash", {"command": "pytest -q | tail"}, PYTEST_RED)
    await agent.step("Bash", {"command": "npm run dev"}, "Command running in background with ID: b7")
    await agent.step("BashOutput", {"bash_id": "b7"}, "<status>failed</status>\n<exit_code>1</exit_code>")
    await agent.step("edit", {"path": "a.py"}, "The user doesn't want to proceed with this tool use.")
    await s.open("conversation=c1")
    story = s.card("What happened")
    await expect(story).to_contain_text("The model called edit, and no result has come")

    await agent.send("All is <b>well</b>.")
    await s.page.reload()
    await expect(story).to_contain_text("The model ended its turn")
    left = ["still red: pytest -q", "job failed: npm run dev", "declined: edit"]
    await expect(story.locator(".ending .alarm")).to_contain_text(left)
    await expect(story.get_by_role("button").last).to_contain_text("Step 4declined: edit")
    await expect(story.locator(".good")).to_have_count(0)
    await expect(story).not_to_contain_text("No alert")
    await expect(s.card("Last messages").get_by_role("listitem")).to_contain_text(["tool", "All is <b>well</b>."])

    await agent.user("Really?").send(Say("Overloaded", status=503))
    await s.page.reload()
    await expect(story).to_contain_text("The last request failed")
