"""From the parts of a history to the events that sections observe."""

from collections.abc import Iterator

from injectors.events import EnvironmentStated, Event, ToolCalled, ToolReturned, UserSaid
from injectors.facts import Facts
from injectors.tracker import State, Tracker
from proxy.dialects.parts import Part, fingerprint
from proxy.ledger.ledger import Entry


def call_event(part: Part) -> ToolCalled:
    return ToolCalled(part.id, part.name, part.value, fingerprint([part.name, part.value]))


def events_of(part: Part) -> Iterator[Event]:
    if part.kind == "call":
        yield call_event(part)
    elif part.kind == "result":
        # Two screenshots differ although their texts are equal.
        attached = f"\n[attachment {fingerprint(part.value)[:12]}]" if part.value else ""
        yield ToolReturned(part.id, part.text + attached, part.is_error)
    elif part.kind == "said":
        yield UserSaid(part.text)
    elif part.kind == "environment":
        yield EnvironmentStated(part.value, False, part.name)


def state_after(entry: Entry, tracker: Tracker, facts: Facts, now: float) -> State:
    """The state that an attempt's events left, those of its hidden rounds included."""
    before = tracker.resume(entry.attempt.state, facts, now)
    if not entry.outcome or not entry.outcome.hidden:
        return before
    state = tracker.resume(entry.outcome.hidden.state, facts, now)
    if "handoff" in before.view.slices:
        state.view.slices["handoff"] = before.view.slices["handoff"]
    return state
