"""Judges a record. The store counts as healthy for a request that overlapped none of the recorded pauses."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.chaos.records import CUT, Arrival, Record, Request, Thread


class Failure(NamedTuple):
    what: str
    thread: Thread
    request: Request
    earlier: Request | None = None
    """The request that it should have extended."""


def broken_prefixes(record: Record) -> Iterator[Failure]:
    for thread in record.threads:
        for request, owed, _ in _with_predecessors(record, thread):
            if not record.met("pause", request) and (failure := _first_break(thread, request, owed)):
                yield failure


def false_outages(record: Record) -> Iterator[Failure]:
    for thread, request in _requests(record):
        if "store_unavailable" in request.result + request.error and not record.met("pause", request):
            yield Failure("store_unavailable outside a pause", thread, request)


def wrong_counts(record: Record) -> Iterator[Failure]:
    for thread in record.threads:
        if thread.admin_counts != thread.true_counts:
            what = f"calls and failures were {thread.true_counts}, and the admin API gave {thread.admin_counts}"
            yield Failure(what, thread, thread.requests[-1])


def crossings(record: Record) -> Iterator[Failure]:
    for thread, request in _requests(record):
        if foreign := {mark for arrival in request.arrivals for mark in arrival.marks} - {thread.mark}:
            yield Failure(f"holds {', '.join(sorted(foreign))}", thread, request)


def bad_refusals(record: Record) -> Iterator[Failure]:
    for thread, request in _requests(record):
        if request.status == CUT and not record.met("kill", request):
            yield Failure("cut, though its replica was not killed", thread, request)
        elif request.status not in (200, CUT) and (request.status != 503 or request.retry_after is None):
            yield Failure("refused, and not by a 503 with Retry-After", thread, request)
        elif request.status != 200 and request is thread.requests[-1]:
            yield Failure("no retry succeeded", thread, request)


CHECKS: dict[str, Callable[[Record], Iterator[Failure]]] = {
    "Broken prefixes with the store healthy": broken_prefixes,
    "`store_unavailable` outside a pause": false_outages,
    "Threads with a wrong count": wrong_counts,
    "Requests with another thread's mark": crossings,
    "Other refusals, other cuts, and steps that never succeeded": bad_refusals,
}


def without_blocks_in_pauses(record: Record) -> list[Request]:
    """These are allowed: each costs a cache miss, or is refused by the upstream and retried."""
    return [
        request
        for thread in record.threads
        for request, _, whole in _with_predecessors(record, thread)
        if not whole and record.met("pause", request)
    ]


def _requests(record: Record) -> Iterator[tuple[Thread, Request]]:
    return ((thread, request) for thread in record.threads for request in thread.requests)


def _with_predecessors(record: Record, thread: Thread) -> Iterator[tuple[Request, list[Request], bool]]:
    """Each request, the kept ones that it must extend if the store is healthy, and whether it had all its blocks."""
    last_healthy: Request | None = None
    last_whole: Request | None = None
    previous: Request | None = None
    for request in thread.requests:
        owed = [each for each in (last_healthy, previous if previous is last_whole else None) if each]
        whole = not last_whole or not _first_break(thread, request, [last_whole], needs_block=False)
        yield request, owed, whole
        if request.kept:
            previous = request
            if not record.met("pause", request):
                last_healthy = last_whole = request
            elif whole:
                last_whole = request


def _first_break(thread: Thread, request: Request, owed: list[Request], needs_block: bool = True) -> Failure | None:
    for arrival in request.arrivals:
        for earlier in owed:
            if earlier.kept and not arrival.extends(earlier.kept):
                return Failure(_difference(arrival, earlier.kept), thread, request, earlier)
        if needs_block and not arrival.blocks:
            # Otherwise a proxy that added nothing would pass.
            return Failure("has no block at all", thread, request)
    return None


def _difference(arrival: Arrival, earlier: Arrival) -> str:
    place = next(at for at, part in enumerate(earlier.parts) if arrival.parts[at : at + 1] != (part,))
    where = f"message {place} of {len(earlier.parts) - 1}" if place else "the model, system prompt or tools"
    return f"differs from an earlier request at {where}"
