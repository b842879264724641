import pytest

from tests.operations.rigs import PATIENT, Gate, write_config


@pytest.fixture
def gate(serve, stack):
    gate = Gate()
    gate.url = serve(gate)
    stack.callback(gate.opened.set)
    return gate


@pytest.fixture(params=["sqlite", "redis"])
def shared_store(request, tmp_path):
    """The URL of a store that several processes can use."""
    return request.getfixturevalue("redis_server").url if request.param == "redis" else f"sqlite:///{tmp_path}/state.db"


@pytest.fixture
def configure(gate, tmp_path):
    def write(top=None, **defaults):
        config = {"store": "memory://", **PATIENT, **(top or {}), "defaults": {"upstream": gate.url, **defaults}}
        return write_config(tmp_path / "agentbar.toml", config)

    return write
