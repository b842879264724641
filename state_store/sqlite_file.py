"""Opens the SQLite file. One that is damaged, newer or another program's is named, and not a byte of it is changed."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from state_store.protocol import FORMAT_VERSION, NewerFormatError, StoreError

LOCK_WAIT_SECONDS = 5.0

_APPLICATION_ID = 0x61626172  # "abar": tells our file from another program's database.
_CHECKED_BYTES = 64 << 20  # Reading all of a larger file would hold up the start. Its damage is named once it is met.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS scopes (
    id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL, written_at REAL NOT NULL, UNIQUE (tenant, name));
CREATE INDEX IF NOT EXISTS scopes_by_age ON scopes (tenant, written_at);
CREATE TABLE IF NOT EXISTS records (
    scope INTEGER NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, UNIQUE (scope, key));
CREATE TABLE IF NOT EXISTS pointers (key TEXT PRIMARY KEY, scope INTEGER NOT NULL, value TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pointers_by_scope ON pointers (scope);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def connect(path: Path) -> sqlite3.Connection:
    try:
        return _connect(path)
    except (sqlite3.Error, OSError) as error:
        if is_damage(error):
            raise damaged(path, error) from error
        raise StoreError(f"cannot open the SQLite store {path}: {error}") from error


def checkpoint(path: Path, *, empties_log: bool) -> bool:
    """Copies the log into the file, on a connection of its own. True once all is copied, and emptied if asked."""
    # A failure here is one that the next write reports too.
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0)) as db:
        is_locked, pages, copied = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if empties_log:  # TRUNCATE locks writers out, so PASSIVE does the copying first.
            return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return not is_locked and copied == pages
    return False


def share_written_before(path: Path, moment: float) -> float:
    """The share of the plain tenants' scopes that were last written by then. 0 for a missing or unreadable file."""
    with suppress(sqlite3.Error), closing(_open_to_read(path)) as db:
        sql = "SELECT avg(written_at <= ?) FROM scopes WHERE tenant NOT GLOB '*/*'"
        return float(db.execute(sql, (moment,)).fetchone()[0] or 0)
    return 0.0


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def is_damage(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(
        f"the SQLite store {path} is corrupt ({cause}) and is left as it is; restore a backup or move it away"
    )


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not path.exists():
        path.touch(mode=0o600)  # Blocks quote users' requests.
    is_new = not _holds_our_schema(path)
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=LOCK_WAIT_SECONDS)
    try:
        # A backup made by VACUUM INTO is not in WAL mode.
        _run_with_retries(db, _SCHEMA if is_new else "PRAGMA journal_mode = WAL")
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 0; PRAGMA secure_delete = ON; "
            "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864"
        )
    except BaseException:
        db.close()
        raise
    return db


def _open_to_read(path: Path) -> sqlite3.Connection:
    # Either mode can leave a trace: `rw` checkpoints a leftover log on closing, and `ro` creates a log if none exists.
    mode = "ro" if Path(f"{path}-wal").exists() else "rw"
    return sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=LOCK_WAIT_SECONDS)


def _holds_our_schema(path: Path) -> bool:
    with closing(_open_to_read(path)) as db:
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (owner or version or tables):
            raise StoreError(f"{path} is another program's database; it was left as it is, so name another file")
        if version > FORMAT_VERSION:
            raise NewerFormatError(str(path), version)
        if path.stat().st_size <= _CHECKED_BYTES:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise damaged(path, verdict.splitlines()[-1])
    return bool(tables)


def _run_with_retries(db: sqlite3.Connection, script: str) -> None:
    # The switch to WAL ignores the busy timeout, and processes that start together all try it.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            db.executescript(script)
            return
        except sqlite3.Error as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
