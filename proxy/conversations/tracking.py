"""Brings a thread's state up to date, folding only what the request adds to the history that was last seen."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from injectors.events import (
    EnvironmentStated,
    Event,
    HistoryHidden,
    ModelReplied,
    RequestEnded,
    ToolCalled,
    ToolReturned,
    UserSaid,
)
from injectors.facts import Facts
from injectors.tracker import State, Tracker
from proxy.conversations.lineage import Recollection
from proxy.conversations.parents import TRAIL_LENGTH
from proxy.conversations.request import ModelRequest
from proxy.dialects.parts import Part, fingerprint
from proxy.history import canonical
from proxy.history.history import PartIndex
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry


class Arrival(NamedTuple):
    """A request or a result that we saw arrive."""

    part_index: PartIndex
    tool: str = ""
    number: int = 0


def call_event(part: Part) -> ToolCalled:
    return ToolCalled(part.id, part.name, part.value, fingerprint([part.name, part.value]))


def state_after(entry: Entry, tracker: Tracker, facts: Facts, now: float) -> State:
    hidden = entry.outcome.hidden if entry.outcome else None
    return tracker.resume(hidden.state if hidden else entry.attempt.state, facts, now)


class Tracking:
    def __init__(self, request: ModelRequest, found: Recollection, tracker: Tracker, facts: Facts, now: float) -> None:
        self._request = request
        self._history = request.history
        self.seen_at = found.twin.attempt.seen_at if found.twin else now
        self.arrivals: list[Arrival] = []
        self.user_spoke = False
        before = found.parent.entry if found.parent else found.predecessor
        self.asked = list(before.attempt.asked) if before else []
        self.trail = list(before.attempt.trail) if before else []
        self.state = state_after(before, tracker, facts, now) if before else tracker.start(facts, now)
        if found.twin and not found.parent:
            self.state = tracker.resume(found.twin.attempt.state, facts, now)
        self.state.view.subagent = bool(request.identity.subagent)
        if self.state.lacks_slices:
            self._restore_slices(tracker, found)
        if stated := request.system.environment:
            self.state.fold([EnvironmentStated(stated, True, request.system.persistent_shell)])
        if found.compacted:
            self._after_compaction(found.compacted)
        elif found.parent:
            self._continue(
                found.parent.entry, found.parent.after, found.parent.turn is not None, found.parent.is_latest
            )
        elif not found.twin:
            self._from_the_start()
        if found.abandoned:
            abandoned = state_after(found.abandoned, tracker, facts, now)
            self.state.recover(abandoned)
            self.state.view.started_at = abandoned.view.started_at or self.state.view.started_at
        self.state.fold([RequestEnded()], self.seen_at)

    def _from_the_start(self) -> None:
        history = self._history
        # A server's conversation is made empty, so it has a past only where its first request answers a call.
        has_a_past = (held := self._request.server_history) and (not held.grows or history.flags & Flag.CALLS)
        if has_a_past or history.flags & (Flag.REFERENCE | Flag.SUMMARY):
            self.state.fold([HistoryHidden()])
        requests = (part_index for part_index in history.indexes_after(None) if history.part(part_index).kind == "said")
        turns = list(islice(history.turns_backwards(), 2))
        # One greeting of the app's own may come before the user's first words.
        opens = not turns or (len(turns) == 1 and len(list(islice(requests, 2))) < 2)
        if opens := opens and not history.flags & Flag.CALLS and not self.state.view.partial:
            self.state.view.started_at = self.seen_at
        self._fold(None, live_from=0 if opens else len(history.items))

    def _continue(self, parent: Entry, after: PartIndex | None, reply_is_kept: bool, is_latest: bool) -> None:
        outcome, view = parent.outcome, self.state.view
        view.replied_at = outcome.at if outcome and is_latest else None
        turn = self._history.last_turn
        repeats_reply = turn is not None and outcome is not None and turn.fingerprint.digest == outcome.reply_digest
        if self._request.server_history and not repeats_reply:
            self._fold_reply(parent)
        elif self._history.flags & Flag.REFERENCE and not self._request.server_history:
            self.state.fold([HistoryHidden()])
        first = after.item + reply_is_kept if after else 0
        # The gap before a request times one call; of several it says nothing about any.
        calls = turn.fingerprint.calls if turn and reply_is_kept else len(outcome.calls) if outcome else 0
        timed = view.replied_at is not None and calls == 1
        seconds = max(0.0, self.seen_at - (view.replied_at or 0)) if timed else None
        self._fold(after, first if is_latest else len(self._history.items), seconds)

    def _after_compaction(self, before: Entry) -> None:
        history, outcome = self._history, before.outcome
        self.state.view.replied_at = outcome.at if outcome else None
        for turn in history.turns_backwards():
            if turn.fingerprint.digest in self.trail or turn.position == before.attempt.position:
                self._fold(
                    history.end_of(turn.end if turn.fingerprint.digest in self.trail else turn.start - 1), turn.end
                )
                return
        if outcome and outcome.answered and not before.attempt.summarises:
            self._fold_reply(before)
        # Older turns that survive were counted, and the first words may be a summary in a form that we do not know.
        part_indexes = list(history.indexes_after(None))
        summaries = [part_index for part_index in part_indexes if history.part(part_index).kind == "summary"]
        opening = (
            summaries[-1:] or [part_index for part_index in part_indexes if history.part(part_index).kind == "said"][:1]
        )
        last_turn = [history.end_of(history.last_turn.end)] if history.last_turn else []
        after = max(filter(None, [*opening, *last_turn]), default=None)
        stated = (
            part_index
            for part_index in part_indexes
            if after and part_index <= after and history.part(part_index).kind == "environment"
        )
        self.state.fold(
            event for part_index in stated for event in _events(history.message(part_index.item).parts[part_index.part])
        )
        self._fold(after, len(history.items), skip_repeated=True)

    def _fold_reply(self, entry: Entry) -> None:
        """For a reply that is not in the history: the server holds it, or a compaction has taken it."""
        outcome = entry.outcome
        if outcome is None or not outcome.complete:
            self.state.fold([HistoryHidden()])
        self.state.fold([ModelReplied(), *(outcome.calls if outcome else ())], outcome.at if outcome else None)

    def _fold(
        self, after: PartIndex | None, live_from: int, seconds: float | None = None, skip_repeated: bool = False
    ) -> None:
        """Items from `live_from` on have arrived with this request; when the earlier ones did, we do not know."""
        history, state = self._history, self.state
        index, turn_end, parts = -1, -1, []
        for part_index in history.indexes_after(after):
            if not history.part(part_index).chain:
                continue
            if part_index.item != index:
                index, parts = part_index.item, history.message(part_index.item).parts
            part, at = parts[part_index.part], self.seen_at if index >= live_from else None
            if history.outlines[index].fingerprint and index > turn_end:
                turn = history.turn_at(index)
                turn_end, self.trail = turn.end, [*self.trail[1 - TRAIL_LENGTH :], turn.fingerprint.digest]
                state.fold([ModelReplied()], at)
            if part.kind == "said":
                words = canonical.digest(part.text)[:6]
                if skip_repeated and words in self.asked:
                    continue
                self.asked, self.user_spoke = [*self.asked[:1], words], True
            state.fold(_events(part), at, seconds)
            if at is not None and part.kind in ("said", "result") and part.takes_text:
                call = state.last_answered if part.kind == "result" else None
                self.arrivals.append(Arrival(part_index, call.call.name, call.number) if call else Arrival(part_index))

    def _restore_slices(self, tracker: Tracker, found: Recollection) -> None:
        """A section that is new, or that raised, gets its slice from the part of the history that was already seen."""
        history, view = self._history, self.state.view
        scratch = tracker.start(view.facts, view.now)
        end = found.parent.after if found.parent else history.end_of(len(history.items) - 1) if found.twin else None
        for index in range(end.item + 1 if end else 0):
            if history.outlines[index].fingerprint and not (index and history.outlines[index - 1].fingerprint):
                scratch.fold([ModelReplied()])
            parts = history.message(index).parts
            scratch.fold(e for n, part in enumerate(parts) if end and PartIndex(index, n) <= end for e in _events(part))
        view.slices = scratch.view.slices | view.slices
        self.state.faults += scratch.faults


def _events(part: Part) -> Iterator[Event]:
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
