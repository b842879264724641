"""Brings what earlier releases stored up to today's form, so that no reader needs to know the older ones.

Each record is migrated once, and itself shows that it has been. So a migration can be cut short or run by several
workers at a time, and the next start finds what an old replica wrote during an upgrade. None changes when a
conversation expires, and no model's request waits for one.
"""

import asyncio
from collections import defaultdict

from proxy.ledger import tags
from proxy.ledger.compression import unpack
from proxy.ledger.ledger import Ledger, LedgerCache
from proxy.ledger.records import Outcome
from state_store import Batch, Filter, Scope, StoreError, matching

_STORE_SECONDS = 5
_MAX_DAYS = 100_000


async def _keep_hourly_totals(ledger: Ledger) -> None:
    """The first release kept the totals of hours among those of minutes, which expire long before."""
    store, minutes, hours = ledger.cache.store, f"{ledger.tenant}/stats", f"{ledger.tenant}/totals"
    for day in await store.recent(minutes, _MAX_DAYS):
        records = await store.scan(Scope(minutes, day), "3600/")
        if records and records != await store.get(Scope(hours, day), list(records)):
            await store.write(Scope(hours, day), Batch(put=dict(records)))
        await asyncio.sleep(0)


async def _index_conversations(ledger: Ledger) -> None:
    """Earlier releases gave conversations fewer of the tags by which lists and the hold-out find them."""
    every = await matching(ledger.cache.store, ledger.tenant, Filter())
    indexed = await matching(ledger.cache.store, ledger.tenant, Filter([tags.COMPLETE]))
    for name in every.keys() - indexed.keys():
        try:
            batch = await _index_of(ledger, name)
        except StoreError:
            await ledger.stored(name, "head")  # Raises if the store is at fault. A damaged record stops no other.
        else:
            await ledger.write(name, batch)
        ledger.start_over()
        await asyncio.sleep(0)


async def _index_of(ledger: Ledger, conversation: str) -> Batch:
    batch = Batch(keeps_age=True)
    for key, stored in (await ledger.scan(conversation, "outcome/")).items():
        batch.tags |= tags.of_outcome(unpack(Outcome, key, stored))
    batch.tags |= tags.of_head(await ledger.head(conversation), is_new=True)
    return batch


_MIGRATIONS = (_keep_hourly_totals, _index_conversations)


class Migrations:
    """Looks through each tenant's records once in the life of a process."""

    def __init__(self, cache: LedgerCache) -> None:
        self._cache = cache
        self._done: set[str] = set()
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def complete(self, tenant: str) -> None:
        """Returns once the tenant's records are all in today's form. Raises StoreError."""
        async with self._locks[tenant]:
            if tenant not in self._done:
                for migration in _MIGRATIONS:
                    await migration(Ledger(self._cache, tenant, _STORE_SECONDS))
                self._done.add(tenant)
