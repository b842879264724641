"""The store's exact count of a limited tool's calls: one record for each value, however many there are.

A thread's state and the shared task remember only the latest calls, for the block and for a first check.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from injectors.guards import Count, Subject
from injectors.options import StatusOptions
from injectors.text import short_digest
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import pack
from state_store import Batch

TENANT_COUNTS = "limits"
"""The store's kind for the counts under `scope = "tenant"`, which no conversation's retention or erasure ends."""

_WRITES_AT_ONCE = 32
_KEYS_AT_ONCE = 1000


class Counts(NamedTuple):
    """Where one request's counts are."""

    options: StatusOptions
    conversation: str
    own_thread: str
    """Empty where the conversation's threads count together."""

    async def read(self, ledger: Ledger, subjects: Iterable[Subject]) -> dict[Subject, Count]:
        """Those that exist. Raises StoreError."""
        records = {subject: self._record(ledger, subject) for subject in subjects}
        await ledger.fetch(self.conversation, *(key for holder, _, key in records.values() if holder is ledger))
        return {
            subject: count
            for subject, (holder, scope, key) in records.items()
            if (count := await holder.record(Count, scope, key))
        }

    async def change(
        self, ledger: Ledger, edits: Mapping[Subject, Callable[[Count], Count]], *, is_first_write: bool = False
    ) -> None:
        """An edit may be made twice. Only a request's first write may bring back a conversation that was erased.

        A store swaps one record at a time, but adds many. So the conversation's new counts are added together, and
        read back to see which were new. Raises StoreError.
        """
        needed = "" if is_first_write else "head"
        records = [(*self._record(ledger, subject), edit) for subject, edit in edits.items()]
        new: dict[str, bytes] = {}
        if 1 < len(records) <= _KEYS_AT_ONCE and not ledger.degraded:
            new = {key: pack(edit(Count())) for holder, _, key, edit in records if holder is ledger}
        if new:
            await ledger.write(self.conversation, Batch(new, only_if=needed))
            ledger.start_over()
            await ledger.fetch(self.conversation, *new)
        left = [
            partial(holder.change, Count, scope, key, edit, Batch(only_if=needed if holder is ledger else ""))
            for holder, scope, key, edit in records
            if key not in new or await ledger.stored(scope, key) != new[key]
        ]
        for start in range(0, len(left), _WRITES_AT_ONCE):
            await asyncio.gather(*(change() for change in left[start : start + _WRITES_AT_ONCE]))

    def _record(self, ledger: Ledger, subject: Subject) -> tuple[Ledger, str, str]:
        tool, value_key = subject
        name = short_digest(tool) + value_key
        if self.options.tool(tool).scope == "tenant":
            return ledger.beside(TENANT_COUNTS), name, "count"
        return ledger, self.conversation, f"count/{name}{self.own_thread}"
