import pytest
from playwright.async_api import expect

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
