"""A tenant's limits, shared by every worker and replica through the store. Without it, each keeps to them alone."""

import asyncio
import math
from collections.abc import Callable

from msgspec import Struct

from proxy.config.tenant import TenantSettings
from proxy.ledger.ledger import Ledger, LedgerCache
from proxy.ledger.records import new_id
from proxy.transport.client import RefusalError
from state_store import Batch, StoreError

_SILENT_SECONDS = 10  # After this, a process is taken to have died with its requests.
_HANDOVER_SECONDS = 0.1  # A client has its whole reply, and may send again, a moment before its place is given up.


class _CrowdedError(RefusalError):
    pass


class Load(Struct, omit_defaults=True):
    spent: float = 0
    """Requests, draining at the rate allowed."""
    at: float = 0
    running: dict[str, tuple[int, float]] = {}
    """By process: how many, and when it said so."""


class Limiter:
    def __init__(self, cache: LedgerCache, tenant: str, clock: Callable[[], float]) -> None:
        self.running = 0
        self._cache = cache
        self._tenant = f"{tenant}/limits"
        self._clock = clock
        self._process = new_id()
        self._last = Load()
        self._turn = asyncio.Lock()

    async def enter(self, settings: TenantSettings, seconds: float) -> None:
        """Raises RefusalError, or counts one more request as `running`."""
        try:
            await self._change(lambda load: self._admit(load, settings), seconds)
        except _CrowdedError:
            await asyncio.sleep(_HANDOVER_SECONDS)
            await self._change(lambda load: self._admit(load, settings), seconds)
        self.running += 1

    async def announce(self, seconds: float) -> None:
        await self._change(lambda load: self._with_ours(load, self.running), seconds)

    def _admit(self, load: Load, settings: TenantSettings) -> Load:
        load = self._with_ours(load, self.running + 1)
        if (most := settings.max_concurrent) and sum(count for count, _ in load.running.values()) > most:
            raise _CrowdedError(429, "rate_limit_exceeded", f"this tenant has max_concurrent = {most}", 1)
        if rate := settings.requests_per_minute:
            now = self._clock()
            # What was spent under a higher limit holds nobody up for more than a minute.
            spent = max(0, min(load.spent, rate) - max(0, now - load.at) * rate / 60) + 1
            if spent > rate:
                wait = math.ceil((spent - rate) * 60 / rate)
                raise RefusalError(429, "rate_limit_exceeded", f"this tenant has requests_per_minute = {rate}", wait)
            load.spent, load.at = spent, max(now, load.at)  # Or a replica with a slow clock would refill the rest.
        return load

    def _with_ours(self, load: Load, count: int) -> Load:
        now = self._clock()
        running = load.running | {self._process: (count, now)}
        return Load(load.spent, load.at, {k: v for k, v in running.items() if v[0] and now - v[1] < _SILENT_SECONDS})

    async def _change(self, edit: Callable[[Load], Load], seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds), self._turn:
                ledger = Ledger(self._cache, self._tenant, seconds)
                self._last = await ledger.change(Load, "load", "load", edit, Batch())
        except (StoreError, TimeoutError):
            self._last = edit(self._last)
