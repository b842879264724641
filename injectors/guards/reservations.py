"""Reservations: calls of a limited tool that a guard has let through, and that are in no history yet.

Invariant: such a call is either reserved or counted, never both and never neither.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from injectors.calls import rule_key
from injectors.sections import digest_in
from injectors.text import short_digest

_CALLS_PAST_A_LIMIT = 2000  # A limit that is only watched, or is raised later, can be passed.


class Reservation(Struct, frozen=True, kw_only=True):
    id: str
    attempt: str
    thread: str
    """Empty once that thread has gone back past the call, which may have run all the same."""
    position: bytes
    """Of the request whose reply made the call."""
    tool: str
    value: str
    digest: str
    agent: str = ""
    """A digest of that request's system prompt and tools. Empty in those of 0.1.0."""
    at: float = 0


class LimitReachedError(Exception):
    pass


def with_reservation(
    reservations: list[Reservation], new: Reservation, free: int, retried: Collection[str]
) -> list[Reservation]:
    """Takes one of the `free` calls, or replaces one of a reply that is being retried. Raises LimitReachedError."""
    key = rule_key(new.value)
    rivals = [each for each in reservations if each.tool == new.tool and rule_key(each.value) == key]
    replaced = next((reservation for reservation in rivals if reservation.id in retried), None)
    if len(rivals) - bool(replaced) >= free:
        raise LimitReachedError
    return [*(reservation for reservation in reservations if reservation is not replaced), new]


def without_answered(reservations: list[Reservation], attempt: str, newly_counted: Iterable[str]) -> list[Reservation]:
    """Drops those of the attempt that a request answers, and those whose calls its history now counts."""
    brought = Counter(newly_counted) - Counter(
        reservation.digest for reservation in reservations if reservation.attempt == attempt
    )
    left = []
    for reservation in (reservation for reservation in reservations if reservation.attempt != attempt):
        if brought[reservation.digest] > 0:
            brought[reservation.digest] -= 1
        else:
            left.append(reservation)
    return left


def disowned(reservations: list[Reservation], thread: str, before: float) -> list[Reservation]:
    """No retry can replace those that the thread made before that time."""
    return [replace(each, thread="") if each.thread == thread and each.at < before else each for each in reservations]


class Count(Struct, omit_defaults=True, frozen=True):
    """Every call of one limited tool for one value. It holds only digests, so it may outlast an erasure."""

    calls: list[str] = []
    reservations: list[Reservation] = []
    given_back: str = ""
    """The last reservation that was given back. Noting it changes the record, so that a late write of it loses."""

    def with_reserved(self, reservation: Reservation, limit: int, retried: Collection[str]) -> "Count":
        """Raises LimitReachedError."""
        bare = replace(reservation, thread="", position=b"", value="", agent="")
        return replace(self, reservations=with_reservation(self.reservations, bare, limit - len(self.calls), retried))

    def with_calls(self, identities: Iterable[str], answered: str, limit: int) -> "Count":
        """With the calls that a request's history has brought. `answered` is the attempt that it goes on from."""
        known, brought = set(self.calls), {short_digest(each): digest_in(each) for each in identities}
        new = {key: digest for key, digest in brought.items() if key not in known}
        # Where ids are counters, a second call can look just like the first. Its reservation tells them apart.
        alike = set(brought.values()) - set(new.values())
        again = [each.id for each in self.reservations if each.attempt == answered and each.digest in alike]
        calls = [*self.calls, *new, *again][: max(limit, _CALLS_PAST_A_LIMIT)]
        return replace(self, calls=calls, reservations=without_answered(self.reservations, answered, new.values()))
