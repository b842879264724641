"""What one process holds for all its requests, and the upkeep that goes with it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module

import httpx

from proxy.accounting.budgets import BUDGETS, BUDGETS_RETENTION
from proxy.accounting.metrics import Metrics
from proxy.accounting.stats import StatsRecorder
from proxy.accounting.totals import retentions
from proxy.admission.limits import Limiter
from proxy.admission.tenants import Tenants
from proxy.config.settings import Settings
from proxy.conversations.counts import TENANT_COUNTS
from proxy.conversations.request import Reader
from proxy.ledger.ledger import LedgerCache
from proxy.ledger.migrations import Migrations
from proxy.logs import log_fault
from proxy.long_work import LongWork
from proxy.monitoring.tracing import open_tracer
from proxy.monitoring.webhooks import Webhooks
from proxy.planning.rewrite_cache import RewriteCache
from proxy.providers.lessons import Lessons
from proxy.transport.budget import Bounds, MemoryBudget
from proxy.transport.upstream import Upstreams
from state_store import StoreError, open_store

_log = logging.getLogger("agentbar")
_UPKEEP_SECONDS = 0.5
_MAINTENANCE_SECONDS = 1  # It syncs SQLite to the disk, so this is what a power cut can lose.
_QUIET_SECONDS = 10  # Between two lines about the same outage.
_FINAL_FLUSH_SECONDS = 2

_TENANT_COUNTS_RETENTION = 400 * 86400


def _kept_by_default(settings: Settings) -> list[str]:
    """The store's kinds of scope whose retention is not written in these settings."""
    written_as = {"": "retention", "stats": "retention", TENANT_COUNTS: "retention", "totals": "stats_retention"}
    return [kind for kind, key in written_as.items() if key not in settings.model_fields_set]


def _bounds(settings: Settings) -> Bounds:
    return Bounds(settings.max_in_flight, settings.max_queued, settings.queue_timeout)


class Runtime:
    def __init__(
        self,
        settings: Settings,
        clock: Callable[[], float] = time.time,
        transport: httpx.AsyncBaseTransport | None = None,
        keeps_up: bool = True,
        sends_spans: bool = False,
    ) -> None:
        """Without `keeps_up` nothing runs in the background: no webhook is sent, and the store is not swept."""
        self.clock = clock
        of_totals = retentions(settings.retention, settings.effective_stats_retention)
        by_kind = of_totals | {TENANT_COUNTS: max(settings.retention, _TENANT_COUNTS_RETENTION)}
        by_kind[BUDGETS] = BUDGETS_RETENTION
        self.store = open_store(settings.store, settings.retention, clock, by_kind, _kept_by_default(settings))
        self.ledger_cache = LedgerCache(self.store, settings.retention, clock)
        self.migrations = Migrations(self.ledger_cache)
        self.reader = Reader(clock)
        self.rewrite_cache = RewriteCache()
        self.lessons = Lessons()
        self.upstreams = Upstreams(settings.ca_file, transport)
        self.metrics = Metrics()
        for outcome in ("applied", "refused"):
            self.metrics.reloads.labels(outcome)  # From zero, or an alert on its increase would miss the first.
        self.stats = StatsRecorder(self.store, self.metrics, clock)
        self.webhooks = Webhooks(settings.ca_file, self.metrics, self.stats, is_on=keeps_up)
        self.tracer = open_tracer() if sends_spans else None
        self.draining = False
        self.under_way: set[object] = set()
        """The API requests that have not ended."""
        self.budget = MemoryBudget(_bounds(settings))
        self.long_work = LongWork()
        self.turnstile = asyncio.Lock()
        self.fails_open = True
        self._limiters: dict[str, Limiter] = {}
        self._keeps_up = keeps_up
        self._upkeep: list[asyncio.Task[None]] = []
        self._complained_at = -float("inf")
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Requests under way keep the tenant that they were admitted to."""
        self.tenants = Tenants(settings, self._limiter)
        self.settings = settings
        self.budget.configure(_bounds(settings))
        self.stats.max_label_values = settings.max_label_values
        for name in self.tenants.by_name:
            self.metrics.start_at_zero(name)

    def start(self) -> None:
        """Safe to call again. A mounted app gets no start-up event, so its first request calls this."""
        if not self._upkeep and self._keeps_up:
            # Each by itself: a full disk refuses the stats and still needs sweeping, and a sweep can take long.
            chores = (self._repeat(self._write_what_waits), self._repeat(self._announce_loads))
            others = (self._repeat(self.store.maintain, _MAINTENANCE_SECONDS), self._warm_up(), self._migrate())
            self._upkeep = [asyncio.create_task(each) for each in (*chores, *others)]

    async def close(self) -> None:
        for task in self._upkeep:
            task.cancel()
        # Before the last stats, which count the webhooks that are given up.
        await asyncio.gather(*(each.close() for each in (self.webhooks, self.tracer) if each))
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_FINAL_FLUSH_SECONDS):
                await self.ledger_cache.catch_up()
                await self.stats.flush()
        self.long_work.close()
        self.upstreams.close()
        await self.store.close()

    def report_store_error(self, error: StoreError) -> None:
        self.metrics.store_errors.inc()
        if time.monotonic() - self._complained_at > _QUIET_SECONDS:
            self._complained_at = time.monotonic()
            _log.warning("requests go on without the store: %s", error)

    def _limiter(self, tenant: str) -> Limiter:
        if tenant not in self._limiters:
            self._limiters[tenant] = Limiter(self.ledger_cache, tenant, self.clock)
        return self._limiters[tenant]

    async def _warm_up(self) -> None:
        """Names a store that cannot be reached, such as a Redis with another password, before any request needs it."""
        try:
            await self.store.find("", ["probe"])
        except StoreError as error:
            self.report_store_error(error)
        await asyncio.sleep(_UPKEEP_SECONDS / 5)
        await asyncio.to_thread(import_module, "genai_prices")

    async def _migrate(self) -> None:
        for tenant in list(self.tenants.by_name):
            while True:
                with suppress(StoreError):  # Other chores report it.
                    await self.migrations.complete(tenant)
                    break
                await asyncio.sleep(_QUIET_SECONDS)

    async def _write_what_waits(self) -> None:
        await self.ledger_cache.catch_up(self.settings.store_timeout)  # A request may have to wait for it.
        await self.stats.flush()

    async def _announce_loads(self) -> None:
        for tenant in self.tenants.by_name.values():
            if tenant.limiter.running and tenant.settings.max_concurrent:
                await tenant.limiter.announce(self.settings.store_timeout)

    async def _repeat(self, chore: Callable[[], Awaitable[None]], seconds: float = _UPKEEP_SECONDS) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await chore()
            except StoreError as error:
                self.report_store_error(error)
            except Exception as error:
                log_fault(_log, "upkeep failed, and will be tried again", error)
