"""Decides which conversation and thread a request belongs to. When in doubt, nothing is carried over."""

import secrets
from dataclasses import dataclass

from proxy.conversations.compaction import compacted_thread, is_same_agent, last_before_compaction
from proxy.conversations.parents import Parent, Search
from proxy.conversations.request import ModelRequest
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry, Ledger

RETRY_SECONDS = 600
# Strangers who open with the same words may get the same reply, and then cannot be told apart. Giving them the
# same block lets either go on from the other's attempt; this is as stale as its clock may be.
_SAME_OPENING_SECONDS = 60
_CHANGED_REPLY_SECONDS = 3600


@dataclass(slots=True)
class Recollection:
    conversation: str
    thread: str
    partition: bytes
    sent_key: str
    parent: Parent | None = None
    twin: Entry | None = None
    """An earlier attempt at this same request."""
    lookalike: Entry | None = None
    """An attempt with the same history and another past, such as a stranger's at the same opening. Only its
    block may be used."""
    compacted: Entry | None = None
    """The last attempt before the history was compacted."""
    abandoned: Entry | None = None
    """The thread's latest attempt, where this request leaves its branch."""

    @property
    def predecessor(self) -> Entry | None:
        """The attempt whose decisions for the thread still hold."""
        return self.twin or self.compacted or (self.parent.entry if self.parent else None)


def new_id(size: int = 8) -> str:
    return secrets.token_hex(size)


async def recall(request: ModelRequest, ledger: Ledger, now: float) -> Recollection:
    search = Search(request, ledger)
    parent, twin = await search.parent(), await search.twin()
    found = Recollection(request.identity.id, "", search.partition, search.sent_key, parent)
    if twin and not _is_another_agent(request, twin.attempt.shape.system, twin.attempt.shape.tools):
        if twin.attempt.follows_compaction and twin.attempt.window == request.identity.window:
            found.parent = None  # The turns that survived would make a retry of it look like a rewind.
        if twin.attempt.parent == (found.parent.entry.attempt.id if found.parent else ""):
            found.twin = twin
        elif request.identity.id:
            found.lookalike = twin
    if request.identity.id:
        await _within_named(found, request, ledger)
    else:
        await _without_id(found, request, ledger, now)
    found.thread = found.thread or "t" + new_id(3)
    return found


async def _without_id(found: Recollection, request: ModelRequest, ledger: Ledger, now: float) -> None:
    if found.parent and _may_be_a_stranger(found.parent, now):
        found.parent = found.twin = None
    if found.twin and not found.parent:
        age = now - found.twin.attempt.at
        if not request.history.flags & Flag.CALLS and not request.server_history:
            shown = found.twin.attempt.shown
            found.lookalike = found.twin if shown and now - shown.at < _SAME_OPENING_SECONDS else None
            found.twin = None
        elif age > RETRY_SECONDS:
            found.twin = None
    if found.twin:
        found.conversation, found.thread = found.twin.conversation, found.twin.attempt.thread
    elif found.parent:
        entry = found.parent.entry
        thread = (await ledger.head(entry.conversation)).thread(entry.attempt.thread)
        if request.server_history or ledger.degraded or (thread and thread.position == entry.attempt.position):
            found.conversation, found.thread = entry.conversation, _continued_thread(request, entry)
    if not found.conversation:
        found.conversation = new_id()
        ledger.is_new(found.conversation)


def _may_be_a_stranger(parent: Parent, now: float) -> bool:
    """Nothing links it to the attempt but opening words, and the reply is not the one that the attempt got."""
    _, attempt, outcome = parent.entry
    same_reply = parent.turn is None or (outcome is not None and outcome.reply_digest == parent.turn.fingerprint.digest)
    return not same_reply and not attempt.parent and now - attempt.at > _CHANGED_REPLY_SECONDS


async def _within_named(found: Recollection, request: ModelRequest, ledger: Ledger) -> None:
    head = await ledger.head(found.conversation)
    parent = found.parent.entry if found.parent and found.parent.entry.conversation == found.conversation else None
    thread = head.thread(parent.attempt.thread) if parent else None
    if thread and thread.subagent != request.identity.subagent:
        parent = thread = None
    if (source := await compacted_thread(request, ledger, head, found.parent, found.twin, thread)) and (
        before := await last_before_compaction(ledger, found.conversation, source)
    ):
        found.thread, found.compacted, found.parent, found.twin = source.id, before, None, None
        return
    if found.twin:
        found.thread = found.twin.attempt.thread
    elif parent:
        found.thread = _continued_thread(request, parent)
    elif request.summarises and (main := head.main(request.identity.subagent)):
        found.thread = main.id
    elif not request.server_history and request.history.opening:
        # A rewind to before we came in, or a fork there.
        same_start = (each for each in head.threads if each.opening == request.history.opening)
        found.thread = next((each.id for each in same_start if is_same_agent(request, each)), "")
    latest = head.thread(found.thread)
    if latest and not request.summarises and (parent is None or latest.attempt != parent.attempt.id):
        found.abandoned = await ledger.entry(found.conversation, latest.attempt)


def _continued_thread(request: ModelRequest, parent: Entry) -> str:
    shape = parent.attempt.shape
    hands_over = (
        not request.summarises and not request.server_history and _is_another_agent(request, shape.system, shape.tools)
    )
    return "" if hands_over else parent.attempt.thread


def _is_another_agent(request: ModelRequest, system: str, tools: str) -> bool:
    return system != request.system.digest and tools != request.tools.digest
