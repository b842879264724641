"""A page of one thread's requests, its events, and what a person knows each of the conversation's threads by."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from os.path import commonprefix

from injectors.text import excerpt, iso_time
from proxy.accounting.counts import cache_figures, outcome_counts, request_counts, spending, total
from proxy.accounting.losses import losses
from proxy.admin import answers
from proxy.admin.access import invalid
from proxy.admin.answers import Event, EventKind
from proxy.admin.parameters import StepsQuery
from proxy.admin.stored import OutcomeStats, StoredConversation, calls_by_rule, work_through
from proxy.ledger.records import Attempt, Head, RequestStats, Thread
from proxy.runtime import Runtime

_NAME_CHARS = 70
_REQUEST_CHARS = 2000
_MAX_EVENTS = 100
_MAX_FAILED = 20


async def steps_page(
    runtime: Runtime, stored: StoredConversation, thread: str | None, query: StepsQuery
) -> answers.Steps:
    billed = await stored.outcomes()
    mine = {attempt: each for attempt, each in billed.items() if each.stats.thread == thread}
    offset = _offset([each.stats.step for each in mine.values()], query)
    attempts = await stored.attempts(list(mine)[offset : offset + query.limit])
    events = await work_through(runtime, _events_of, list(mine.values()))
    rarer = [each for each in events if each["kind"] != "failed"]  # Failed calls would crowd these out.
    return answers.Steps(
        id=stored.name,
        thread=thread,
        threads=await _named_threads(stored, [each.stats for each in billed.values()]),
        total=len(mine),
        offset=offset,
        steps=[_step(mine[name], attempt) for name, attempt in attempts.items()],
        events=rarer[-_MAX_EVENTS:],
        events_total=len(rarer),
        failed_calls=[each for each in events if each["kind"] == "failed"][-_MAX_FAILED:],
    )


def _offset(steps: list[int], query: StepsQuery) -> int:
    """It counts from the thread's first request, so it stays right as the thread grows."""
    if query.step is None:
        return max(0, len(steps) - query.limit) if query.offset is None else query.offset
    if query.offset is not None:
        raise invalid("step", "give step or offset, and not both")
    if query.which == "last" and query.step in steps:
        return max(at for at, step in enumerate(steps) if step == query.step)
    return next((at for at, step in enumerate(steps) if step >= query.step), len(steps))


async def _named_threads(stored: StoredConversation, billed: list[RequestStats]) -> list[answers.Thread]:
    head, rows = await stored.ledger.head(stored.name), []
    for thread in head.threads:
        found, role = await stored.state(thread.id), _role(thread, head)
        own = [stats for stats in billed if stats.thread == thread.id]
        rows.append(
            answers.Thread(
                id=thread.id,
                name=role,
                role=role,
                request=found.first_request(_REQUEST_CHARS) if found else None,
                model=thread.model,
                alerts=thread.alerts,
                updated_at=iso_time(thread.at),
                **spending(total(map(request_counts, own))),
                **calls_by_rule(own),
            )
        )
        await asyncio.sleep(0)
    _tell_apart([row for row in rows if row["role"] != "main"])
    return rows


def _tell_apart(rows: list[answers.Thread]) -> None:
    """Names each by its request. Those that open alike are named by where they differ, or else get a number."""
    requests, seen = [row["request"] or "" for row in rows], Counter[str]()
    for row, request in zip(rows, requests, strict=True):
        alike = {other for other in requests if other[:_NAME_CHARS] == request[:_NAME_CHARS]}
        shared = commonprefix([*alike]).rpartition(" ")[0] if len(alike) > 1 else ""
        words = excerpt(f"…{request[len(shared) :]}" if shared else request, _NAME_CHARS)
        seen[name := f"{row['role']}: {words}" if words else row["role"]] += 1
        row["name"] = f"{name} ({seen[name]})" if seen[name] > 1 else name


def _role(thread: Thread, head: Head) -> answers.Role:
    if not (main := head.main()) or thread is main:
        return "main"
    if (thread.subagent, thread.system, thread.tools) == (main.subagent, main.system, main.tools):
        return "earlier run"
    return "sub-agent" if thread.subagent or thread.uses_tools else "side request"


def _step(outcome: OutcomeStats, attempt: Attempt | None) -> answers.Step:
    stats, block = outcome.stats, attempt.block if attempt else None
    later = outcome.hidden.block if outcome.hidden else ""
    counts = outcome_counts(stats, outcome.status)
    return {
        "step": stats.step,
        "at": iso_time(outcome.at),
        "status": outcome.status,
        "model": stats.model,
        "rule": stats.rule or None,
        "mode": stats.mode,
        "placement": block.kind if block else None,
        "block": later or (block.text if block else None),
        "no_block": attempt.no_block or None if attempt and not later else None,
        "cache": cache_figures(counts),
        "output_tokens": counts.get("output"),
        "cost_usd": stats.cost,
        "rounds": len(stats.usage),
        "miss": stats.miss,
        "lost_usd": next((loss["usd"] for loss in losses(counts).values()), None),
        "alerts": stats.alerts,
        "refused": stats.refused,
        "violations": stats.violations,
    }


def _events_of(billed: list[OutcomeStats]) -> list[Event]:
    """The requests at which something happened. The same thing at several in a row is one event, at the first."""
    events: list[Event] = []
    running: dict[tuple[EventKind, str], Event] = {}
    answered: dict[int, int] = {}
    for offset, outcome in enumerate(billed):
        before, running = running, {}
        step, follows = outcome.stats.step, answered.get(outcome.stats.step - 1)
        for kind, name in dict.fromkeys(_happenings(outcome, billed[offset - 1].stats if offset else RequestStats())):
            if not (event := before.get((kind, name))):
                event = Event(kind=kind, name=name, step=step, offset=offset, requests=0, follows=follows)
                events.append(event)
            event["requests"] += 1
            running[kind, name] = event
        if 200 <= outcome.status < 300:
            answered[step] = offset
    return events


def _happenings(outcome: OutcomeStats, previous: RequestStats) -> Iterator[tuple[EventKind, str]]:
    stats, standing = outcome.stats, previous.alerts
    if stats.failures > previous.failures:
        yield "failed", "call"
    # A violation raises an alert too, which would tell it twice.
    yield from (("cleared", kind) for kind in standing if kind not in stats.alerts and kind != "violation")
    yield from (("alert", kind) for kind in stats.alerts if kind != "violation")
    yield from (("refused", rule) for rule in stats.refused)
    yield from (("violation", rule) for rule in stats.violations)
    if stats.miss and stats.miss.cause != "first_request":
        yield "miss", stats.miss.cause
    if not 200 <= outcome.status < 300:
        yield "error", str(outcome.status)
