"""Finds the attempt that a request continues, trying the most certain kind of match first."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from proxy.conversations.request import ModelRequest
from proxy.history.history import History, PartIndex, Turn, reply_fingerprint
from proxy.ledger import pointers
from proxy.ledger.ledger import Entry, Ledger
from state_store import Target

TRAIL_LENGTH = 4
_MAX_DROPPED = 8  # How many parts a client may have added since a request whose reply it threw away.
_MAX_EARLIER_TURNS = 200
_PAUSES_FOR_OUTCOME = (0.05, 0.1, 0.2, 0.4)  # Seconds. A replica writes what waits twice a second.
_MAX_REPLY_ITEMS = 64
_BY_SERVER = ("other", "summary", "tools")  # A tool search's output, a compaction, the tools that were found.


class Parent(NamedTuple):
    """The attempt that a request continues."""

    entry: Entry
    after: PartIndex | None
    """The last part that the attempt's own history held; None where that is nothing of this one."""
    turn: Turn | None
    """Its reply as the client has kept it; None where it was dropped, or the server holds it."""
    is_latest: bool = True
    """No turn that we never saw lies between it and this request."""

    @property
    def is_unchanged(self) -> bool:
        """What comes before its reply is the history that the attempt had."""
        attempt = self.entry.attempt
        return self.turn is None or self.turn.position in (attempt.position, attempt.before_tail)

    @property
    def lost_its_tail(self) -> bool:
        """The client has dropped the message with which it ended that request."""
        return self.turn is not None and self.turn.position == self.entry.attempt.before_tail


