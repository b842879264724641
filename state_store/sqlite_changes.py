"""The statements that change a SQLite store. Each function runs inside its caller's transaction."""

import sqlite3

from state_store.protocol import Batch, Scope, Swap

_SCOPE = (
    "SELECT id, written_at, EXISTS (SELECT 1 FROM records WHERE scope = scopes.id AND key = ?) "
    "FROM scopes WHERE tenant = ? AND name = ?"
)
_ADD = "INSERT OR IGNORE INTO records VALUES (?, ?, ?)"


def tag_key(tenant: str, tag: str, name: str = "") -> str:
    """A tag is a row among the pointers, so it needs no table of its own, and any version deletes it with its scope."""
    return f"{tenant}\n\n{tag}\n{name}"


def apply(db: sqlite3.Connection, scope: Scope, batch: Batch, now: float, cutoff: float) -> bool:
    """As `Store.write`. What was last written by `cutoff` has expired."""
    row = db.execute(_SCOPE, (batch.only_if, *scope)).fetchone()
    if row and row[1] > cutoff:
        scope_id, _, has_the_needed_record = row
        if batch.only_if and not has_the_needed_record:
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


def _swapped(db: sqlite3.Connection, scope_id: int, swap: Swap) -> bool:
    if swap.expected is None:
        return db.execute(_ADD, (scope_id, swap.key, swap.value)).rowcount == 1
    sql = "UPDATE records SET value = ? WHERE scope = ? AND key = ? AND value = ?"
    return db.execute(sql, (swap.value, scope_id, swap.key, swap.expected)).rowcount == 1


def _change_records(db: sqlite3.Connection, scope_id: int, batch: Batch) -> bool:
    won = not batch.swap or _swapped(db, scope_id, batch.swap)
    for key, value in batch.add.items():
        db.execute(_ADD, (scope_id, key, value))
    if batch.put:
        rows = [(scope_id, key, value) for key, value in batch.put.items()]
        db.executemany("INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", rows)
    if batch.remove:
        db.executemany("DELETE FROM records WHERE scope = ? AND key = ?", [(scope_id, key) for key in batch.remove])
    return won


def _change_pointers(db: sqlite3.Connection, scope: Scope, scope_id: int, batch: Batch) -> None:
    for key, value in batch.pointers.items():
        db.execute("INSERT OR REPLACE INTO pointers VALUES (?, ?, ?)", (f"{scope.tenant}\n{key}", scope_id, value))
    for tag, is_given in batch.tags.items():
        key = tag_key(scope.tenant, tag, scope.name)
        if is_given:
            db.execute("INSERT OR IGNORE INTO pointers VALUES (?, ?, '')", (key, scope_id))
        else:
            db.execute("DELETE FROM pointers WHERE key = ?", (key,))
