"""The requests of a thread at which something happened, so that a reader need not page through them all."""

from collections.abc import Iterable, Iterator

from proxy.admin.answers import Event, EventKind
from proxy.admin.queries import OutcomeStats


def events_of(billed: Iterable[OutcomeStats]) -> list[Event]:
    """What happens at several requests running is one event, at the first of them."""
    events: list[Event] = []
    running: dict[tuple[EventKind, str], Event] = {}
    standing: list[str] = []
    for offset, outcome in enumerate(billed):
        before, running = running, {}
        for kind, name in dict.fromkeys(_happenings(outcome, standing)):
            if not (event := before.get((kind, name))):
                event = Event(kind=kind, name=name, step=outcome.stats.step, offset=offset, requests=0)
                events.append(event)
            event["requests"] += 1
            running[kind, name] = event
        standing = outcome.stats.alerts
    return events


def _happenings(outcome: OutcomeStats, standing: list[str]) -> Iterator[tuple[EventKind, str]]:
    stats = outcome.stats
    # A violation raises an alert too, which would tell it twice.
    yield from (("cleared", kind) for kind in standing if kind not in stats.alerts and kind != "violation")
    yield from (("alert", kind) for kind in stats.alerts if kind != "violation")
    yield from (("refused", rule) for rule in stats.refused)
    yield from (("violation", rule) for rule in stats.violations)
    if stats.miss and stats.miss.cause != "first_request":
        yield "miss", stats.miss.cause
    if not 200 <= outcome.status < 300:
        yield "error", str(outcome.status)
