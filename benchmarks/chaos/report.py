"""The table of figures, and the first failures in detail."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.chaos.checks import Failure, without_blocks_in_pauses
from benchmarks.chaos.records import CUT, Fault, Record, Request

_SHOWN = 4


def table(record: Record, conversations: int, failures: dict[str, list[Failure]]) -> str:
    requests = [request for thread in record.threads for request in thread.requests]
    faults = Counter(fault.kind for fault in record.faults)
    rows = {
        "Conversations": conversations,
        "Threads": len(record.threads),
        "Kills": faults["kill"],
        "Reloads": faults["reload"],
        "Redis pauses": faults["pause"],
        "Requests, with retries": len(requests),
        "Reached the upstream with the store healthy": sum(
            bool(request.arrivals) and not record.met("pause", request) for request in requests
        ),
        "Overlapped a pause": sum(record.met("pause", request) for request in requests),
        "Went out during a pause without their blocks": len(without_blocks_in_pauses(record)),
        "Had their thinking dropped": sum("thinking_dropped" in request.result for request in requests),
        "Cut by a kill": sum(request.status == CUT and record.met("kill", request) for request in requests),
        "Refused with 503": sum(request.status == 503 for request in requests),
    }
    rows |= {f"**{name}**": len(found) for name, found in failures.items()}
    return "\n".join(["| Figure | Count |", "|---|--:|", *(f"| {name} | {count:,} |" for name, count in rows.items())])


def details(record: Record, failures: dict[str, list[Failure]]) -> Iterator[str]:
    for name, found in failures.items():
        if found:
            yield f"\n{name}: {len(found):,}"
        for failure in found[:_SHOWN]:
            yield f"- {failure.thread.label}: {failure.what}"
            # From the request that it should have extended, or else from the one before it.
            requests = failure.thread.requests
            last = requests.index(failure.request)
            first = requests.index(failure.earlier) if failure.earlier else max(last - 1, 0)
            yield from (f"    {_describe(request, record.faults)}" for request in requests[first : last + 1])


def _describe(request: Request, faults: list[Fault]) -> str:
    arrivals = " then ".join(f"{each.blocks} blocks{' (refused)' * each.refused}" for each in request.arrivals)
    facts = [
        f"step {request.step}, replica {request.replica}: {request.status or 'cut'}",
        f"result {request.result!r}",
        f"upstream got {arrivals or 'nothing'}",
        f"took {request.ended - request.sent:.2f} s",
        *_timing(request, faults),
        request.error[:160],
    ]
    return ", ".join(filter(None, facts))


def _timing(request: Request, faults: list[Fault]) -> list[str]:
    """The faults that it overlapped, or else the last one before it."""
    if met := [fault for fault in faults if fault.overlaps(request)]:
        return [f"MET {_name(fault)} at {fault.start - request.sent:+.2f} s" for fault in met]
    if last := max((each for each in faults if each.end < request.sent), key=lambda each: each.end, default=None):
        return [f"sent {request.sent - last.end:.2f} s after {_name(last)}"]
    return ["sent before any fault"]


def _name(fault: Fault) -> str:
    if fault.kind == "pause":
        return f"a pause of {fault.end - fault.start:.2f} s"
    return f"the kill of replica {fault.replica}" if fault.kind == "kill" else "a reload"
