"""Totals by tenant, time, model and mode, kept in the store.

Each process overwrites rows of its own, one for every minute and every hour, so writers never meet, and a write that
is repeated counts nothing twice. A reader sums them.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from proxy.accounting.counts import Counts
from proxy.accounting.metrics import Metrics
from proxy.ledger.records import RequestStats, new_id, pack, unpack
from state_store import Batch, Scope, Store

MINUTE, HOUR, DAY = 60, 3600, 86400
_MAX_MODELS = 100  # For each tenant; clients choose the names.
_MAX_UNWRITTEN = 20_000

_Table = dict[tuple[str, str], Counts]
_StoredRows = list[tuple[str, str, dict[str, int]]]


class Row(NamedTuple):
    start: int
    model: str
    mode: str
    counts: dict[str, int]


class _Period(NamedTuple):
    tenant: str
    length: int
    start: int


class Stats:
    def __init__(self, store: Store, metrics: Metrics, clock: Callable[[], float]) -> None:
        self._store = store
        self._metrics = metrics
        self._clock = clock
        self._process = new_id(6)
        self._models: dict[str, set[str]] = {}
        self._new: dict[tuple[str, int, str, str], Counts] = {}
        self._tables: dict[_Period, _Table] = {}
        self._unwritten: dict[_Period, None] = {}
        self._latest = 0
        self._flushing = asyncio.Lock()

    def add(self, tenant: str, stats: RequestStats, counts: Counts, answered: bool) -> None:
        models = self._models.setdefault(tenant, set())
        if answered and len(models) < _MAX_MODELS:
            models.add(stats.model)
        # Never back in time, since the row for an earlier minute is no longer held and would be overwritten.
        self._latest = max(self._latest, int(self._clock()) // MINUTE * MINUTE)
        key = (
            tenant,
            self._latest,
            (stats.model if stats.model in models else "other") or "unknown",
            stats.mode or "none",
        )
        if key in self._new:
            self._new[key].update(counts)
        else:
            self._new[key] = counts

    def gather(self) -> None:
        new, self._new = self._new, {}
        for (tenant, minute, model, mode), counts in new.items():
            self._metrics.count(tenant, model, mode, counts)
            for length in (MINUTE, HOUR):
                period = _Period(tenant, length, minute // length * length)
                self._tables.setdefault(period, {}).setdefault((model, mode), Counter()).update(counts)
                self._unwritten[period] = None
        while len(self._unwritten) > _MAX_UNWRITTEN:
            del self._unwritten[next(iter(self._unwritten))]
        for period in [each for each in self._tables if each.start + each.length <= self._latest]:
            if period not in self._unwritten:
                del self._tables[period]

    async def flush(self) -> None:
        """Raises StoreError, and keeps for next time what was not written."""
        self.gather()
        async with self._flushing:
            for period in list(self._unwritten):
                rows = [(model, mode, dict(counts)) for (model, mode), counts in self._tables[period].items()]
                key = f"{period.length}/{period.start // HOUR}/{period.start}/{self._process}"
                await self._store.write(_scope(period.tenant, period.start), Batch(put={key: pack(rows)}))
                if rows == [(*names, counts) for names, counts in self._tables[period].items()]:
                    self._unwritten.pop(period, None)

    async def rows(self, tenant: str, since: float, by_minute: bool) -> list[Row]:
        """From the minute that `since` falls in."""
        first = int(since) // MINUTE * MINUTE
        days = await self._store.recent(f"{tenant}/stats", 10_000)
        rows: list[Row] = []
        for day in sorted(int(name) * DAY for name in days if (int(name) + 1) * DAY > first):
            prefixes = [f"{MINUTE}/" if by_minute else f"{HOUR}/"]
            if not by_minute and first % HOUR and day <= first:
                prefixes.append(f"{MINUTE}/{first // HOUR}/")
            for prefix in prefixes:
                for key, stored in (await self._store.scan(_scope(tenant, day), prefix)).items():
                    if (start := int(key.split("/")[2])) >= first:
                        rows += (Row(start, *row) for row in unpack(_StoredRows, key, stored))
            await asyncio.sleep(0)
        return rows


def _scope(tenant: str, moment: int) -> Scope:
    return Scope(f"{tenant}/stats", str(moment // DAY))
