from types import SimpleNamespace

import pytest

from proxy import create_app
from tests.support.provider import StrictProvider
from tests.support.world import TOKEN


@pytest.fixture
def site(serve, monkeypatch):
    """The proxy and the simulated provider, each on a socket."""
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    def site(script, binds_thinking=False, **defaults):
        provider = StrictProvider(script, binds_thinking=binds_thinking)
        settings = {"store": "memory://", "admin_token": TOKEN, "defaults": {"upstream": serve(provider), **defaults}}
        return SimpleNamespace(url=serve(create_app(settings), lifespan="on"), provider=provider)

    return site
