"""A tenant's limits, shared by every worker and replica through the store. Without it, each keeps to them alone."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from proxy.config.tenant import TenantSettings
from proxy.dialects.base import THREAD_NOT_FOUND
from proxy.ledger.group_commit import Groups
from proxy.ledger.ledger import Ledger, LedgerCache
from proxy.ledger.records import new_id
from proxy.transport.client import RefusalError
from state_store import Batch, StoreError

_SILENT_SECONDS = 10  # After this, a process is taken to have died with its requests.
_HANDOVER_SECONDS = 0.1  # A client has its whole reply, and may send again, a moment before it stops counting.


class _CrowdedError(RefusalError):
    pass


class Load(Struct, omit_defaults=True):
    spent: float = 0
    """Requests, draining at the rate allowed."""
    at: float = 0
    running: dict[str, tuple[int, float]] = {}
    """By process: how many, and when it said so."""


@dataclass(slots=True)
class _Ticket:
    """One request that asks to be let in."""

    settings: TenantSettings
    refusal: RefusalError | None = None
    is_counted: bool = False
    has_left: bool = False


class Limiter:
    """One tenant's limits in one process. Requests that come together share one write, so a burst costs few."""

    def __init__(self, cache: LedgerCache, tenant: str, clock: Callable[[], float]) -> None:
        self.running = 0
        self._cache = cache
        self._tenant = f"{tenant}/limits"
        self._clock = clock
        self._process = new_id()
        self._last = Load()
        self._groups: Groups[_Ticket | None] = Groups()

    @asynccontextmanager
    async def counting(self, settings: TenantSettings, seconds: float) -> AsyncIterator[None]:
        """Counts a request against the limits while it runs. Raises RefusalError past one."""
        await self.enter(settings, seconds)
        try:
            yield
        except RefusalError as refusal:
            if refusal.code == THREAD_NOT_FOUND:  # We have asked for the same step again, and that one counts.
                with suppress(StoreError):
                    await self._change(seconds, lambda load: replace(load, spent=load.spent - 1))
            raise
        finally:
            self.running -= 1
            if settings.max_concurrent:
                await self.announce(seconds)

    async def enter(self, settings: TenantSettings, seconds: float) -> None:
        """Counts one more request as `running`. Raises RefusalError past a limit."""
        try:
            await self._ask(_Ticket(settings), seconds)
        except _CrowdedError:
            await asyncio.sleep(_HANDOVER_SECONDS)
            await self._ask(_Ticket(settings), seconds)

    async def announce(self, seconds: float) -> None:
        """Tells the other processes how many are running here."""
        await self._groups.join(None, None, partial(self._decide, seconds))

    async def _ask(self, ticket: _Ticket, seconds: float) -> None:
        try:
            await self._groups.join(None, ticket, partial(self._decide, seconds))
        except asyncio.CancelledError:  # The client has hung up.
            ticket.has_left = True
            if ticket.is_counted:
                self.running -= 1
            raise
        if ticket.refusal:
            raise ticket.refusal

    async def _decide(self, seconds: float, group: list[_Ticket | None]) -> None:
        tickets = list(filter(None, group))
        edit = partial(self._admit_all, tickets)
        try:
            await self._change(seconds, edit)
        except StoreError:
            self._last = edit(self._last)
        for ticket in tickets:
            if not ticket.refusal and not ticket.has_left:
                ticket.is_counted = True
                self.running += 1

    async def _change(self, seconds: float, edit: Callable[[Load], Load]) -> None:
        self._last = await Ledger(self._cache, self._tenant, seconds).change(Load, "load", "load", edit, Batch())

    def _admit_all(self, tickets: list[_Ticket], load: Load) -> Load:
        running = self.running
        load = self._with_ours(load, running)
        for ticket in tickets:
            try:
                load, ticket.refusal = self._admit(self._with_ours(load, running + 1), ticket.settings), None
                running += 1
            except RefusalError as refusal:
                ticket.refusal = refusal
        return load

    def _admit(self, load: Load, settings: TenantSettings) -> Load:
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
