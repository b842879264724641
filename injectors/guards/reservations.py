"""Reservations: calls of a limited tool that a guard has let through, and that are in no history yet.

Invariant: such a call is either reserved or counted, never both and never neither.

A conversation's task has all its reservations. A `Count` has them too only where other conversations share it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from injectors.calls import rule_key
from injectors.sections import digest_in
from injectors.text import short_digest

_CALLS_PAST_A_LIMIT = 2000  # A limit that is only watched, or is raised later, can be passed.

Subject = tuple[str, str]
"""What has a count of its own: a limited tool, and the `rule_key` of a value."""


class Reservation(Struct, frozen=True, kw_only=True, gc=False):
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

    @property
    def subject(self) -> Subject:
        return self.tool, rule_key(self.value)


class LimitReachedError(Exception):
    """Its text is the tool."""


def with_reservations(
    old: list[Reservation], new: Iterable[Reservation], free: Callable[[Subject], int], retried: Collection[str]
) -> list[Reservation]:
    """Each takes a `free` call, or replaces one of a reply that is being retried. Raises LimitReachedError."""
    kept: dict[str, Reservation] = {}
    taken: dict[Subject, int] = {}
    replaceable: dict[Subject, list[str]] = {}
    for each in old:
        kept[each.id] = each
        subject = each.subject
        taken[subject] = taken.get(subject, 0) + 1
        if each.id in retried:
            replaceable.setdefault(subject, []).append(each.id)
    for each in new:
        if each.id in kept:  # The write is being repeated.
            continue
        if ids := replaceable.get(subject := each.subject):
            del kept[ids.pop(0)]
        else:
            taken[subject] = taken.get(subject, 0) + 1
        if taken[subject] > free(subject):
            raise LimitReachedError(each.tool)
        kept[each.id] = each
    return list(kept.values())


def by_subject(reservations: Iterable[Reservation]) -> dict[Subject, list[Reservation]]:
    grouped: dict[Subject, list[Reservation]] = {}
    for each in reservations:
        grouped.setdefault(each.subject, []).append(each)
    return grouped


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


class Count(Struct, omit_defaults=True, frozen=True, gc=False):
    """Every call of one limited tool for one value. It holds only digests, so it may outlast an erasure."""

    calls: list[str] = []
    reservations: list[Reservation] = []
    given_back: str = ""
    """The last reservation that was given back. Noting it changes the record, so that a late write of it loses."""
    settled: list[str] = []
    """The last reservations whose calls it counts. The task is written later, so it may have them still."""

    def used_with(self, reserved: Iterable[Reservation]) -> int:
        return len(self.calls) + sum(each.id not in self.settled for each in reserved)

    def with_reserved(self, new: list[Reservation], limit: int, retried: Collection[str]) -> "Count":
        """Raises LimitReachedError."""
        bare = [replace(each, thread="", position=b"", value="", agent="") for each in new]
        free = limit - len(self.calls)
        return replace(self, reservations=with_reservations(self.reservations, bare, lambda _: free, retried))

    def with_calls(self, identities: Iterable[str], answered: str, limit: int, in_task: list[Reservation]) -> "Count":
        """With the calls that a request's history has brought. `answered` is the attempt that it goes on from."""
        known, brought = set(self.calls), {short_digest(each): digest_in(each) for each in identities}
        new = {key: digest for key, digest in brought.items() if key not in known}
        reserved = {each.id: each for each in (*self.reservations, *in_task) if each.id not in self.settled}
        # Where ids are counters, a second call can look just like the first. Its reservation tells them apart.
        alike = set(brought.values()) - set(new.values())
        again = [each.id for each in reserved.values() if each.attempt == answered and each.digest in alike]
        left = {each.id for each in without_answered([*reserved.values()], answered, new.values())}
        return replace(
            self,
            calls=[*self.calls, *new, *again][: max(limit, _CALLS_PAST_A_LIMIT)],
            reservations=[each for each in self.reservations if each.id in left],
            settled=[*self.settled, *(id for id in reserved if id not in left)][-max(limit, 1) :],
        )
