"""Gives their tags to the conversations that an earlier version began, before a list depends on them."""

import asyncio

from proxy.admin.queries import ledger_for, outcomes
from proxy.ledger import tags
from proxy.runtime import Runtime
from state_store import Batch, Filter, StoreError, matching

_RECHECK_SECONDS = 3600  # Replicas of that version may still be running.


class Tagging:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._done_at: dict[str, float] = {}
        self._turns: dict[str, asyncio.Lock] = {}

    async def complete(self, tenant: str) -> None:
        """What it has done stays done, if it is cut short."""
        async with self._turns.setdefault(tenant, asyncio.Lock()):
            store, now = self._runtime.store, self._runtime.clock()
            if tenant in self._done_at and now - self._done_at[tenant] < _RECHECK_SECONDS:
                return
            lacking = await matching(store, tenant, Filter())
            async for page in store.listing(tenant, tags.COMPLETE):
                for name in page:
                    lacking.pop(name, None)
            for name in lacking:
                await self._tag(tenant, name)
            self._done_at[tenant] = now

    async def _tag(self, tenant: str, name: str) -> None:
        ledger, batch = ledger_for(self._runtime, tenant), Batch(keeps_age=True)
        try:
            for each in (await outcomes(self._runtime, tenant, name)).values():
                batch.tags |= tags.of_outcome(each.stats)
            batch.tags |= tags.of_head(await ledger.head(name), is_new=True)
        except StoreError:
            await ledger.stored(name, "head")  # Raises if the store is at fault. One damaged record stops no list.
        else:
            await ledger.write(name, batch)
