"""The store's exact count of a limited tool's calls: one record for each value, however many there are.

A thread's state and the shared task remember only the latest calls, for the block and for a first check.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from injectors.calls import rule_key
from injectors.guards import Count
from injectors.options import StatusOptions
from injectors.text import short_digest
from proxy.ledger.ledger import Ledger
from state_store import Batch

TENANT_COUNTS = "limits"
"""The store's kind for the counts under `scope = "tenant"`, which no conversation's retention or erasure ends."""

_WRITES_AT_ONCE = 32


class Counts(NamedTuple):
    """Where one request's counts are."""

    options: StatusOptions
    conversation: str
    own_thread: str
    """Empty where the conversation's threads count together."""

    async def read(self, ledger: Ledger, tool: str, value: str) -> Count:
        ledger, scope, key = self._record(ledger, tool, value)
        return await ledger.record(Count, scope, key) or Count()

    async def change(
        self, ledger: Ledger, tool: str, value: str, edit: Callable[[Count], Count], *, is_first_write: bool = False
    ) -> None:
        """Only a request's first write may bring back a conversation that was erased. Raises StoreError."""
        ledger, scope, key = self._record(ledger, tool, value)
        needed = "head" if scope == self.conversation and not is_first_write else ""
        await ledger.change(Count, scope, key, edit, Batch(only_if=needed))

    async def add(self, ledger: Ledger, calls: dict[tuple[str, str], list[str]], answered: str) -> None:
        """Counts calls, whose identities are given by tool and value. It is safe to repeat. Raises StoreError."""

        async def write(tool: str, value: str) -> None:
            def edit(count: Count) -> Count:
                return count.with_calls(calls[tool, value], answered, self.options.tool(tool).limit or 0)

            await self.change(ledger, tool, value, edit, is_first_write=True)

        subjects = list(calls)
        for start in range(0, len(subjects), _WRITES_AT_ONCE):
            await asyncio.gather(*(write(*each) for each in subjects[start : start + _WRITES_AT_ONCE]))

    def _record(self, ledger: Ledger, tool: str, value: str) -> tuple[Ledger, str, str]:
        name = short_digest(tool) + rule_key(value)
        if self.options.tool(tool).scope == "tenant":
            return ledger.beside(TENANT_COUNTS), name, "count"
        return ledger, self.conversation, f"count/{name}{self.own_thread}"
