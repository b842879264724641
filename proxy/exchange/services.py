"""What a request needs of its process."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from proxy.accounting.metrics import Metrics
from proxy.accounting.stats import Stats
from proxy.admission.tenants import Tenants
from proxy.config.settings import Settings
from proxy.conversations.request import Reader
from proxy.exchange.long_work import LongWork
from proxy.ledger.cache import LedgerCache
from proxy.monitoring.tracing import Tracer
from proxy.monitoring.webhooks import Webhooks
from proxy.planning.rewrite_cache import RewriteCache
from proxy.providers.lessons import Lessons
from proxy.transport.budget import Budget
from proxy.transport.upstream import Upstreams
from state_store import StoreError


class Services(Protocol):
    settings: Settings
    clock: Callable[[], float]
    tenants: Tenants
    reader: Reader
    ledger_cache: LedgerCache
    rewrite_cache: RewriteCache
    lessons: Lessons
    upstreams: Upstreams
    metrics: Metrics
    stats: Stats
    webhooks: Webhooks
    tracer: Tracer | None
    under_way: set[object]
    budget: Budget
    long_work: LongWork
    turnstile: asyncio.Lock
    fails_open: bool

    def report_store_error(self, error: StoreError) -> None: ...
