import pytest


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store(request, tmp_path):
    """The top level of a config, with each kind of store."""
    urls = {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/state.db"}
    return {"store": urls.get(request.param) or request.getfixturevalue("redis_server").url, "store_timeout": "20s"}
