"""The default store: one SQLite file in WAL mode, which several processes can share.

Statements run on the event loop, since a thread costs four times what they do. So nothing here may wait: a locked
database is polled with `asyncio.sleep`, and checkpoints, which sync the disk, run in a thread. A commit survives
`kill -9`; a power cut can lose what came after the last checkpoint.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from state_store.protocol import Batch, Scope, StoreError, Target
from state_store.sqlite_file import LOCK_WAIT_SECONDS, checkpoint, connect, damaged, is_busy, is_damage

T = TypeVar("T")

# How much is done between two chances for requests to run.
_SWEEP_SCOPES = 20
_VACUUM_PAGES = 200
_LIVE_SCOPE = "(SELECT id FROM scopes WHERE tenant = ? AND name = ? AND written_at > ?)"
# The index is by tenant and then age, so this hops from one tenant to the next instead of reading every scope.
_EXPIRED = f"""tenant IN (
    WITH RECURSIVE tenants (name) AS (
        SELECT min(tenant) FROM scopes
        UNION ALL SELECT (SELECT min(tenant) FROM scopes WHERE tenant > tenants.name) FROM tenants WHERE name NOT NULL)
    SELECT name FROM tenants) AND written_at <= ? LIMIT {_SWEEP_SCOPES}"""


class SqliteStore:
    def __init__(self, path: Path, retention: float, clock: Callable[[], float]) -> None:
        self._path = path
        self._retention = retention
        self._clock = clock
        self._db = connect(path)
        self._damage = ""
        self._log_holds_deleted = False

    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        sql = f"SELECT key, value FROM records WHERE scope = {_LIVE_SCOPE} AND key IN ({_slots(keys)})"
        return await self._run(lambda: dict(self._db.execute(sql, (*scope, self._cutoff(), *keys))))

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        sql = f"SELECT key, value FROM records WHERE scope = {_LIVE_SCOPE} AND key >= ? AND key < ?"
        bounds = (prefix, prefix + "\U0010ffff")
        return await self._run(lambda: dict(self._db.execute(sql, (*scope, self._cutoff(), *bounds))))

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        sql = (
            "SELECT key, name, value FROM pointers CROSS JOIN scopes ON scopes.id = scope "
            f"WHERE written_at > ? AND key IN ({_slots(pointers)})"
        )
        keys = [f"{tenant}\n{key}" for key in pointers]
        rows = await self._run(lambda: self._db.execute(sql, (self._cutoff(), *keys)).fetchall())
        return {key[len(tenant) + 1 :]: Target(name, value) for key, name, value in rows}

    async def write(self, scope: Scope, batch: Batch) -> bool:
        return await self._run(lambda: self._apply(scope, batch), transaction=True)

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        sql = "SELECT name FROM scopes WHERE tenant = ? AND written_at > ? ORDER BY written_at DESC LIMIT ? OFFSET ?"
        rows = await self._run(lambda: self._db.execute(sql, (tenant, self._cutoff(), limit, offset)).fetchall())
        return [name for (name,) in rows]

    async def erase(self, scope: Scope) -> None:
        await self._run(lambda: self._delete("tenant = ? AND name = ?", *scope), transaction=True)

    async def maintain(self) -> None:
        probe = f"SELECT 1 FROM scopes WHERE {_EXPIRED}"
        while await self._run(lambda: self._db.execute(probe, (self._cutoff(),)).fetchall()):
            await self._run(lambda: self._delete(_EXPIRED, self._cutoff()), transaction=True)
            await asyncio.sleep(0.001)
        while await self._run(self._shrink):
            await asyncio.sleep(0.001)
        empties, self._log_holds_deleted = self._log_holds_deleted, False
        if not await asyncio.to_thread(checkpoint, self._path, empties_log=empties) and empties:
            self._log_holds_deleted = True

    async def close(self) -> None:
        self._db.close()

    def _cutoff(self) -> float:
        return self._clock() - self._retention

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
                elif not is_busy(error) or waited > LOCK_WAIT_SECONDS:
                    raise StoreError(f"the SQLite store {self._path} failed: {error}") from error
            pause = min(0.001 + waited / 4, 0.02)
            waited += pause
            await asyncio.sleep(pause)
        raise damaged(self._path, self._damage)

    def _apply(self, scope: Scope, batch: Batch) -> bool:
        needed = f"SELECT 1 FROM records WHERE scope = {_LIVE_SCOPE} AND key = ?"
        if batch.only_if and not self._db.execute(needed, (*scope, self._cutoff(), batch.only_if)).fetchone():
            return False
        db, scope_id = self._db, self._touch(scope)
        put, won = batch.put, True
        if swap := batch.swap:
            row = db.execute("SELECT value FROM records WHERE scope = ? AND key = ?", (scope_id, swap.key)).fetchone()
            won = (row[0] if row else None) == swap.expected
            if won:
                put = put | {swap.key: swap.value}
        if batch.add:
            rows = [(scope_id, key, value) for key, value in batch.add.items()]
            db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)
        if put:
            rows = [(scope_id, key, value) for key, value in put.items()]
            db.executemany(
                "INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", rows
            )
        if batch.pointers:
            targets = [(f"{scope.tenant}\n{key}", scope_id, value) for key, value in batch.pointers.items()]
            db.executemany("INSERT OR REPLACE INTO pointers VALUES (?, ?, ?)", targets)
        return won

    def _touch(self, scope: Scope) -> int:
        now = self._clock()
        row = self._db.execute("SELECT id, written_at FROM scopes WHERE tenant = ? AND name = ?", scope).fetchone()
        if row and row[1] > now - self._retention:
            self._db.execute("UPDATE scopes SET written_at = ? WHERE id = ?", (now, row[0]))
            return int(row[0])
        if row:
            self._delete("id = ?", row[0])
        created = self._db.execute("INSERT INTO scopes (tenant, name, written_at) VALUES (?, ?, ?)", (*scope, now))
        return created.lastrowid or 0

    def _delete(self, condition: str, *values: object) -> None:
        ids = self._db.execute(f"SELECT id FROM scopes WHERE {condition}", values).fetchall()
        self._db.executemany("DELETE FROM records WHERE scope = ?", ids)
        self._db.executemany("DELETE FROM pointers WHERE scope = ?", ids)
        self._db.executemany("DELETE FROM scopes WHERE id = ?", ids)
        self._log_holds_deleted = True

    def _shrink(self) -> bool:
        """Gives some free pages back to the disk. Up to a tenth of the file stays free, for the next writes."""
        sql = "SELECT * FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count"
        can_shrink, free, pages = self._db.execute(sql).fetchone()
        if not can_shrink or free <= pages // 10:
            return False
        self._db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
        return True


def _slots(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))
