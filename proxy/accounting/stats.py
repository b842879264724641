"""One process's totals, by tenant, time, model, mode and label, on their way to the store."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping

from proxy.accounting.counts import Counts
from proxy.accounting.metrics import Metrics
from proxy.accounting.totals import DAY, HOUR, MINUTE, Bucket, Series, remove_value
from proxy.conversations.labels import OTHER_VALUES
from proxy.ledger.compression import pack
from proxy.ledger.records import RequestStats, new_id
from state_store import Batch, Scope, Store

_MAX_MODELS = 100  # For each tenant; clients choose the names.
_MAX_UNWRITTEN = 20_000
_RECORDS_AT_ONCE = 100


class _Buffer:
    """The records that can still grow, and those that the store lacks."""

    def __init__(self) -> None:
        self._process = new_id(6)
        self._tables: dict[Bucket, dict[tuple[str, str], Counts]] = {}
        self._unwritten: dict[Bucket, int] = {}
        """How often each has changed since it was written."""

    def add(self, series: Series, value: str, minute: int, names: tuple[str, str], counts: Mapping[str, int]) -> None:
        for length in (MINUTE, HOUR):
            bucket = Bucket(series, value, length, minute // length * length)
            self._tables.setdefault(bucket, {}).setdefault(names, Counter()).update(counts)
            self._unwritten[bucket] = self._unwritten.get(bucket, 0) + 1
        while len(self._unwritten) > _MAX_UNWRITTEN:
            del self._unwritten[next(iter(self._unwritten))]

    def drop_before(self, minute: int) -> None:
        for bucket in [each for each in self._tables if each.start + each.length <= minute]:
            if bucket not in self._unwritten:
                del self._tables[bucket]

    def forget(self, series: Series, value: str) -> None:
        for bucket in [each for each in self._tables if (each.series, each.value) == (series, value)]:
            del self._tables[bucket]
            self._unwritten.pop(bucket, None)

    async def write(self, store: Store) -> None:
        by_scope: dict[Scope, list[Bucket]] = {}
        for bucket in self._unwritten:
            by_scope.setdefault(bucket.scope, []).append(bucket)
        for scope, buckets in by_scope.items():
            for first in range(0, len(buckets), _RECORDS_AT_ONCE):
                if first:
                    await asyncio.sleep(0)
                await self._write(store, scope, buckets[first : first + _RECORDS_AT_ONCE])

    async def _write(self, store: Store, scope: Scope, buckets: list[Bucket]) -> None:
        changes = {bucket: self._unwritten[bucket] for bucket in buckets if bucket in self._unwritten}
        rows = {
            bucket: [(*names, dict(counts)) for names, counts in self._tables[bucket].items()] for bucket in changes
        }
        await store.write(scope, Batch(put={bucket.key(self._process): pack(rows[bucket]) for bucket in changes}))
        for bucket, number in changes.items():
            if self._unwritten.get(bucket) == number:
                del self._unwritten[bucket]


class StatsRecorder:
    def __init__(self, store: Store, metrics: Metrics, clock: Callable[[], float]) -> None:
        self.max_label_values = 0
        """For each label and day."""
        self._store = store
        self._metrics = metrics
        self._clock = clock
        self._models: dict[str, set[str]] = {}
        self._todays_values: dict[Series, set[str]] = {}
        self._new: dict[tuple[str, int, str, str], Counts] = {}
        # Apart, so that in a long outage the many records of labels do not crowd out the totals.
        self._totals, self._by_label = _Buffer(), _Buffer()
        self._latest = 0
        self._flushing = asyncio.Lock()

    def add(self, tenant: str, stats: RequestStats, counts: Counts, answered: bool) -> None:
        models = self._models.setdefault(tenant, set())
        if answered and len(models) < _MAX_MODELS:
            models.add(stats.model)
        # Never back in time, since the record of an earlier minute is no longer held and would be overwritten.
        if (minute := int(self._clock()) // MINUTE * MINUTE) > self._latest:
            self._begin(minute)
        for label, value in stats.labels.items():
            series = Series(tenant, label)
            self._by_label.add(series, self._within_cap(series, value), self._latest, ("", ""), counts)
        model = (stats.model if stats.model in models else "other") or "unknown"
        if (key := (tenant, self._latest, model, stats.mode or "none")) in self._new:
            self._new[key].update(counts)
        else:
            self._new[key] = counts

    def gather(self) -> None:
        new, self._new = self._new, {}
        for (tenant, minute, model, mode), counts in new.items():
            self._metrics.count(tenant, model, mode, counts)
            self._totals.add(Series(tenant), "", minute, (model, mode), counts)

    async def flush(self) -> None:
        """Raises StoreError, and keeps for next time what was not written."""
        async with self._flushing:
            self.gather()
            await self._totals.write(self._store)
            await self._by_label.write(self._store)

    async def forget(self, series: Series, value: str) -> None:
        """Erases one value's share. The tenant's totals keep it, as if it had had no label."""
        async with self._flushing:
            self._by_label.forget(series, value)
            self._todays_values.get(series, set()).discard(value)
        await remove_value(self._store, series, value)

    def _begin(self, minute: int) -> None:
        self.gather()
        if minute // DAY > self._latest // DAY:
            self._todays_values = {}
        self._latest = minute
        for buffer in (self._totals, self._by_label):
            buffer.drop_before(minute)

    def _within_cap(self, series: Series, value: str) -> str:
        values = self._todays_values.setdefault(series, set())
        if len(values) < self.max_label_values:
            values.add(value)
        return value if value in values else OTHER_VALUES
