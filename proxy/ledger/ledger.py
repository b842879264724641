"""Access to the stored conversations, under a deadline."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar, cast

from injectors.facts import Facts
from proxy.ledger import tags
from proxy.ledger.compression import NO_BASE, StoredAttempt, base_key, pack, unless_damaged, unpack
from proxy.ledger.deadlines import Deadlines
from proxy.ledger.group_commit import Groups, PendingEdit, edited, joined
from proxy.ledger.kept import Kept
from proxy.ledger.records import Attempt, Cell, Head, Outcome, Shape
from proxy.lru import Lru
from state_store import Batch, Scope, Store, StoreError, Swap, Target, sqlite
from state_store.memory import MemoryStore
from state_store.protocol import Retention

_MIRROR_BYTES = 12 << 20
_OPENINGS_BYTES = 2 << 20
_KEPT_BYTES = 12 << 20
_ATTEMPTS_BYTES = 4 << 20
_ATTEMPT_BYTES = 4000  # What Python spends on one and its records, apart from its state and its base's text.
_MAX_UNWRITTEN = 10_000
_WRITES_AT_ONCE = 32
_Write = Callable[[float], Awaitable[object]]  # Given the deadline.
T = TypeVar("T")

_ENTRY_BYTES = 450  # What Python spends on one entry of the table of kept lists, apart from its additions.
_MAX_SWAPS = 50
_CELLS_READ_SINGLY = 3  # A process that lacks more has not followed the thread, and needs them all.
_SHARED_RECORDS = ("head", "facts", "task")


class Opening(NamedTuple):
    """A thread's first request as the provider's cache saw it, in hashes."""

    at: float
    shape: Shape
    lines: str
    tools: list[tuple[str, str]]


class LedgerCache:
    """What a process holds beside the store, and shares among its requests."""

    def __init__(self, store: Store, retention: float, clock: Callable[[], float]) -> None:
        self.store = store
        self.mirror = MemoryStore(Retention(retention), clock, _MIRROR_BYTES)
        """A copy of recent attempts that keep something, to put it back while the store is down."""
        self.kept: Lru[tuple[str, str], Kept] = Lru(_KEPT_BYTES)
        self.attempts: Lru[str, StoredAttempt] = Lru(_ATTEMPTS_BYTES)
        """Those just written, by id. One spares the next request the decoding, if the store still has the same."""
        self.openings: Lru[tuple[str, str], Opening] = Lru(_OPENINGS_BYTES)
        """The latest, by tenant and preamble."""
        self.within = sqlite.within if isinstance(store, sqlite.SqliteStore) else Deadlines().run
        """Awaits an operation on the store, which has so many seconds for it. Raises StoreError."""
        self.changes: Groups[PendingEdit[Any]] = Groups()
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


class Entry(NamedTuple):
    """An attempt as the ledger has it."""

    conversation: str
    attempt: Attempt
    outcome: Outcome | None


class Ledger:
    """One request's view of a tenant's records, each read once."""

    def __init__(
        self, cache: LedgerCache, tenant: str, seconds: float, on_degrade: Callable[[StoreError], None] | None = None
    ) -> None:
        self.cache = cache
        self.tenant = tenant
        self.degraded = False
        """The store has failed, and the process's own copy is read in its place."""
        self._on_degrade = on_degrade
        self._store = cache.store
        self._seconds = seconds
        self._read: dict[tuple[str, str], bytes | None] = {}
        self._attempts: dict[tuple[str, str], StoredAttempt] = {}

    def degrade(self, failure: StoreError) -> None:
        """Read from the process's own copy from now on."""
        self.degraded, self._store, self._read = True, self.cache.mirror, {}
        if self._on_degrade:
            self._on_degrade(failure)

    async def falling_back(self, reading: Callable[[], Awaitable[T]]) -> T:
        """What `reading` gives from the store or, if that fails, from the process's own copy."""
        try:
            return await reading()
        except StoreError as error:
            self.degrade(error)
            return await reading()

    def beside(self, kind: str) -> "Ledger":
        """For the tenant's scopes of another kind than conversations. It is degraded if this one is."""
        other = Ledger(self.cache, f"{self.tenant}/{kind}", self._seconds)
        other.degraded, other._store = self.degraded, self._store
        return other

    def start_over(self) -> None:
        """Forgets what was read, since time has passed."""
        self._read = {}

    async def find(self, pointers: Sequence[str]) -> Mapping[str, Target]:
        finding = partial(self._store.find, self.tenant, pointers)
        if self.cache.unwritten and not self.degraded:
            await self._timed(finding)  # A store that is still down then costs one wait, and not two.
            with suppress(StoreError):  # One that is full can still be read.
                await self.cache.catch_up(self._seconds)
        return await self._timed(finding)

    async def entry(self, conversation: str, attempt_id: str) -> Entry | None:
        keys = f"attempt/{attempt_id}", f"outcome/{attempt_id}"
        known = self.cache.attempts.get(attempt_id)
        bases = [base_key(known.record)] if known and known.base else []  # Which spares a round trip.
        await self.fetch(conversation, *keys, *bases, *_SHARED_RECORDS)
        attempt = await self.attempt(conversation, attempt_id)
        return Entry(conversation, attempt, await self.record(Outcome, conversation, keys[1])) if attempt else None

    async def entries(self, conversation: str, ids: Collection[str]) -> dict[str, Entry]:
        """Those that exist, in one read."""
        await self.fetch(conversation, *(f"{kind}/{each}" for each in ids for kind in ("attempt", "outcome")))
        return {each: entry for each in ids if (entry := await self.entry(conversation, each))}

    async def attempt(self, conversation: str, attempt_id: str) -> Attempt | None:
        if (record := await self.stored(conversation, key := f"attempt/{attempt_id}")) is None:
            return None
        base = await self.stored(conversation, name) if (name := base_key(record)) else None
        known = self.cache.attempts.get(attempt_id)
        is_unchanged = known and (known.record, known.base) == (record, base)
        if not (found := known if is_unchanged else StoredAttempt.read(key, record, base)):
            return None
        self._attempts[conversation, attempt_id] = found
        return found.attempt

    def pack_attempt(self, conversation: str, attempt: Attempt) -> bytes:
        """Its record, which holds little more than what has changed since its parent's base."""
        if parent := self._attempts.get((conversation, attempt.parent)):
            self.cache.attempts.discard(attempt.parent)
        packed = StoredAttempt.of(attempt, parent.next_base if parent else NO_BASE)
        self.cache.attempts.put(attempt.id, packed, _ATTEMPT_BYTES + len(attempt.state) + len(packed.next_base.text))
        return packed.record

    async def outcome_by_now(self, entry: Entry) -> Outcome | None:
        """Looks again for an outcome that was not there."""
        self._read.pop((entry.conversation, key := f"outcome/{entry.attempt.id}"), None)
        return await self.record(Outcome, entry.conversation, key)

    async def head(self, conversation: str) -> Head:
        await self.fetch(conversation, *_SHARED_RECORDS)
        return await self.record(Head, conversation, "head") or Head()

    async def facts(self, conversation: str) -> Facts:
        return await self.record(Facts, conversation, "facts") or Facts()

    async def record(self, kind: type[T], conversation: str, key: str) -> T | None:
        stored = await self.stored(conversation, key)
        read = unless_damaged if kind in (Outcome, Cell) else unpack
        return None if stored is None else read(kind, key, stored)

    async def stored(self, conversation: str, key: str) -> bytes | None:
        if (conversation, key) not in self._read:
            await self.fetch(conversation, key)
        return self._read[conversation, key]

    async def fetch(self, conversation: str, *keys: str) -> None:
        if wanted := [key for key in keys if (conversation, key) not in self._read]:
            found = await self._timed(partial(self._store.get, Scope(self.tenant, conversation), wanted))
            self._read.update(((conversation, key), found.get(key)) for key in wanted)

    async def fetched(self, conversation: str, keys: Collection[str]) -> dict[str, bytes]:
        """Those that exist."""
        await self.fetch(conversation, *keys)
        return {key: stored for key in keys if (stored := self._read[conversation, key])}

    def is_new(self, conversation: str) -> None:
        """Spares the reads for an id that has only just been made up."""
        self._read |= {(conversation, key): None for key in _SHARED_RECORDS}

    async def scan(self, conversation: str, prefix: str) -> Mapping[str, bytes]:
        return await self._timed(partial(self._store.scan, Scope(self.tenant, conversation), prefix))

    async def kept(self, conversation: str, cell_id: str) -> Kept:
        """The list that ends in a cell. If a cell is missing, what is left of it, which then has no cell."""
        cells: list[Cell] = []
        newest, known = cell_id, None
        while cell_id and not (known := self.cache.kept.get((self.tenant, cell_id))):
            if len(cells) == _CELLS_READ_SINGLY:
                self._read.update(((conversation, k), v) for k, v in (await self.scan(conversation, "kept/")).items())
            if (cell := await self.record(Cell, conversation, f"kept/{cell_id}")) is None:
                break
            cells.append(cell)
            cell_id = cell.previous
        if not cells:
            return known or Kept()
        additions = [addition for cell in reversed(cells) for addition in cell.additions]
        if cell_id and not known:
            return Kept().then("", additions, conversation)
        return self.remember((known or Kept()).then(newest, additions, conversation))

    def remember(self, kept: Kept) -> Kept:
        """Spares this process the reading of these cells."""
        return self.cache.kept.put((self.tenant, kept.cell), kept, kept.size + _ENTRY_BYTES)

    async def change(self, kind: type[T], conversation: str, key: str, edit: Callable[[T], T], batch: Batch) -> T:
        """Compare and set a record, with `batch`. `edit` runs again whenever another process came first."""
        change = PendingEdit(edit, batch)
        # A later group may outlast this request, which may fall back on the mirror meanwhile.
        writer = Ledger(self.cache, self.tenant, self._seconds)
        if (conversation, key) in self._read:
            writer._read[conversation, key] = self._read.pop((conversation, key))
        swapping = partial(writer._swap, kind, conversation, key)
        await self.cache.changes.join((self.tenant, conversation, key), change, swapping)
        if isinstance(change.result, Exception):
            raise change.result
        return cast(T, change.result)

    async def write(self, conversation: str, batch: Batch) -> bool:
        return await self._timed(partial(self._store.write, Scope(self.tenant, conversation), batch))

    async def mirror(self, conversation: str, batch: Batch) -> None:
        copy = Batch(batch.add, pointers=batch.pointers, only_if=batch.only_if)
        await self.cache.mirror.write(Scope(self.tenant, conversation), copy)

    def write_later(self, conversation: str, batch: Batch) -> None:
        self.do_later(conversation, lambda ledger: ledger.write(conversation, batch))

    def do_later(self, conversation: str, write: "Callable[[Ledger], Awaitable[object]]") -> None:
        """Leaves a write, which must be safe to repeat, for when the store is back."""
        cache, tenant = self.cache, self.tenant
        cache.do_later(Scope(tenant, conversation), lambda seconds: write(Ledger(cache, tenant, seconds)))

    async def _swap(self, kind: type[T], conversation: str, key: str, changes: list[PendingEdit[T]]) -> None:
        for tries in range(_MAX_SWAPS):
            before = await self.stored(conversation, key)
            del self._read[conversation, key]
            record = edited(kind() if before is None else unpack(kind, key, before), changes)
            after = pack(record)
            batch = Batch() if tries else joined(changes)  # A lost swap does not hold the rest back.
            if not batch.add and (after == before or all(isinstance(each.result, Exception) for each in changes)):
                return
            needed = changes[0].batch.only_if if all(each.batch.only_if for each in changes) else ""
            if before is None and needed and await self.stored(conversation, needed) is None:
                return  # The conversation has been erased. A later erasure makes the swap lose, and so leads here.
            batch.swap = Swap(key, before, after)
            if isinstance(record, Head):
                batch.tags |= tags.of_head(record, is_new=before is None)
            if await self.write(conversation, batch):
                return
        raise StoreError(f"too many writers are changing {key!r} at once")

    def _timed(self, operation: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return operation() if self.degraded else self.cache.within(operation, self._seconds)
