"""The store's exact count of a limited tool's calls: one record for each value, however many there are.

A thread's state and the shared task remember only the latest calls, for the block and for a first check.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from injectors.guards import Count, Reservation, Subject
from injectors.options import StatusOptions
from injectors.text import short_digest
from proxy.ledger.compression import pack
from proxy.ledger.ledger import Ledger
from state_store import Batch

TENANT_COUNTS = "limits"
"""The store's kind for the counts under `scope = "tenant"`, which no conversation's retention or erasure ends."""

_WRITES_AT_ONCE = 32
_KEYS_AT_ONCE = 1000
_NO_CALLS = Count()


class Counts(NamedTuple):
    """Where one request's counts are."""

    options: StatusOptions
    conversation: str
    own_thread: str
    """Empty where the conversation's threads count together."""

    def tenant_wide(self, reservations: Collection[Reservation]) -> list[Reservation]:
        tools = {tool for tool in self.options.limited_tools if self.options.tool(tool).scope == "tenant"}
        return [each for each in reservations if each.tool in tools]

    async def read(self, ledger: Ledger, subjects: Collection[Subject]) -> dict[Subject, Count]:
        """Those that exist. Raises StoreError."""
        records = self._records(ledger, subjects)
        own = await ledger.fetched(self.conversation, [key for holder, _, key in records.values() if holder is ledger])
        return {
            subject: count
            for subject, (holder, scope, key) in records.items()
            if (key in own or holder is not ledger) and (count := await holder.record(Count, scope, key))
        }

    async def change(
        self, ledger: Ledger, edits: Mapping[Subject, Callable[[Count], Count]], *, is_first_write: bool = False
    ) -> None:
        """An edit may be made twice. Only a request's first write may bring back a conversation that was erased.

        A store swaps one record at a time, but adds many. So the conversation's new counts are added together, and
        read back to see which were new. Raises StoreError.
        """
        needed = "" if is_first_write else "head"
        records = self._records(ledger, edits)
        if 1 < len(records) <= _KEYS_AT_ONCE and not ledger.degraded:
            new = {key: pack(edits[it](_NO_CALLS)) for it, (holder, _, key) in records.items() if holder is ledger}
            if new:
                await ledger.write(self.conversation, Batch(new, only_if=needed))
                ledger.start_over()
                stored = await ledger.fetched(self.conversation, new)
                records = {it: at for it, at in records.items() if at[2] not in new or stored.get(at[2]) != new[at[2]]}
        left = [
            partial(holder.change, Count, scope, key, edits[it], Batch(only_if=needed if holder is ledger else ""))
            for it, (holder, scope, key) in records.items()
        ]
        for start in range(0, len(left), _WRITES_AT_ONCE):
            await asyncio.gather(*(change() for change in left[start : start + _WRITES_AT_ONCE]))

    def _records(self, ledger: Ledger, subjects: Collection[Subject]) -> dict[Subject, tuple[Ledger, str, str]]:
        """The holder, the scope and the key of each."""
        digests = {tool: short_digest(tool) for tool in {tool for tool, _ in subjects}}
        tenants = {tool: ledger.beside(TENANT_COUNTS) for tool in digests if self.options.tool(tool).scope == "tenant"}
        conversation, thread = self.conversation, self.own_thread
        return {
            (tool, value): (tenants[tool], digests[tool] + value, "count")
            if tool in tenants
            else (ledger, conversation, f"count/{digests[tool]}{value}{thread}")
            for tool, value in subjects
        }
