"""Notes in a SQLite store how long each process keeps what it writes, so that a default retention erases none of it."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from state_store.protocol import Retention

NOTED_AHEAD_SECONDS = 3600  # So that a writer adds one statement in this time, and not one to each write.

_TABLE = "CREATE TABLE IF NOT EXISTS retentions (kind TEXT, seconds REAL, until REAL, PRIMARY KEY (kind, seconds))"
_NOTE = "INSERT INTO retentions VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET until = max(until, excluded.until)"


class Kept(NamedTuple):
    """Scopes of a kind that were last written by `until` are kept for `seconds`."""

    kind: str
    seconds: float
    until: float


def noted(db: sqlite3.Connection) -> list[Kept] | None:
    """None where no version that notes its retention has written yet."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'retentions'").fetchone():
        return None
    return list(map(Kept._make, db.execute("SELECT kind, seconds, until FROM retentions")))


def presumed(oldest: Iterable[tuple[str, float]], retention: Retention, now: float) -> list[Kept]:
    """From each tenant's oldest write, where nothing is noted. It all stays for one more usual retention at least."""
    return [Kept(retention.kind(tenant), now - written_at + retention.usual, now) for tenant, written_at in oldest]


def note(db: sqlite3.Connection, kept: Iterable[Kept]) -> None:
    db.execute(_TABLE)
    db.executemany(_NOTE, kept)


def longer(kept: Iterable[Kept], retention: Retention, now: float) -> dict[str, Kept]:
    """By kind, what others keep for longer than a default of ours would."""
    found: dict[str, Kept] = {}
    for kind, seconds, until in kept:
        if kind in retention.defaults and seconds > retention.seconds_by_kind[kind] and until + seconds > now:
            other = found.get(kind, Kept(kind, seconds, until))
            found[kind] = Kept(kind, max(seconds, other.seconds), max(until, other.until))
    return found
