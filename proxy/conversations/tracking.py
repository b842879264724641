"""Brings a thread's state up to date, folding only what the request adds to the history that was last seen."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec import Struct

from injectors.events import (
    EnvironmentStated,
    Event,
    HistoryCompacted,
    HistoryHidden,
    InnerEvent,
    Interjected,
    ModelReplied,
    RequestEnded,
)
from injectors.facts import Facts
from injectors.sections import Handoff, Tools
from injectors.text import Deferred, joined_secrets
from injectors.tracker import State, Tracker
from proxy.conversations.events import events_of, is_a_tools_answer, state_after
from proxy.conversations.lineage import Lineage
from proxy.conversations.lookup import Carried
from proxy.conversations.parents import TRAIL_LENGTH, Parent
from proxy.conversations.request import ModelRequest
from proxy.conversations.stored_state import Inheritance
from proxy.conversations.tasks import Sharing, sharing_of, take_findings, take_task
from proxy.dialects.parts import Part
from proxy.history import canonical
from proxy.history.history import History, PartIndex
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry

_MAX_REMINDERS = 16
_PART_BYTES = 500  # A part costs about as much to fold as this much text.
# About 50 ms. A shorter fold is done on the spot, since each request that waits for the thread holds its whole history.
_LONG_FOLD_BYTES = 384 << 10


class Arrival(NamedTuple):
    """A request or a result that we saw arrive."""

    part_index: PartIndex
    tool: str = ""
    number: int = 0


class Tracked(Struct, frozen=True, kw_only=True):
    """A thread's state after a request's history."""

    state: State
    seen_at: float
    """When this history first arrived."""
    arrivals: list[Arrival]
    user_spoke: bool
    trail: list[bytes]
    asked: list[bytes]
    parent_is_unknown: bool
    """`X-Agentbar-Parent` names a conversation that we do not have."""
    sharing: Sharing | None


def track(request: ModelRequest, lineage: Lineage, carried: Carried, state: State, now: float) -> Tracked:
    tracker, task = state.tracker, carried.task
    state.view.subagent = bool(request.identity.subagent)
    state.view.phrases = request.identity.phrases
    schemas = Deferred(request.tool_schemas)
    state.view.tool_schemas, state.view.recent_events = lambda: schemas.value, request.recent_events
    if state.lacks_slices or _lacks_counts(state, request, lineage):
        _restore_slices(state, request.history, lineage)
    if task and request.identity.named_by_app:
        take_task(state.view, task, request, lineage)
    findings = take_findings(state.view, task, request, lineage) if task else {}
    if stated := request.system.environment:
        state.fold([EnvironmentStated(stated, True, request.system.persistent_shell)])
    fold = _Fold(request, lineage, state, lineage.retry_of.attempt.seen_at if lineage.retry_of else now)
    fold.what_is_new()
    if lineage.abandoned:
        abandoned = state_after(lineage.abandoned, tracker, carried.facts, now)
        state.recover(abandoned)
        state.view.started_at = abandoned.view.started_at or state.view.started_at
    state.fold([RequestEnded()], fold.seen_at)
    is_own_heir = request.identity.handoff_from == lineage.conversation
    return Tracked(
        state=state,
        seen_at=fold.seen_at,
        arrivals=fold.arrivals,
        user_spoke=state.user_spoke,
        trail=fold.trail,
        asked=fold.asked,
        parent_is_unknown=carried.inheritance is not None and not _inherit(state, carried.inheritance, is_own_heir),
        sharing=sharing_of(state.view, task, findings, request, lineage, tracker.options) if task else None,
    )


def is_long_fold(history: History, lineage: Lineage, *, from_the_start: bool = False) -> bool:
    """Whether so much of the history is new to its thread that bringing the state up to date is long work."""
    if lineage.retry_of and not (lineage.parent or from_the_start):
        return False
    after = lineage.parent.after if lineage.parent and not from_the_start else None
    weight = 0
    for index in range(after.item + 1 if after else 0, len(history.items)):
        weight += len(history.items[index]) + _PART_BYTES * len(history.outlines[index].parts)
        if weight >= _LONG_FOLD_BYTES:
            return True
    return False


def _opened_with_a_temporary_message(lineage: Lineage) -> bool:
    """The thread's first request ended in a message that we took for the user's, and the client has dropped it."""
    parent = lineage.parent
    return bool(
        parent
        and parent.lost_its_tail
        and parent.entry.attempt.parent == ""
        and not parent.entry.attempt.follows_compaction
    )


def starting_state(lineage: Lineage, tracker: Tracker, facts: Facts, now: float) -> State:
    if lineage.parent and _opened_with_a_temporary_message(lineage):
        state = tracker.start(facts, now)
        state.view.started_at = state_after(lineage.parent.entry, tracker, facts, now).view.started_at
        return state
    if before := lineage.parent.entry if lineage.parent else lineage.compacted:
        return state_after(before, tracker, facts, now)
    if lineage.retry_of:
        return tracker.resume(lineage.retry_of.attempt.state, facts, now)
    return tracker.start(facts, now)


def _inherit(state: State, inheritance: Inheritance, is_own_heir: bool) -> bool:
    """Takes a hand-off into the state. False where that leaves it without ancestors."""
    ancestors, view = Handoff.slice_in(state.view), state.view
    # The parent may have run again since, unless it is this very conversation, which would then inherit itself.
    if not ancestors or (ancestors.chain and is_own_heir):
        return True
    ancestors.chain = inheritance.chain or ancestors.chain
    view.secrets = joined_secrets(inheritance.secrets, view.secrets)
    return bool(ancestors.chain)


def _lacks_counts(state: State, request: ModelRequest, lineage: Lineage) -> bool:
    """It branches from a thread whose counts are not its own, and whose state no longer has them all."""
    parent, tallies = lineage.parent, Tools.slice_in(state.view)
    if not (parent and tallies and tallies.may_have_forgotten):
        return False
    is_same_count = request.identity.named_by_app or parent.entry.attempt.thread == lineage.thread
    return not is_same_count or parent.entry.conversation != lineage.conversation


def _restore_slices(state: State, history: History, lineage: Lineage) -> None:
    """A section that is new, or that raised, gets its slice from the part of the history that was already seen."""
    scratch = state.tracker.start(state.view.facts, state.view.now)
    scratch.view.phrases = history.phrases
    end = history.end_of(len(history.items) - 1) if lineage.retry_of else None
    end = lineage.parent.after if lineage.parent else end
    for index in range(end.item + 1 if end else 0):
        if history.outlines[index].fingerprint and not (index and history.outlines[index - 1].fingerprint):
            scratch.fold([ModelReplied()])
        for number, part in enumerate(history.message(index).parts):
            if end and PartIndex(index, number) <= end and not is_a_tools_answer(part, history, index):
                scratch.fold(_events_at(history, index, part))
    state.view.slices = scratch.view.slices | state.view.slices
    state.view.limited_calls = scratch.view.limited_calls
    state.faults += scratch.faults


def _events_at(history: History, item: int, part: Part) -> Iterator[Event | InnerEvent]:
    if part.kind == "call" and history.outlines[item].role != "model":
        # smolagents leaves out a turn whose call failed, and sends only the error.
        return iter([ModelReplied(), *events_of(part, history.phrases)])
    return events_of(part, history.phrases)


class _Fold:
    """Folds the new part of a history into a state, in one of three ways, and notes what it meets."""

    def __init__(self, request: ModelRequest, lineage: Lineage, state: State, seen_at: float) -> None:
        before = lineage.parent.entry if lineage.parent else lineage.predecessor
        self.seen_at = seen_at
        self.arrivals: list[Arrival] = []
        self.asked = before.attempt.asked if before else []
        self.trail = before.attempt.trail if before else []
        self._request = request
        self._history = request.history
        self._lineage = lineage
        self._state = state
        # A client that ended its last request with a temporary message has done so again.
        self._temporary = request.history.tail if lineage.parent and lineage.parent.lost_its_tail else None

    def what_is_new(self) -> None:
        lineage = self._lineage
        if lineage.compacted:
            self._after_compaction(lineage.compacted)
        elif _opened_with_a_temporary_message(lineage):
            self.asked, self.trail = [], []
            self._from_the_start()
        elif lineage.parent:
            self._after_parent(lineage.parent)
        elif not lineage.retry_of:
            self._from_the_start()
        else:
            self._fold_reminders_at(self._history.end_of(len(self._history.items) - 1))

    def _from_the_start(self) -> None:
        history, on_server = self._history, self._request.server_history
        # A server's conversation is made empty, so it has a past only where its first request answers a call.
        has_a_past = on_server and (not on_server.grows or history.flags & Flag.CALLS)
        is_summarised = history.flags & Flag.SUMMARY and next(history.indexes_of("summary"), None)
        is_after_a_cache = history.dialect.hides_history(self._request.fields)
        if has_a_past or is_summarised or is_after_a_cache or history.flags & Flag.REFERENCE:
            self._state.fold([HistoryHidden()])
        if opens := _is_an_opening(history) and not self._state.view.partial:
            self._state.view.started_at = self.seen_at
        self._fold(None, live_from=0 if opens else len(history.items))

    def _after_parent(self, parent: Parent) -> None:
        outcome, turn = parent.entry.outcome, self._history.last_turn
        self._state.view.replied_at = outcome.at if outcome and parent.is_latest else None
        if self._request.server_history:
            if not (turn and outcome and turn.fingerprint.digest == outcome.reply_digest):
                self._fold_reply(parent.entry)
        elif self._history.flags & Flag.REFERENCE:
            self._state.fold([HistoryHidden()])
        self._fold_reminders_at(parent.after)
        if not parent.is_latest:
            self._fold(parent.after, live_from=len(self._history.items))
            return
        first = parent.after.item + (1 if parent.turn else 0) if parent.after else 0
        self._fold(parent.after, live_from=first, seconds=self._seconds_of_call(parent))

    def _after_compaction(self, before: Entry) -> None:
        history, outcome = self._history, before.outcome
        self._state.view.replied_at = outcome.at if outcome else None
        for turn in history.turns_backwards():
            was_counted = turn.fingerprint.digest in self.trail
            if was_counted or turn.position == before.attempt.position:
                self._fold(history.end_of(turn.end if was_counted else turn.start - 1), live_from=turn.end)
                return
        if outcome and outcome.answered and not before.attempt.summarises:
            self._fold_reply(before)
        self._state.fold([HistoryCompacted()])
        after = _end_of_summary(history, is_summarised=self._lineage.rule != "named_thread")
        for each in history.indexes_of("environment"):
            if after and each <= after:
                self._state.fold(events_of(history.message(each.item).parts[each.part], history.phrases))
        self._fold(after, live_from=len(history.items), skip_repeated=True)

    def _seconds_of_call(self, parent: Parent) -> float | None:
        """How long the parent's one call took. Of several, the gap before a request says nothing about any."""
        if not (outcome := parent.entry.outcome):
            return None
        calls = parent.turn.fingerprint.calls if parent.turn else len(outcome.calls)
        return max(0.0, self.seen_at - outcome.at) if calls == 1 else None

    def _fold_reply(self, entry: Entry) -> None:
        """Folds a reply that is not in the history: the server holds it, or a compaction has taken it."""
        outcome = entry.outcome
        if outcome is None or not outcome.complete:
            self._state.fold([HistoryHidden()])
        self._state.fold([ModelReplied(), *(outcome.calls if outcome else ())], outcome.at if outcome else None)

    def _fold_reminders_at(self, last: PartIndex | None) -> None:
        """Folds the user's words in the reminders that end at `last`. They can be new in a history that is not."""
        history = self._history
        recent = islice(history.indexes_backwards(last), _MAX_REMINDERS) if last else ()
        own_turn = takewhile(lambda each: history.outlines[each.item].role != "model", recent)
        for each in reversed(list(own_turn)):
            if history.part(each).has_user_words and history.part(each).kind != "said":
                self._state.fold([Interjected(history.message(each.item).parts[each.part].user_words)], self.seen_at)

    def _fold(
        self, after: PartIndex | None, *, live_from: int, seconds: float | None = None, skip_repeated: bool = False
    ) -> None:
        """Folds what follows `after`. Items from `live_from` on arrived now; when earlier ones did, we do not know."""
        self._state.fold(self._events(after, live_from, skip_repeated), None, seconds)

    def _events(self, after: PartIndex | None, live_from: int, skip_repeated: bool) -> Iterator[Event | InnerEvent]:
        """It sets the view's time and reads the state as it goes, since each event is folded before the next."""
        history, turn_starts, turn_end = self._history, [], 0
        for index, number, part in history.telling_parts(after):
            if (index, number) == self._temporary:
                continue
            if index >= live_from:
                self._state.view.seen_at = self.seen_at
            if index >= turn_end and history.outlines[index].fingerprint:
                turn_starts.append(index)
                turn_end = history.turn_items(index).stop
                yield ModelReplied()
            if part.kind == "said":
                words = canonical.digest(part.text)[:6]
                if is_a_tools_answer(part, history, index) or (skip_repeated and words in self.asked):
                    continue
                self.asked = [*self.asked[:1], words]
            yield from _events_at(history, index, part)
            if index >= live_from:
                self._note_arrival(PartIndex(index, number), part)
        digests = [history.turn_at(start).fingerprint.digest for start in turn_starts[-TRAIL_LENGTH:]]
        self.trail = [*self.trail, *digests][-TRAIL_LENGTH:]

    def _note_arrival(self, part_index: PartIndex, part: Part) -> None:
        if part.kind in ("said", "result") and part.takes_text:
            answered = self._state.last_answered if part.kind == "result" else None
            call = (answered.call.name, answered.number) if answered else ("", 0)
            self.arrivals.append(Arrival(part_index, *call))


def _is_an_opening(history: History) -> bool:
    """The history is a conversation's first request. One greeting of the app's own may come before the user's words."""
    if history.flags & Flag.CALLS:
        return False
    turns = len(list(islice(history.turns_backwards(), 2)))
    return turns == 0 or (turns == 1 and len(list(islice(history.indexes_of("said"), 2))) < 2)


def _end_of_summary(history: History, *, is_summarised: bool) -> PartIndex | None:
    """Where a compacted history's old part ends.

    Older turns that survive were counted, and the first words may be a summary in a form that we do not know.
    """
    first_words = list(islice(history.indexes_of("said"), 1)) if is_summarised else []
    opening = list(history.indexes_of("summary"))[-1:] or first_words
    last_turn = [history.end_of(history.last_turn.end)] if history.last_turn else []
    return max(filter(None, [*opening, *last_turn]), default=None)
