import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.provider import StrictProvider
from tests.support.servers import ProxyProcess, RedisServer, served
from tests.support.world import World

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--recordings", type=Path, help="a folder with trajectories/ and captures/; runs tests/recordings")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "recordings" and not config.getoption("--recordings")) or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped, and --no-skips was given: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def scratch_environment(monkeypatch, tmp_path):
    """No test sees the developer's keys, proxies, settings or data."""
    for name in list(os.environ):
        is_a_setting = name.upper().startswith(("AGENTBAR_", "OPENAI_", "ANTHROPIC_", "LANG", "OTEL_"))
        if is_a_setting or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home" / "data"))


@pytest.fixture
async def world():
    """Makes in-process proxies: `world(mode="append")`."""
    made = []

    def make(**options):
        made.append(World(**options))
        return made[-1]

    yield make
    for each in made:
        await each.close()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    """Serves an ASGI app on a loopback port, and gives its URL."""
    return lambda app, **options: stack.enter_context(served(app, **options))


@pytest.fixture
def proxy_process(stack, tmp_path):
    """Starts `agentbar serve` with the given arguments."""
    return lambda *arguments, **options: stack.enter_context(ProxyProcess(tmp_path, *arguments, **options))


@pytest.fixture
def redis_server(stack, tmp_path):
    return stack.enter_context(RedisServer(tmp_path))


@pytest.fixture
def insisting(monkeypatch):
    """The simulated model makes its calls whatever `tool_choice` says."""
    complete = StrictProvider._complete

    def ignoring_the_choice(self, say, seen):
        body = seen.body
        seen.body = {key: value for key, value in body.items() if key not in ("tool_choice", "toolConfig")}
        try:
            return complete(self, say, seen)
        finally:
            seen.body = body

    monkeypatch.setattr(StrictProvider, "_complete", ignoring_the_choice)
