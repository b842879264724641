"""The statements that change a SQLite store. Each function runs inside its caller's transaction."""

import sqlite3

from state_store.protocol import Batch, Scope


def tag_key(tenant: str, tag: str, name: str = "") -> str:
    """A tag is a row among the pointers, so it needs no table of its own, and any version deletes it with its scope."""
    return f"{tenant}\n\n{tag}\n{name}"


def apply(db: sqlite3.Connection, scope: Scope, batch: Batch, now: float, cutoff: float) -> bool:
    """As `Store.write`. What was last written by `cutoff` has expired."""
    row = db.execute("SELECT id, written_at FROM scopes WHERE tenant = ? AND name = ?", scope).fetchone()
    if row and row[1] > cutoff:
        scope_id = row[0]
        if batch.only_if and _value(db, scope_id, batch.only_if) is None:
            return False
        if not batch.keeps_age:
            db.execute("UPDATE scopes SET written_at = ? WHERE id = ?", (now, scope_id))
    elif batch.only_if or batch.keeps_age:
        return False
    else:
        if row:
            delete(db, "id = ?", row[0])
        scope_id = db.execute("INSERT INTO scopes (tenant, name, written_at) VALUES (?, ?, ?)", (*scope, now)).lastrowid
    _change_pointers(db, scope, scope_id, batch)
    return _change_records(db, scope_id, batch)


def delete(db: sqlite3.Connection, condition: str, *values: object) -> None:
    ids = db.execute(f"SELECT id FROM scopes WHERE {condition}", values).fetchall()
    db.executemany("DELETE FROM records WHERE scope = ?", ids)
    db.executemany("DELETE FROM pointers WHERE scope = ?", ids)
    db.executemany("DELETE FROM scopes WHERE id = ?", ids)


def _value(db: sqlite3.Connection, scope_id: int, key: str) -> bytes | None:
    row = db.execute("SELECT value FROM records WHERE scope = ? AND key = ?", (scope_id, key)).fetchone()
    return row[0] if row else None


def _change_records(db: sqlite3.Connection, scope_id: int, batch: Batch) -> bool:
    put, won = batch.put, True
    if (swap := batch.swap) and (won := _value(db, scope_id, swap.key) == swap.expected):
        put = put | {swap.key: swap.value}
    if batch.add:
        rows = [(scope_id, key, value) for key, value in batch.add.items()]
        db.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?)", rows)
    if put:
        rows = [(scope_id, key, value) for key, value in put.items()]
        db.executemany("INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", rows)
    if batch.remove:
        db.executemany("DELETE FROM records WHERE scope = ? AND key = ?", [(scope_id, key) for key in batch.remove])
    return won


def _change_pointers(db: sqlite3.Connection, scope: Scope, scope_id: int, batch: Batch) -> None:
    if batch.pointers:
        targets = [(f"{scope.tenant}\n{key}", scope_id, value) for key, value in batch.pointers.items()]
        db.executemany("INSERT OR REPLACE INTO pointers VALUES (?, ?, ?)", targets)
    for tag, is_given in batch.tags.items():
        key = tag_key(scope.tenant, tag, scope.name)
        if is_given:
            db.execute("INSERT OR IGNORE INTO pointers VALUES (?, ?, '')", (key, scope_id))
        else:
            db.execute("DELETE FROM pointers WHERE key = ?", (key,))
