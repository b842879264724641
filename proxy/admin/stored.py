"""A stored conversation, as the admin API, `run` and `replay` read it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sized
from functools import partial
from typing import TypeVar

from msgspec import Struct, field

from injectors.text import iso_time
from proxy.admin.answers import CallsByRule, Labelled, Naming
from proxy.admission.tenants import Tenant
from proxy.conversations.stored_state import ThreadState, thread_state
from proxy.ledger.compression import unless_damaged
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, RequestStats
from proxy.runtime import Runtime

T = TypeVar("T")
Records = TypeVar("Records", bound=Sized)

_MANY_RECORDS = 500
_STORE_SECONDS = 5  # Nobody's model call waits on an admin request.


class HiddenBlock(Struct):
    block: str = ""


class OutcomeStats(Struct):
    """An outcome, less what only the ledger needs."""

    at: float
    status: int
    stats: RequestStats = field(name="bill")
    hidden: HiddenBlock | None = None

    @property
    def order(self) -> tuple[float, int, bool]:
        """The key to sort by, under which a refusal comes before the attempt that followed it."""
        return self.at, self.stats.step, self.status == 200


def ledger_for(runtime: Runtime, tenant: Tenant) -> Ledger:
    return Ledger(runtime.ledger_cache, tenant.name, _STORE_SECONDS)


async def work_through(runtime: Runtime, job: Callable[[Records], T], records: Records) -> T:
    """Beside the event loop, if the records are many."""
    return await runtime.long_work.run(partial(job, records), is_long=len(records) >= _MANY_RECORDS)


class StoredConversation:
    """It reads each record once, so a later change takes a new one to see."""

    def __init__(self, runtime: Runtime, tenant: Tenant, name: str) -> None:
        self.name = name
        self.ledger = ledger_for(runtime, tenant)
        self._runtime = runtime
        self._tracker = tenant.tracker

    async def exists(self) -> bool:
        return bool(await self.ledger.stored(self.name, "head") or await self.ledger.stored(self.name, "facts"))

    async def state(self, thread: str = "", now: float | None = None) -> ThreadState | None:
        return await thread_state(self.ledger, self._tracker, self.name, thread, now or self._runtime.clock())

    async def outcomes(self) -> dict[str, OutcomeStats]:
        """By attempt, oldest first, without attempts that were never sent."""
        await asyncio.sleep(0)  # SQLite does not yield, and a page reads many conversations.
        return await work_through(self._runtime, _in_order, await self.ledger.scan(self.name, "outcome/"))

    async def attempts(self, ids: list[str]) -> dict[str, Attempt | None]:
        await self.ledger.fetch(self.name, *(f"attempt/{each}" for each in ids))
        found = {}
        for each in ids:
            found[each] = await self.ledger.attempt(self.name, each)
            await asyncio.sleep(0)
        return found

    async def request_stats(self) -> list[RequestStats]:
        return [each.stats for each in (await self.outcomes()).values()]

    async def naming(self) -> Naming:
        """Its directory, request and time, for a list."""
        found = await self.state()
        latest = max((thread.at for thread in found.head.threads), default=None) if found else None
        named = found.naming() if found else {}
        return Naming(directory=named.get("directory"), request=named.get("request"), updated_at=iso_time(latest))


def labelled(billed: list[RequestStats]) -> Labelled:
    """Each label's latest value, and all that it has had."""
    values: dict[str, list[str]] = {}
    for label, value in dict.fromkeys(each for stats in billed for each in stats.labels.items()):
        values.setdefault(label, []).append(value)
    return Labelled(labels=dict(each for stats in billed for each in stats.labels.items()), label_values=values)


def calls_by_rule(billed: list[RequestStats]) -> CallsByRule:
    return CallsByRule(
        refused=Counter(rule for stats in billed for rule in stats.refused),
        violations=Counter(rule for stats in billed for rule in stats.violations),
    )


def _in_order(stored: Mapping[str, bytes]) -> dict[str, OutcomeStats]:
    found = {key.removeprefix("outcome/"): unless_damaged(OutcomeStats, key, value) for key, value in stored.items()}
    sent = ((attempt, outcome) for attempt, outcome in found.items() if outcome and outcome.stats.thread)
    return dict(sorted(sent, key=lambda each: each[1].order))
