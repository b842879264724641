import pytest

from tests.support.provider import StrictProvider


@pytest.fixture
def vendors(serve):
    """Three simulated vendors, by the variable that names each, and those variables. No run can reach a real one."""
    paths = {"OPENAI_BASE_URL": "/gateway/v1", "ANTHROPIC_BASE_URL": "/anthropic", "GOOGLE_GEMINI_BASE_URL": ""}
    providers = {name: StrictProvider() for name in paths}
    return providers, {name: serve(providers[name]) + path for name, path in paths.items()}
