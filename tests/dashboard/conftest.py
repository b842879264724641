import os
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.dashboard.site import Site
from tests.support.world import World

_PATIENCE_MS = 60_000  # Only so that a broken test ends.
_OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=_PATIENCE_MS)
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("browser"))}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_OFFLINE, env=variables)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def site(browser):
    """Makes a proxy with a browser tab on it. No test may leave a script error, or a load from elsewhere."""
    made = []

    async def make(prefix="", window=None, **options):
        page = await browser.new_page(locale="en-GB", timezone_id="UTC", **(window or {}))
        page.set_default_timeout(_PATIENCE_MS)
        made.append(Site(World(**options), page, prefix))
        await made[-1].start()
        return made[-1]

    yield make
    for each in made:
        await each.close()
    for each in made:
        assert each.faults == []
        assert [url for url in each.requested if not url.startswith(each.url)] == []