class ParentSearch:
    """Asks for pointers in tiers, so that the usual request needs one round trip for them."""

    def __init__(self, request: ModelRequest, ledger: Ledger) -> None:
        self._request = request
        self._history = request.history
        self._ledger = ledger
        identity = request.identity
        anonymous, *formerly = (
            pointers.anonymous_partition(system, identity.facts_header, identity.handoff_from)
            for system in dict.fromkeys([request.system.steady, request.system.digest, request.system.timeless])
        )
        self.partition = pointers.named_partition(identity.id, identity.subagent) if identity.id else anonymous
        # Where it was filed while other times in its prompt counted as clocks, or by a version that knew none.
        self._former = [] if identity.id else formerly
        self._others = [*self._former, *(pointers.named_partition(parent) for parent in identity.parents)]
        if identity.id and identity.subagent:
            self._others.append(pointers.named_partition(identity.id))
        self._own_partition = self.partition if identity.id else None
        # A client may start without an id, and then send back the one that we gave it.
        self._before_naming = anonymous if identity.id else None
        self._found: dict[str, Target] = {}
        self._asked: set[str] = set()
        position, token = request.history.position, request.resume_token
        sent = [pointers.sent(each, position, request.has_tools) for each in (self.partition, *self._former)]
        self.sent_key = sent[0]
        self._sent_keys = [pointers.resumable(self.partition, position, token), *sent] if token else sent

    async def parent(self) -> Parent | None:
        if on_server := self._request.server_history:
            keys = pointers.server_history(self._own_partition, on_server.id)
            await self._ask([*self._sent_keys, *keys])
            entry = await self._first(keys)
            return entry and Parent(entry, None, None)
        last = self._history.last_turn
        dropped = [(part_index, self._answered(self.partition, chain)) for part_index, chain in self._tail()]
        exact = [key for each in (*self._former, self.partition) for key in _exact(each, last)] if last else []
        await self._ask([*self._sent_keys, *(key for _, key in dropped), *exact])
        by_reply = await self._by_reply(last, exact) if last else None
        return await self._by_dropped_reply(dropped, by_reply) or by_reply or await self._by_earlier_reply()

    async def last_sent(self) -> Entry | None:
        """The attempt that the request resumes, or else the newest with this very history."""
        return await self._first(self._sent_keys)

    def _tail(self) -> list[tuple[PartIndex, bytes]]:
        """The links after the last reply, the newest first, at which a request may have ended."""
        start = self._history.last_turn.end if self._history.last_turn else -1
        tail: list[tuple[PartIndex, bytes]] = []
        for part_index in islice(self._history.indexes_backwards(), 8 * _MAX_DROPPED):
            if part_index.item <= start or len(tail) > _MAX_DROPPED:
                break
            if chain := self._history.part(part_index).chain:
                tail.append((part_index, chain))
        # A block after some of a turn's results would come between them and the rest.
        return [link for after, link in pairwise(tail) if self._history.part(after[0]).kind != "result"]

    def _answered(self, partition: pointers.Partition, position: bytes) -> str:
        return pointers.answered(partition, position, self._request.has_tools)

    async def _by_reply(self, turn: Turn, exact: list[str]) -> Parent | None:
        entry = await self._first(exact)
        if not entry and (parent := await self._by_split_reply(turn)):
            return parent
        entry = entry or await self._by_changed_reply(turn)
        return entry and Parent(entry, self._history.end_of(turn.start - 1), turn)

    async def _by_split_reply(self, turn: Turn) -> Parent | None:
        keyed = [(reply, _exact(self.partition, reply)) for reply in _longer_replies(self._history, turn)]
        await self._ask(key for _, keys in keyed for key in keys)
        for reply, keys in keyed:
            if entry := await self._first(keys):
                return Parent(entry, self._history.end_of(reply.start - 1), reply)
        return None

    async def _by_dropped_reply(self, dropped: list[tuple[PartIndex, str]], by_reply: Parent | None) -> Parent | None:
        """The attempt whose reply the client threw away before it added to the history."""
        for part_index, key in dropped:
            entry = await self._first([key])
            # Without an id, only a common parent tells the client's own request from a stranger's.
            if entry and (entry.attempt.parent == by_reply.entry.attempt.id if by_reply else self._request.identity.id):
                return Parent(entry, part_index, None)
        return None

    async def _by_changed_reply(self, turn: Turn) -> Entry | None:
        """The attempt for a reply that the client has changed, put behind another history, or got under another id."""
        own_id, has_tools = self._request.identity.id, self._request.has_tools
        answered = self._answered(self.partition, turn.position)
        unsettled = pointers.sent(self.partition, turn.position, has_tools)
        anywhere = list(filter(None, [pointers.anywhere(self._own_partition, turn.fingerprint)]))
        inherited = [key for partition in self._others for key in _exact(partition, turn)]
        unnamed = _exact(self._before_naming, turn) if self._before_naming else []
        retooled = [pointers.answered(self.partition, turn.position, not has_tools)] if own_id else []
        await self._ask([answered, unsettled, *retooled, *inherited, *unnamed, *anywhere])
        proven = await self._first(anywhere)
        if proven and not await self._has_same_past(proven, turn):
            proven = None
        if proven and proven.conversation == own_id:
            return proven
        if (entry := await self._first(unnamed)) and entry.conversation == own_id:
            return entry
        entry = await self._first([answered, *inherited]) or proven or await self._first(retooled)
        return entry or await self._still_under_way(unsettled)

    async def _still_under_way(self, key: str) -> Entry | None:
        """The attempt that has no outcome, as when the client has gone on from a stream that it left unfinished.

        After an outage another replica may write that outcome at any moment, even since the pointers were read. It can
        say that the attempt was never sent.
        """
        if not (entry := await self._first([key])):
            return None
        pauses = iter(() if self._ledger.degraded else _PAUSES_FOR_OUTCOME)
        while not entry.outcome and (pause := next(pauses, None)):
            await asyncio.sleep(pause)
            entry = entry._replace(outcome=await self._ledger.outcome_by_now(entry))
        return None if entry.outcome and not entry.outcome.answered else entry

    async def _has_same_past(self, entry: Entry, turn: Turn) -> bool:
        """What came before the reply agrees with the attempt too. Recorded ids get reused, and short replies recur."""
        earlier = [each.fingerprint.digest for each in islice(self._history.turns_backwards(), 1, TRAIL_LENGTH + 1)]
        if entry.attempt.position == turn.position:
            return True
        if earlier and earlier[0] != next(reversed(entry.attempt.trail), None):
            return False
        if not earlier and entry.conversation != self._request.identity.id:
            thread = (await self._ledger.head(entry.conversation)).thread(entry.attempt.thread)
            return thread is not None and thread.opening == self._history.opening
        if turn.fingerprint.is_unique:
            return earlier == entry.attempt.trail[::-1][: len(earlier)] or await self._is_at_head(entry)
        return await self._is_at_head(entry)

    async def _is_at_head(self, entry: Entry) -> bool:
        thread = (await self._ledger.head(entry.conversation)).thread(entry.attempt.thread)
        return thread is not None and entry.attempt.id in (thread.attempt, thread.parent)

    async def _by_earlier_reply(self) -> Parent | None:
        turns = list(islice(self._history.turns_backwards(), 1, _MAX_EARLIER_TURNS))
        keyed = [(turn, _exact(partition, turn)) for turn in turns for partition in (self.partition, *self._others)]
        answered = {turn: self._answered(self.partition, turn.position) for turn in turns}
        await self._ask([*answered.values(), *(key for _, keys in keyed for key in keys)])
        for turn, keys in keyed:
            # Without an id, an opening that got another reply is a stranger's.
            other_reply = await self._first([answered[turn]])
            is_ours = other_reply and (self._request.identity.id or other_reply.attempt.trail)
            if entry := await self._first(keys) or (other_reply if is_ours else None):
                return Parent(entry, self._history.end_of(turn.start - 1), turn, is_latest=False)
        return None

    async def _ask(self, keys: Iterable[str]) -> None:
        if wanted := [key for key in keys if key not in self._asked]:
            self._asked.update(wanted)
            self._found.update(await self._ledger.find(wanted))

    async def _first(self, keys: list[str]) -> Entry | None:
        for key in keys:
            if (target := self._found.get(key)) and (entry := await self._ledger.entry(*target)):
                return entry
        return None


def _exact(partition: pointers.Partition, turn: Turn) -> list[str]:
    return pointers.replied(partition, turn.position, turn.fingerprint)


def _longer_replies(history: History, turn: Turn) -> Iterator[Turn]:
    """The runs of items that end in `turn` and may be one reply with the server's own items in it, shortest first."""
    outlines = history.outlines
    for start in range(turn.start - 1, max(turn.start - _MAX_REPLY_ITEMS, 0), -1):
        if outlines[start].role != "model" and any(part.kind not in _BY_SERVER for part in outlines[start].parts):
            return
        if outlines[start - 1].role != "model":
            fingerprints = [each.fingerprint for each in outlines[start : turn.end + 1] if each.fingerprint]
            yield Turn(start, turn.end, history.chain_before(start), reply_fingerprint(fingerprints))
