"""Admits a request: finds its tenant, and holds its place under that tenant's limits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from proxy.admission.keys import is_signed, keys_in
from proxy.admission.routes import ApiRoute
from proxy.admission.tenants import Tenant, Tenants
from proxy.transport.client import Client, RefusalError


class Admitted(NamedTuple):
    client: Client
    route: ApiRoute
    tenant: Tenant

    @property
    def is_signed(self) -> bool:
        """It has a signature that goes upstream, and that any change of ours would break."""
        return is_signed(self.client.headers, self.client.query) and not self.tenant.settings.lends_keys


def admit(client: Client, route: ApiRoute, tenants: Tenants) -> Admitted:
    """Finds whose request it is. Raises RefusalError."""
    if "websocket" in client.headers.get("upgrade", "").lower():
        raise RefusalError(426, "websocket_not_supported", "WebSocket is not relayed; use HTTP")
    tenant = tenants.admit(route.tenant, keys_in(client.headers, client.query))
    if route.climbs:
        raise RefusalError(400, "bad_path", "a path cannot hold . or .. segments")
    return Admitted(client, route, tenant)


@asynccontextmanager
async def within_limits(tenant: Tenant, store_seconds: float) -> AsyncIterator[None]:
    """Counts a request against its tenant's limits while it runs. Raises RefusalError past one."""
    if not (tenant.settings.max_concurrent or tenant.settings.requests_per_minute):
        yield
        return
    await tenant.limiter.enter(tenant.settings, store_seconds)
    try:
        yield
    finally:
        tenant.limiter.running -= 1
        if tenant.settings.max_concurrent:
            await tenant.limiter.announce(store_seconds)
