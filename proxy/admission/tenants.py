"""Finds whose request it is."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from injectors.guards import GUARDS, Guards
from injectors.tracker import Tracker
from proxy.admission.keys import keys_in
from proxy.admission.limits import Limiter
from proxy.admission.routes import ApiRoute
from proxy.config.settings import Settings
from proxy.config.tenant import TenantSettings
from proxy.config.values import configured_digest, key_digest
from proxy.logs import log_fault
from proxy.transport.client import ClientConnection, RefusalError

_log = logging.getLogger("agentbar")


@dataclass(slots=True)
class Tenant:
    name: str
    settings: TenantSettings
    tracker: Tracker
    limiter: Limiter

    @property
    def guards(self) -> Guards:
        return cast(Guards, self.tracker.injectors[GUARDS])

    @property
    def is_guarded(self) -> bool:
        """A rule or a budget holds, so no request may reach a model unread."""
        settings = self.settings
        has_budget = settings.mode != "observe" and (settings.budget.steps or settings.budget.usd or settings.budgets)
        return bool(has_budget or self.guards.enforced)


class Tenants:
    def __init__(self, settings: Settings, limiter_for: Callable[[str], Limiter]) -> None:
        self.by_name = {
            name: Tenant(name, tenant, Tracker(tenant, _on_fault), limiter_for(name))
            for name, tenant in settings.effective_tenants.items()
        }
        tenants = self.by_name.values()
        self._by_key = {configured_digest(key): each for each in tenants for key in each.settings.keys}
        self.by_admin_key = {configured_digest(key): each for each in tenants for key in each.settings.admin_keys}
        lending = {key for key, owner in self._by_key.items() if owner.settings.lends_keys}
        admin_token = {configured_digest(settings.admin_token)} if settings.admin_token else set()
        self._never_passed_on = lending | self.by_admin_key.keys() | admin_token
        self._open_to_all = None if settings.tenants or settings.defaults.keys else next(iter(tenants))

    def admit(self, client: ClientConnection, route: ApiRoute) -> Tenant:
        """Raises RefusalError."""
        if "websocket" in client.headers.get("upgrade", "").lower():
            raise RefusalError(426, "websocket_not_supported", "WebSocket is not relayed; use HTTP")
        tenant = self._owner(route.tenant, keys_in(client.headers, client.query))
        if route.climbs:
            raise RefusalError(400, "bad_path", "a path cannot hold . or .. segments")
        return tenant

    def _owner(self, named: str, keys: list[str]) -> Tenant:
        digests = map(key_digest, keys)  # So that looking one up takes a time that says nothing about any key.
        tenant = self.by_name.get(named) if named else self._open_to_all
        if tenant and not tenant.settings.keys:
            if self._never_passed_on and not self._never_passed_on.isdisjoint(digests):
                raise RefusalError(401, "invalid_api_key", "this tenant passes keys upstream, and that key is ours")
            return tenant
        for key in digests:
            if (owner := self._by_key.get(key)) and named in ("", owner.name):
                return owner
        if not self._by_key and named:
            raise RefusalError(404, "unknown_tenant", "there is no tenant of that name")
        advice = "belongs to no tenant of that name" if named else "is no tenant's; send one, or use /t/NAME/v1"
        raise RefusalError(401, "invalid_api_key", f"the API key is missing or {advice}")


def _on_fault(section: str, error: Exception) -> None:
    log_fault(_log, f"the section {section} raised, and is left out", error)
