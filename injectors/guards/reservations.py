"""Reservations: calls of a limited tool that a guard has let through, and that are in no history yet.

Invariant: such a call is either reserved or counted, never both and never neither.
"""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from injectors.calls import rule_key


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


class LimitReachedError(Exception):
    pass


def with_reservation(
    reservations: list[Reservation], new: Reservation, free: int, retried: Collection[str]
) -> list[Reservation]:
    """Takes one of the `free` calls, or replaces one of a reply that is being retried. Raises LimitReachedError."""
    rivals = [each for each in reservations if each.tool == new.tool and rule_key(each.value) == rule_key(new.value)]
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


def disowned(reservations: list[Reservation], thread: str) -> list[Reservation]:
    return [
        replace(reservation, thread="") if reservation.thread == thread else reservation for reservation in reservations
    ]
