"""The default store: one SQLite file in WAL mode, which several processes can share.

Statements run on the event loop, since a thread costs four times what they do. So nothing here may wait: a locked
database is polled with `asyncio.sleep`, and checkpoints, which sync the disk, run in a thread. A commit survives
`kill -9`; a power cut can lose what came after the last checkpoint.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from state_store.format import FORMAT_VERSION, NewerFormatError
from state_store.protocol import Batch, Scope, StoreError, Target

T = TypeVar("T")

_APPLICATION_ID = 0x61626172  # "abar": tells our file from another program's database.
_LOCK_WAIT_SECONDS = 5.0
_SWEEP_BATCH = 20  # Scopes deleted between two chances for requests to run.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS scopes (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL, written_at REAL NOT NULL, UNIQUE (tenant, name));
CREATE INDEX IF NOT EXISTS scopes_by_age ON scopes (written_at, tenant);
CREATE TABLE IF NOT EXISTS records (
    scope INTEGER NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (scope, key));
CREATE TABLE IF NOT EXISTS pointers (key TEXT PRIMARY KEY, scope INTEGER NOT NULL, value TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pointers_by_scope ON pointers (scope);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_LIVE_SCOPE = "(SELECT id FROM scopes WHERE tenant = ? AND name = ? AND written_at > ?)"


class SqliteStore:
    def __init__(self, path: Path, retention: float, clock: Callable[[], float]) -> None:
        self._path = path
        self._retention = retention
        self._clock = clock
        try:
            self._db = _open(path)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot open the SQLite store {path}: {error}; the file was left as it is") from error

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
        sql = "SELECT name FROM scopes WHERE +tenant = ? AND written_at > ? ORDER BY written_at DESC LIMIT ? OFFSET ?"
        rows = await self._run(lambda: self._db.execute(sql, (tenant, self._cutoff(), limit, offset)).fetchall())
        return [name for (name,) in rows]

    async def erase(self, scope: Scope) -> None:
        await self._run(lambda: self._delete("tenant = ? AND name = ?", *scope), transaction=True)

    async def maintain(self) -> None:
        expired = f"written_at <= ? LIMIT {_SWEEP_BATCH}"
        probe = f"SELECT 1 FROM scopes WHERE {expired}"
        while await self._run(lambda: self._db.execute(probe, (self._cutoff(),)).fetchall()):
            await self._run(lambda: self._delete(expired, self._cutoff()), transaction=True)
            await asyncio.sleep(0.001)
        await asyncio.to_thread(self._checkpoint)

    async def close(self) -> None:
        self._db.close()

    def _cutoff(self) -> float:
        return self._clock() - self._retention

    async def _run(self, work: Callable[[], T], *, transaction: bool = False) -> T:
        waited = 0.0
        while True:
            try:
                if not transaction:
                    return work()
                self._db.execute("BEGIN IMMEDIATE")
                with self._db:
                    return work()
            except sqlite3.Error as error:
                if not _is_busy(error) or waited > _LOCK_WAIT_SECONDS:
                    raise StoreError(f"the SQLite store {self._path} failed: {error}") from error
            pause = min(0.001 + waited / 4, 0.02)
            waited += pause
            await asyncio.sleep(pause)

    def _apply(self, scope: Scope, batch: Batch) -> bool:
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

    def _checkpoint(self) -> None:
        # A failure here is one that the next write reports too.
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True)) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _slots(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not path.exists():
        path.touch(mode=0o600)  # Blocks quote users' requests.
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=_LOCK_WAIT_SECONDS)
    try:
        if not _holds_our_schema(db, path):
            _create_schema(db)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 0; PRAGMA secure_delete = ON; "
            "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864"
        )
    except BaseException:
        db.close()
        raise
    return db


def _holds_our_schema(db: sqlite3.Connection, path: Path) -> bool:
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != _APPLICATION_ID:
        raise StoreError(f"{path} is another program's database; it was left as it is, so name another file")
    if version > FORMAT_VERSION:
        raise NewerFormatError(str(path), version)
    return bool(tables)


def _create_schema(db: sqlite3.Connection) -> None:
    # The switch to WAL ignores the busy timeout, and workers that start together all try it.
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(_SCHEMA)
            return
        except sqlite3.Error as error:
            if not _is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
