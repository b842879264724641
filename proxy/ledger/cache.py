"""What a process holds beside the store, and shares among its requests."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

from proxy.ledger.changes import Change
from proxy.ledger.deadlines import Deadlines
from proxy.ledger.groups import Groups
from proxy.ledger.kept import Kept
from proxy.lru import Lru
from state_store import Scope, Store, sqlite
from state_store.memory import MemoryStore
from state_store.protocol import Retention

_MIRROR_BYTES = 12 << 20
_KEPT_BYTES = 12 << 20
_MAX_UNWRITTEN = 10_000
_WRITES_AT_ONCE = 32
_Write = Callable[[float], Awaitable[object]]  # Given the deadline.


class LedgerCache:
    def __init__(self, store: Store, retention: float, clock: Callable[[], float]) -> None:
        self.store = store
        self.mirror = MemoryStore(Retention(retention), clock, _MIRROR_BYTES)
        """A copy of recent attempts that keep something, to put it back while the store is down."""
        self.kept: Lru[tuple[str, str], Kept] = Lru(_KEPT_BYTES)
        self.within = sqlite.within if isinstance(store, sqlite.SqliteStore) else Deadlines().run
        """Awaits an operation on the store, which has so many seconds for it. Raises StoreError."""
        self.changes: Groups[Change[Any]] = Groups()
        self.unwritten: dict[object, tuple[Scope, _Write]] = {}
        """The writes that the store did not take, oldest first."""
        self._catching_up: Groups[float] = Groups()

    def do_later(self, scope: Scope, write: _Write) -> None:
        self.unwritten[object()] = scope, write
        if len(self.unwritten) > _MAX_UNWRITTEN:
            del self.unwritten[next(iter(self.unwritten))]

    async def erase(self, scope: Scope) -> None:
        self.unwritten = {ticket: each for ticket, each in self.unwritten.items() if each[0] != scope}
        await self.mirror.erase(scope)
        await self.store.erase(scope)

    async def catch_up(self, seconds: float = 5) -> None:
        """Writes what the store has missed, giving it `seconds` for each write. Raises StoreError."""
        if self.unwritten:
            await self._catching_up.join(None, seconds, self._write_unwritten)

    async def _write_unwritten(self, deadlines: list[float]) -> None:
        while tickets := list(islice(self.unwritten, _WRITES_AT_ONCE)):
            writes = (self._write(ticket, min(deadlines)) for ticket in tickets)
            if failure := next(filter(None, await asyncio.gather(*writes, return_exceptions=True)), None):
                raise failure

    async def _write(self, ticket: object, seconds: float) -> None:
        if waiting := self.unwritten.get(ticket):
            await waiting[1](seconds)
            self.unwritten.pop(ticket, None)
