"""The default store: one SQLite file in WAL mode, which several processes can share.

Statements run on the event loop, since a thread costs four times what they do. So nothing here may wait: a locked
database is polled with `asyncio.sleep`, and checkpoints, which sync the disk, run in a thread. A commit survives
`kill -9`; a power cut can lose what came after the last checkpoint.

Each process notes its retention in the file, so that another's default retention erases none of what it wrote. A
note says that scopes of a kind are kept for `seconds`, until one that was written at `until` has expired.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence, Sized
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from state_store.protocol import Batch, Retention, Scope, StoreError, Swap, Target
from state_store.sqlite_file import LOCK_WAIT_SECONDS, checkpoint, connect, damaged, is_busy, is_damage

T = TypeVar("T")

# How much is done between two chances for requests to run.
_SWEEP_SCOPES = 20
_VACUUM_PAGES = 200
_PAGE_ROWS = 1000
_SWEEP_SECONDS = 60  # The longest time between sweeps, since other processes add scopes that expire sooner.
_NOTED_AHEAD_SECONDS = 3600  # So that a writer notes its retention once in this time, and not with each write.
_LAST = "\U0010ffff"
_LIVE_SCOPE = "(SELECT id FROM scopes WHERE tenant = ? AND name = ? AND written_at > ?)"
# The index is by tenant and then age, so this hops from one tenant to the next instead of reading every scope.
_TENANTS = """WITH RECURSIVE tenants (name) AS (
        SELECT min(tenant) FROM scopes
        UNION ALL SELECT (SELECT min(tenant) FROM scopes WHERE tenant > tenants.name) FROM tenants WHERE name NOT NULL)
    SELECT name FROM tenants WHERE name NOT NULL"""
_OLDEST = f"SELECT each.name, (SELECT min(written_at) FROM scopes WHERE tenant = each.name) FROM ({_TENANTS}) AS each"
_EXPIRED = f"tenant IN ({_TENANTS} AND kind_of(name) = ?) AND written_at <= ? LIMIT {_SWEEP_SCOPES}"
_SCOPE = (
    "SELECT id, written_at, EXISTS (SELECT 1 FROM records WHERE scope = scopes.id AND key = ?) "
    "FROM scopes WHERE tenant = ? AND name = ?"
)
_ADD = "INSERT OR IGNORE INTO records VALUES (?, ?, ?)"
_PUT = "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
# A tag is given again and again, and then no page is written.
_POINT = """INSERT INTO pointers VALUES (?, ?, ?)
    ON CONFLICT DO UPDATE SET scope = excluded.scope, value = excluded.value
    WHERE (scope, value) != (excluded.scope, excluded.value)"""
_NOTES = "CREATE TABLE IF NOT EXISTS retentions (kind TEXT, seconds REAL, until REAL, PRIMARY KEY (kind, seconds))"
_NOTE = "INSERT INTO retentions VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET until = max(until, excluded.until)"

_lock_wait = ContextVar("lock_wait", default=LOCK_WAIT_SECONDS)


async def within(operation: Callable[[], Awaitable[T]], seconds: float) -> T:
    """An operation on a SQLite store, with a deadline. It waits for nothing but a lock, so that needs no timer."""
    token = _lock_wait.set(seconds)
    try:
        return await operation()
    finally:
        _lock_wait.reset(token)


class SqliteStore:
    def __init__(self, path: Path, retention: Retention, clock: Callable[[], float]) -> None:
        self._path = path
        self._retention = retention
        self._clock = clock
        self._db = connect(path)
        self._db.create_function("kind_of", 1, lambda tenant: retention.kind(tenant or ""), deterministic=True)
        self._damage = ""
        self._log_holds_deleted = False
        self._changes_copied: tuple[int, int] | None = None
        self._sweep_at = self._noted_until = 0.0
        try:
            self._seconds = self._seconds_by_kind()
        except sqlite3.Error as error:
            self._db.close()
            raise StoreError(f"cannot open the SQLite store {path}: {error}") from error

    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        sql = f"SELECT key, value FROM {_asked(keys)} CROSS JOIN records ON scope = {_LIVE_SCOPE} AND key = column1"
        return dict(await self._rows(sql, *keys, *scope, self._cutoff(scope.tenant)))

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        sql = f"SELECT key, value FROM records WHERE scope = {_LIVE_SCOPE} AND key >= ? AND key < ? ORDER BY key"
        pages = self._pages(sql, (*scope, self._cutoff(scope.tenant)), prefix)
        return {key: value async for page in pages for key, value in page}

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        asked = {_pointer_key(tenant, key): key for key in pointers}
        sql = (
            f"SELECT key, name, value FROM {_asked(asked)} CROSS JOIN pointers ON key = column1 "
            "CROSS JOIN scopes ON scopes.id = scope WHERE written_at > ?"
        )
        rows = await self._rows(sql, *asked, self._cutoff(tenant))
        return {asked[key]: Target(name, value) for key, name, value in rows}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        if self._clock() >= self._noted_until:
            await self._note_retention()
        won = await self._run(lambda: self._apply(scope, batch), transaction=True)
        self._log_holds_deleted |= bool(batch.remove)
        return won

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        sql = "SELECT name FROM scopes WHERE tenant = ? AND written_at > ? ORDER BY written_at DESC LIMIT ? OFFSET ?"
        return [name for (name,) in await self._rows(sql, tenant, self._cutoff(tenant), limit, offset)]

    async def count(self, tenant: str, since: float) -> int:
        cutoff = self._cutoff(tenant)
        sql = f"SELECT count(*) FROM scopes WHERE tenant = ? AND written_at {'>=' if since > cutoff else '>'} ?"
        return int((await self._rows(sql, tenant, max(since, cutoff)))[0][0])

    async def listing(self, tenant: str, tag: str = "", part: str = "") -> AsyncIterator[Mapping[str, float]]:
        if tag:
            sql = (
                "SELECT key, written_at FROM pointers CROSS JOIN scopes ON scopes.id = scope WHERE key >= ? AND key < ?"
            )
            pages = self._pages(f"{sql} ORDER BY key", (), start := _tag_key(tenant, tag))
        else:
            sql = "SELECT name, written_at FROM scopes WHERE tenant = ? AND name >= ? AND name < ? ORDER BY name"
            pages = self._pages(sql, (tenant,), start := "")
        cutoff = self._cutoff(tenant)
        async for page in pages:
            yield {name: at for key, at in page if at > cutoff and part.lower() in (name := key[len(start) :]).lower()}

    async def tenants(self) -> Sequence[str]:
        return [name for (name,) in await self._rows(_TENANTS)]

    async def erase(self, scope: Scope) -> None:
        await self._delete("tenant = ? AND name = ?", *scope)

    async def maintain(self) -> None:
        if self._clock() >= self._sweep_at:
            await self._sweep()
        # `data_version` counts other processes' writes, which need a checkpoint too if their process has ended.
        changes = self._db.total_changes, (await self._rows("PRAGMA data_version"))[0][0]
        if changes != self._changes_copied or self._log_holds_deleted:
            await self._checkpoint(changes)

    async def close(self) -> None:
        self._db.close()

    async def _sweep(self) -> None:
        """Deletes what has expired, and sets the next sweep for when the oldest scope left expires."""
        if self._clock() >= self._noted_until:
            await self._note_retention()
        self._seconds = await self._run(self._seconds_by_kind)
        for kind, seconds in self._seconds.items():
            cutoff = self._clock() - seconds
            while await self._rows(f"SELECT 1 FROM scopes WHERE {_EXPIRED}", kind, cutoff):
                await self._delete(_EXPIRED, kind, cutoff)
                await asyncio.sleep(0.001)
        ends = [self._clock() + written_at - self._cutoff(tenant) for tenant, written_at in await self._rows(_OLDEST)]
        self._sweep_at = min([*ends, self._clock() + min(_SWEEP_SECONDS, *self._seconds.values())])

    async def _checkpoint(self, changes: tuple[int, int]) -> None:
        while await self._run(self._shrink):
            await asyncio.sleep(0.001)
        empties, self._log_holds_deleted = self._log_holds_deleted, False
        if await asyncio.to_thread(checkpoint, self._path, empties_log=empties):
            self._changes_copied = changes
        elif empties:
            self._log_holds_deleted = True

    def _cutoff(self, tenant: str) -> float:
        """What was last written by then has expired."""
        return self._clock() - self._seconds[self._retention.kind(tenant)]

    def _seconds_by_kind(self) -> dict[str, float]:
        """Our own retention or, where that is only a default, the longest that is noted."""
        found = self._retention.seconds_by_kind
        for kind, seconds, until in self._notes():
            if kind in self._retention.defaults and until + seconds > self._clock():
                found[kind] = max(seconds, found[kind])
        return found

    def _notes(self) -> list[tuple[str, float, float]]:
        if self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'retentions'").fetchone():
            return self._db.execute("SELECT kind, seconds, until FROM retentions").fetchall()
        # Only versions that note nothing have written, so all of it stays for one more usual retention at least.
        now, retention = self._clock(), self._retention
        return [(retention.kind(tenant), now - at + retention.usual, now) for tenant, at in self._db.execute(_OLDEST)]

    async def _note_retention(self) -> None:
        until = self._clock() + _NOTED_AHEAD_SECONDS

        def note() -> None:
            notes = [*self._notes(), *((*own, until) for own in self._retention.seconds_by_kind.items())]
            self._db.execute(_NOTES)
            self._db.executemany(_NOTE, notes)

        await self._run(note, transaction=True)
        self._noted_until = until

    def _apply(self, scope: Scope, batch: Batch) -> bool:
        """As `Store.write`, inside the caller's transaction."""
        db, now = self._db, self._clock()
        row = db.execute(_SCOPE, (batch.only_if, *scope)).fetchone()
        if row and row[1] > self._cutoff(scope.tenant):
            scope_id, _, has_the_needed_record = row
            if batch.only_if and not has_the_needed_record:
                return False
            if not batch.keeps_age:
                db.execute("UPDATE scopes SET written_at = ? WHERE id = ?", (now, scope_id))
        elif batch.only_if or batch.keeps_age:
            return False
        else:
            if row:
                _delete_scopes(db, "id = ?", row[0])
            scope_id = db.execute("INSERT INTO scopes VALUES (NULL, ?, ?, ?)", (*scope, now)).lastrowid
        _change_pointers(db, scope, scope_id, batch)
        return _change_records(db, scope_id, batch)

    async def _rows(self, sql: str, *values: object) -> list[Any]:
        return await self._run(lambda: self._db.execute(sql, values).fetchall())

    async def _pages(self, sql: str, values: Sequence[object], prefix: str) -> AsyncIterator[list[Any]]:
        """The rows whose first column begins with `prefix`. `sql` sorts by it, and takes its bounds after `values`."""
        first = prefix
        while True:
            rows = await self._rows(f"{sql} LIMIT {_PAGE_ROWS + 1}", *values, first, prefix + _LAST)
            yield rows[:_PAGE_ROWS]
            if len(rows) <= _PAGE_ROWS:
                return
            first = rows[-1][0]
            await asyncio.sleep(0)

    async def _delete(self, condition: str, *values: object) -> None:
        await self._run(lambda: _delete_scopes(self._db, condition, *values), transaction=True)
        self._log_holds_deleted = True

    async def _run(self, work: Callable[[], T], *, transaction: bool = False) -> T:
        waited = 0.0
        while not self._damage:
            try:
                if not transaction:
                    return work()
                self._db.execute("BEGIN IMMEDIATE")
                with self._db:
                    return work()
            except sqlite3.Error as error:
                if is_damage(error):
                    self._damage = str(error)  # Writing on could destroy what can still be recovered.
                elif not is_busy(error):
                    raise StoreError(f"the SQLite store {self._path} failed: {error}") from error
                elif waited > _lock_wait.get():
                    raise StoreError(f"{self._path} did not answer within the deadline: {error}") from error
            pause = min(0.001 + waited / 4, 0.02)
            waited += pause
            await asyncio.sleep(pause)
        raise damaged(self._path, self._damage)

    def _shrink(self) -> bool:
        """Gives some free pages back to the disk. Up to a tenth of the file stays free, for the next writes."""
        sql = "SELECT * FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count"
        can_shrink, free, pages = self._db.execute(sql).fetchone()
        if not can_shrink or free <= pages // 10:
            return False
        self._db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
        return True


