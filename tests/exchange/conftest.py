import httpx
import pytest

from proxy import create_app
from tests.support.upstream import RawUpstream
from tests.support.world import TOKEN


@pytest.fixture
async def upstream():
    async with RawUpstream() as upstream:
        yield upstream


@pytest.fixture
async def connect(serve, upstream):
    """Starts the proxy on a socket, in front of `upstream`, and gives a client for it."""
    clients = []

    def connect(base="", **top):
        defaults = {"upstream": upstream.url + base} | top.pop("defaults", {})
        app = create_app({"store": "memory://", "admin_token": TOKEN, "defaults": defaults, **top})
        clients.append(httpx.AsyncClient(base_url=serve(app, lifespan="on"), timeout=30))
        return clients[-1]

    yield connect
    for client in clients:
        await client.aclose()
