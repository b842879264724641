"""One request's access to the stored conversations, under a deadline."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from injectors.facts import Facts
from proxy.ledger.kept import Kept
from proxy.ledger.records import Attempt, Cell, Head, Outcome, pack, unpack
from proxy.lru import Lru
from state_store import Batch, Scope, Store, StoreError, Swap, Target
from state_store.memory import MemoryStore

T = TypeVar("T")

_MIRROR_BYTES = 12 << 20
_KEPT_BYTES = 12 << 20
_ENTRY_BYTES = 450  # What Python spends on one entry of that table, apart from its additions.
_MAX_UNWRITTEN = 2000
_MAX_SWAPS = 50
_MIRROR_SECONDS = 60


class Entry(NamedTuple):
    """An attempt as the ledger has it."""

    conversation: str
    attempt: Attempt
    outcome: Outcome | None


class LedgerCache:
    """What a process holds beside the store, and shares among its requests."""

    def __init__(self, store: Store, retention: float, clock: Callable[[], float]) -> None:
        self.store = store
        self.mirror = MemoryStore(retention, clock, _MIRROR_BYTES)
        """A copy of recent attempts that keep something, to put it back while the store is down."""
        self.kept: Lru[tuple[str, str], Kept] = Lru(_KEPT_BYTES)
        self.unwritten: deque[tuple[Scope, Batch]] = deque(maxlen=_MAX_UNWRITTEN)
        """Outcomes that the store did not take. Writing one twice does no harm."""

    async def erase(self, scope: Scope) -> None:
        self.unwritten = deque((each for each in self.unwritten if each[0] != scope), _MAX_UNWRITTEN)
        await self.mirror.erase(scope)
        await self.store.erase(scope)

    async def catch_up(self) -> None:
        while self.unwritten:
            first = self.unwritten[0]
            await self.store.write(*first)
            if self.unwritten and self.unwritten[0] is first:
                self.unwritten.popleft()


class Ledger:
    """One tenant's records, read once each."""

    def __init__(
        self, cache: LedgerCache, tenant: str, seconds: float, on_degrade: Callable[[StoreError], None] | None = None
    ) -> None:
        self.cache = cache
        self.tenant = tenant
        self.degraded = False
        """The store has failed, and the process's own copy is read in its place."""
        self._on_degrade = on_degrade
        self._store = cache.store
        self._allowed_seconds = self._seconds = seconds
        self._read: dict[tuple[str, str], bytes | None] = {}

    def degrade(self, failure: StoreError) -> None:
        """Read from the process's own copy from now on."""
        self.degraded, self._store, self._read = True, self.cache.mirror, {}
        self._allowed_seconds = self._seconds = _MIRROR_SECONDS
        if self._on_degrade:
            self._on_degrade(failure)

    async def falling_back(self, reading: Callable[[], Awaitable[T]]) -> T:
        """What `reading` gives from the store or, if that fails, from the process's own copy."""
        try:
            return await reading()
        except StoreError as error:
            self.degrade(error)
            return await reading()

    def start_over(self) -> None:
        """Forgets what was read and renews the deadline, for the writes that follow a reply."""
        self._seconds, self._read = self._allowed_seconds, {}

    async def find(self, pointers: Sequence[str]) -> Mapping[str, Target]:
        if self.cache.unwritten and not self.degraded:
            await self._timed(self.cache.catch_up())
        return await self._timed(self._store.find(self.tenant, pointers))

    async def entry(self, conversation: str, attempt_id: str) -> Entry | None:
        keys = f"attempt/{attempt_id}", f"outcome/{attempt_id}"
        await self.fetch(conversation, *keys, "head", "facts")
        attempt = await self.record(Attempt, conversation, keys[0])
        return Entry(conversation, attempt, await self.record(Outcome, conversation, keys[1])) if attempt else None

    async def head(self, conversation: str) -> Head:
        await self.fetch(conversation, "head", "facts")
        return await self.record(Head, conversation, "head") or Head()

    async def facts(self, conversation: str) -> Facts:
        return await self.record(Facts, conversation, "facts") or Facts()

    async def record(self, kind: type[T], conversation: str, key: str) -> T | None:
        stored = await self.stored(conversation, key)
        return None if stored is None else unpack(kind, key, stored)

    async def stored(self, conversation: str, key: str) -> bytes | None:
        if (conversation, key) not in self._read:
            await self.fetch(conversation, key)
        return self._read[conversation, key]

    async def fetch(self, conversation: str, *keys: str) -> None:
        if wanted := [key for key in keys if (conversation, key) not in self._read]:
            found = await self._timed(self._store.get(Scope(self.tenant, conversation), wanted))
            self._read.update(((conversation, key), found.get(key)) for key in wanted)

    def is_new(self, conversation: str) -> None:
        """Spares the reads for an id that has only just been made up."""
        self._read |= {(conversation, "head"): None, (conversation, "facts"): None}

    async def scan(self, conversation: str, prefix: str) -> Mapping[str, bytes]:
        return await self._timed(self._store.scan(Scope(self.tenant, conversation), prefix))

    async def kept(self, conversation: str, cell_id: str) -> Kept:
        cells: list[tuple[str, Cell]] = []
        kept = Kept()
        while cell_id:
            if known := self.cache.kept.get((self.tenant, cell_id)):
                kept = known
                break
            if len(cells) == 3:  # This process has not followed the thread, so it needs them all.
                self._read.update(((conversation, k), v) for k, v in (await self.scan(conversation, "kept/")).items())
            if (cell := await self.record(Cell, conversation, f"kept/{cell_id}")) is None:
                break
            cells.append((cell_id, cell))
            cell_id = cell.previous
        if not cells:
            return kept
        additions = [addition for _, cell in reversed(cells) for addition in cell.additions]
        return self.remember(kept.then(cells[0][0], additions, conversation))

    def remember(self, kept: Kept) -> Kept:
        """Spares this process the reading of these cells."""
        return self.cache.kept.put((self.tenant, kept.cell), kept, kept.size + _ENTRY_BYTES)

    async def change(self, kind: type[T], conversation: str, key: str, edit: Callable[[T], T], batch: Batch) -> T:
        """Compare and set a record, with `batch`. `edit` runs again whenever another writer came first."""
        for _ in range(_MAX_SWAPS):
            before = await self.stored(conversation, key)
            record = edit(kind() if before is None else unpack(kind, key, before))
            after = pack(record)
            if after == before and not batch.add:
                return record
            batch.swap = Swap(key, before, after)
            if await self.write(conversation, batch):
                self._read[conversation, key] = after
                return record
            del self._read[conversation, key]
            batch = Batch()
        raise StoreError(f"too many writers are changing {key!r} at once")

    async def write(self, conversation: str, batch: Batch) -> bool:
        return await self._timed(self._store.write(Scope(self.tenant, conversation), batch))

    async def mirror(self, conversation: str, batch: Batch) -> None:
        await self.cache.mirror.write(Scope(self.tenant, conversation), Batch(batch.add, pointers=batch.pointers))

    def write_later(self, conversation: str, batch: Batch) -> None:
        self.cache.unwritten.append((Scope(self.tenant, conversation), batch))

    async def _timed(self, operation: Awaitable[T]) -> T:
        """Awaits the store under the deadline, which is for all of a request's waiting together."""
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._seconds):
                return await operation
        except TimeoutError as error:
            raise StoreError("the store did not answer within the deadline") from error
        finally:
            self._seconds -= time.monotonic() - started