def _asked(keys: Sized) -> str:
    """A table of so many parameters, in `column1`. For `IN`, SQLite would build an index of them each time."""
    return f"(VALUES (NULL){', (?)' * len(keys)})"


def _pointer_key(tenant: str, pointer: str) -> str:
    return tenant + "\n" + pointer.rpartition("\n")[2]


def _tag_key(tenant: str, tag: str, name: str = "") -> str:
    """A tag is stored as a row of `pointers`, so that every version of agentbar deletes it with its scope."""
    return f"{tenant}\n\n{tag}\n{name}"


def _delete_scopes(db: sqlite3.Connection, condition: str, *values: object) -> None:
    ids = db.execute(f"SELECT id FROM scopes WHERE {condition}", values).fetchall()
    db.executemany("DELETE FROM records WHERE scope = ?", ids)
    db.executemany("DELETE FROM pointers WHERE scope = ?", ids)
    db.executemany("DELETE FROM scopes WHERE id = ?", ids)


def _swapped(db: sqlite3.Connection, scope_id: int, swap: Swap) -> bool:
    if swap.expected is None:
        return db.execute(_ADD, (scope_id, swap.key, swap.value)).rowcount == 1
    sql = "UPDATE records SET value = ? WHERE scope = ? AND key = ? AND value = ?"
    return db.execute(sql, (swap.value, scope_id, swap.key, swap.expected)).rowcount == 1


def _change_records(db: sqlite3.Connection, scope_id: int, batch: Batch) -> bool:
    won = not batch.swap or _swapped(db, scope_id, batch.swap)
    for sql, records in ((_ADD, batch.add), (_PUT, batch.put)):
        if records:
            db.executemany(sql, [(scope_id, key, value) for key, value in records.items()])
    if batch.remove:
        db.executemany("DELETE FROM records WHERE scope = ? AND key = ?", [(scope_id, key) for key in batch.remove])
    return won


def _change_pointers(db: sqlite3.Connection, scope: Scope, scope_id: int, batch: Batch) -> None:
    rows = [(_pointer_key(scope.tenant, key), scope_id, value) for key, value in batch.pointers.items()]
    for tag, is_given in batch.tags.items():
        key = _tag_key(scope.tenant, tag, scope.name)
        if is_given:
            rows.append((key, scope_id, ""))
        else:
            db.execute("DELETE FROM pointers WHERE key = ?", (key,))
    db.executemany(_POINT, rows)
