"""From the parts of a history to the events that sections observe."""

from collections.abc import Iterator

from injectors.calls import Call
from injectors.clients import Phrases
from injectors.events import (
    Assigned,
    EnvironmentStated,
    Event,
    InnerEvent,
    Interjected,
    ToolReturned,
    UserSaid,
)
from injectors.facts import Facts
from injectors.tracker import State, Tracker
from proxy.dialects.parts import Part
from proxy.history import client_text
from proxy.history.history import History
from proxy.ledger.ledger import Entry


def call_event(part: Part) -> Call:
    return Call(part.pairing_id, part.tool, part.value, part.fingerprint(part.name))


def events_of(part: Part, phrases: Phrases) -> Iterator[Event | InnerEvent]:
    if part.kind == "call":
        yield call_event(part)
    elif part.kind == "result":
        # Two screenshots differ although their texts are equal.
        attached = f"\n[attachment {part.fingerprint()[:12]}]" if part.value else ""
        yield ToolReturned(part.pairing_id, part.text + attached, part.error_flag, part.pieces)
    elif part.kind == "said":
        yield UserSaid(part.user_words or part.text)
    elif part.kind == "environment":
        yield EnvironmentStated(part.value | (part.later_facts or {}), False, part.name)
    elif part.later_facts:
        yield EnvironmentStated(part.later_facts)
    elif part.recipient and (task := client_text.assignment(part.agent_words, phrases)) is not None:
        yield Assigned(part.recipient)
        if task:
            yield UserSaid(task)
    if part.user_words and part.kind != "said":
        yield Interjected(part.user_words)


def is_a_tools_answer(part: Part, history: History, item: int) -> bool:
    """The part could be the user's, but is in a client's form and follows a reply that calls a tool in text."""
    if not part.may_be_note or not item or history.outlines[item - 1].role != "model":
        return False
    return any(client_text.calls_in_text(each.text) for each in history.message(item - 1).parts if each.kind == "text")


def state_after(entry: Entry, tracker: Tracker, facts: Facts, now: float) -> State:
    """The state that an attempt's events left, those of its hidden rounds included."""
    before = tracker.resume(entry.attempt.state, facts, now)
    if not entry.outcome or not entry.outcome.hidden:
        return before
    state = tracker.resume(entry.outcome.hidden.state, facts, now)
    if "handoff" in before.view.slices:
        state.view.slices["handoff"] = before.view.slices["handoff"]
    return state
